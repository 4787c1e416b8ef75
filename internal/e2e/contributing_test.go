package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache"
)

// CONTRIBUTING.md shows this test as its example.
func TestGetOrLoad_AnswersFromTheLoaderWhileRedisIsUnavailable(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		proxy, client := p.Proxy()
		c := openOn[int](t, p, client, opts{OnError: expect(t, typedcache.ErrUnavailable)})
		proxy.HangUp()
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1))))
	})
}
