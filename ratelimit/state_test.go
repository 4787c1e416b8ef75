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

func TestState_IsKeptByPeriod(t *testing.T) {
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
func TestState_MatchesGoldenBytes(t *testing.T) {
	// These strings follow the name in the records of the hourly and the daily limit.
	golden := map[string][2]string{
		"tb": {"%[2]d,%[1]d,%[6]s", "%[3]d,%[1]d,0,100"},
		"fw": {"%[4]d,%[1]d,3,", "%[5]d,%[1]d,3,"},
		"sw": {"%[7]d,%[1]d,3,2,2,%[8]d,1", "%[9]d,%[1]d,3,2,2,%[8]d,1"},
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
			fill := func(layout string) string {
				return fmt.Sprintf(layout, now, start+1542857143, start+2592e6, start+3600e6, start+86400e6, "1,7", now+3600e6, start, now+86400e6)
			}
			hourly, daily := fill(golden[name][0]), fill(golden[name][1])
			want := "1|3600000000," + hourly + "|0103600000000017017," + hourly + "|86400000000," + daily + "|011864000000000310003100," + daily
			assert.Equal(t, want, s.Admin.Get(ctx, "rl:"+name+":k").Val())

			ofTheFirstRelease := "1|3600000000," + hourly + "|86400000000," + daily
			for _, stored := range []string{want, ofTheFirstRelease} {
				s.Do("set", "rl:"+name+":old", stored)
				assert.Equal(t, peek(t, l, "k"), peek(t, l, "old"))
				assert.Equal(t, 97, peek(t, withLimits(t, l, ratelimit.Limit{Rate: 100, Period: day}), "old").Remaining)

				assert.Equal(t, 1, allowN(t, l, "old", 3).Remaining)
				refund(t, l, "old", 3)
				assert.Equal(t, stored, s.Admin.Get(ctx, "rl:"+name+":old").Val(), "a refund writes the same format")
			}
		}
	})
}

func TestState_OfAnotherProgramIsAnErrorAndIsKept(t *testing.T) {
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

func TestAllow_LimitsLongSubject(t *testing.T) {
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
