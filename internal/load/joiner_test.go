package load_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

// Such a flight can be a caller's second, so refusing it would make the caller wait for a third.
func TestFlight_ThatGotItsLeaseAfterTheCallerBeganNeedsNoTagCheck(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p, reply := start(t, f, load.Config{Tags: tags.NewGroup(nil, "", 0)}), make(chan struct{})
		p.tags = []entry.Tag{entry.TagOf("x")}
		f.fail, f.afterAcquire = failingOp("update", errCut), func() { <-reply }
		first := p.call(ctx, instant("first"), "k")
		joiner := p.call(ctx, instant("its own"), "k")
		close(reply)
		assert.Equal(t, got("first"), <-first)
		assert.Equal(t, got("first"), <-joiner)
	})
}
