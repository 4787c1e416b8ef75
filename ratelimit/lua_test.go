package ratelimit_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

// strictFormat gives the script that follows it the string.format of Lua 5.4, which Dragonfly
// and Garnet run. Lua 5.1, in Redis and miniredis, would silently drop a fraction.
const strictFormat = `
local lenient = string
local string = setmetatable({}, {__index = lenient})
function string.format(layout, ...)
  for _, argument in ipairs({...}) do
    if type(argument) == 'number' and argument ~= math.floor(argument) then
      error('number has no integer representation')
    end
  end
  return lenient.format(layout, ...)
end
`

// withStrictFormat makes client put strictFormat before each script. The server then never
// knows a script's original SHA-1, so each call falls back to EVAL, which the hook can change.
func withStrictFormat(client *redis.Client) *redis.Client {
	redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		for _, cmd := range cmds {
			if args := cmd.Args(); args[0] == "eval" {
				args[1] = strictFormat + args[1].(string)
			}
		}
		return send()
	})
	return client
}

func TestScripts_FormatNoFraction(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		s.Do("script", "flush")
		client := withStrictFormat(s.Client())
		require.ErrorContains(t, client.Eval(ctx, "return string.format('%d', 1.5)", nil).Err(), "no integer representation")

		// An hour divided by 7 or 11 is not a whole number of milliseconds.
		l := newLimiter(t, client, algorithm, ratelimit.PerHour(7))
		for remaining := 6; remaining >= 0; remaining-- {
			assert.Equal(t, remaining, allowN(t, l, "k", 1).Remaining)
			s.Advance(1500 * time.Microsecond)
		}
		assert.False(t, allowN(t, l, "k", 1).Allowed)
		refund(t, l, "k", 2)
		assert.Equal(t, 2, peek(t, l, "k").Remaining)

		larger := withLimits(t, l, ratelimit.PerHour(11))
		assert.Equal(t, 5, allowN(t, larger, "k", 1).Remaining)
		refund(t, l, "k", 1)
		assert.Equal(t, 6, peek(t, larger, "k").Remaining)
	})
}
