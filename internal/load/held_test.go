package load_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
)

func TestHeldKey_CallersShareOnlyLoadsThatBeganAfterThem(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p, loads := start(t, f, load.Config{}), 0
		f.locked(func() { f.put(store.Ref{Key: "k"}, store.Held, "", time.Hour) })
		clock := func() string { return time.Now().Format(time.StampMilli) }
		source := func(context.Context) (string, error) {
			loads++ // This would be a data race if two loads ever ran at once.
			defer time.Sleep(100 * time.Millisecond)
			return clock(), nil
		}
		answers := map[string]<-chan answer{}
		for range 500 {
			answers[clock()] = p.call(ctx, source, "k")
			time.Sleep(time.Millisecond)
		}
		for began, answer := range answers {
			assert.GreaterOrEqual(t, (<-answer).value, began)
		}
		assert.InDelta(t, 6, loads, 1)
		assert.Equal(t, store.Held, f.kind("k"))
	})
}
