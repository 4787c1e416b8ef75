package e2e_test

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// A script that leaves its fast path reads the field a second time.
func TestHashField_HeaderCostsNoFurtherCommand(t *testing.T) {
	t.Parallel()
	counts := regexp.MustCompile(`cmdstat_(h[^e]\w*|pttl):calls=\d+`) // These are the hash commands, without HELLO.
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		inBackends(t, s, modesOf(s), func(t *testing.T, p backend) {
			commands := func(o opts) []string {
				h := newHash[itemV1](t, p.Client(), p.mode, "", o)
				require.NoError(t, h.Set(ctx, "h", "f", itemV1{1, 2400}))
				p.Do("config", "resetstat")
				require.NoError(t, errors.Join(
					errOf(h.Get(ctx, "h", "f")),
					// The TTL differs from the Set's. Otherwise, within one millisecond, the fallback would have nothing to rewrite.
					errOf(h.GetEx(ctx, "h", "f", 2*time.Hour)),
					h.Set(ctx, "h", "f", itemV1{1, 5}, typedcache.IfKeyExists()),
				))
				return counts.FindAllString(p.Admin.Info(ctx, "commandstats").Val(), -1)
			}
			plain := commands(opts{Prefix: "plain:", Plain: true})
			require.NotEmpty(t, plain)
			assert.ElementsMatch(t, plain, commands(opts{}))
		})
	})
}
