package ratelimit_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestStateIsKeptByPeriod(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		with := func(limit ratelimit.Limit) *ratelimit.Limiter { return newLimiter(t, s.Client(), algorithm, limit) }
		allowN(t, with(ratelimit.PerHour(7)), "k", 5)
		assert.Equal(t, 2, allowN(t, with(ratelimit.PerMinute(3)), "k", 1).Remaining)
		assert.Equal(t, 17, allowN(t, with(ratelimit.PerHour(23)), "k", 1).Remaining)

		lower := with(ratelimit.PerHour(2))
		r := allowN(t, lower, "k", 1)
		require.False(t, r.Allowed)
		assert.Zero(t, r.Remaining)
		s.Advance(r.RetryAfter)
		assert.True(t, allowN(t, lower, "k", 1).Allowed)
	})
}

// These bytes are format version 1. Every later release must read them.
func TestGoldenState(t *testing.T) {
	golden := map[string]string{
		"tb": "1|3600000000,%[2]d,%[1]d,%[6]s|86400000000,%[3]d,%[1]d,0,100",
		"fw": "1|3600000000,%[4]d,%[1]d,3,|86400000000,%[5]d,%[1]d,3,",
		"sw": "1|3600000000,%[7]d,%[1]d,3,2,2,%[8]d,1|86400000000,%[9]d,%[1]d,3,2,2,%[8]d,1",
	}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		for name, algorithm := range algorithms {
			l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(7), ratelimit.Limit{Rate: 100, Period: day})
			start, err := s.Client().Eval(ctx, "local t = redis.call('TIME') return t[1] * 1000000 + t[2]", nil).Int64()
			require.NoError(t, err)
			allowN(t, l, "k", 1)
			s.Advance(time.Second)
			allowN(t, l, "k", 2)
			now := start + 1e6
			want := fmt.Sprintf(golden[name], now, start+1542857143, start+2592e6, start+3600e6, start+86400e6, "1,7", now+3600e6, start, now+86400e6)
			assert.Equal(t, want, s.Admin.Get(ctx, "rl:"+name+":k").Val())
			s.Do("set", "rl:"+name+":old", want)
			assert.Equal(t, 4, peek(t, l, "old").Remaining)

			allowN(t, l, "old", 3)
			refund(t, l, "old", 3)
			assert.Equal(t, want, s.Admin.Get(ctx, "rl:"+name+":old").Val(), "a refund writes the same format")
		}
	})
}

func TestForeignKeyIsAnErrorAndIsKept(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for name, algorithm := range algorithms {
			l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(1))
			for _, stored := range []string{"", "1", "hello", "2|3600000000,1,1,1", "1|3600000000,x", "1|3600000000,9000000000000000,1,x"} {
				s.Do("set", "rl:"+name+":k", stored)
				_, err := l.Allow(ctx, "k")
				require.ErrorContains(t, err, "other than the state of a rate limiter", "%s %q", name, stored)
				require.ErrorContains(t, l.Refund(ctx, "k", 1), "other than the state of a rate limiter", "%s %q", name, stored)
				assert.Equal(t, stored, s.Admin.Get(ctx, "rl:"+name+":k").Val())
			}
		}
	})
}

func TestALongSubjectNeitherFailsNorEscapes(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l, longest := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(1)), strings.Repeat("x", 16<<10)
		for _, subject := range []string{longest, longest + "a", longest + "b", strings.Repeat("x", 900_000)} {
			assert.True(t, allowN(t, l, subject, 1).Allowed)
			assert.False(t, allowN(t, l, subject, 1).Allowed)
			require.NoError(t, l.Reset(ctx, subject))
			assert.True(t, allowN(t, l, subject, 1).Allowed)
		}
		assert.Len(t, s.Admin.Keys(ctx, "rl:??:x*").Val(), 1)
		assert.Len(t, s.Admin.Keys(ctx, "rl:??#*").Val(), 3)
		assert.Len(t, s.Admin.Keys(ctx, fmt.Sprintf("rl:??#%x", sha256.Sum256([]byte(longest+"a")))).Val(), 1)
	})
}
