package main

import (
	"errors"

	"github.com/go-redis/redis_rate/v10"

	"github.com/typedcache/typedcache/ratelimit"
)

var errDenied = errors.New("a limiter denied a call")

// limiters have room for every call, so that each decision writes.
func limiters(l *lab) []contender {
	const rate = 20_000
	keys, whole, peer := numbered("", l.keys), numbered(l.prefix, l.keys), redis_rate.NewLimiter(l.client(l.addr))
	l.onClose(func() {
		for _, key := range whole {
			_ = peer.Reset(ctx, key) // its keys begin with a prefix of its own
		}
	})
	limiter := func(name string, algorithm ratelimit.Algorithm) contender {
		limiter := must(ratelimit.New(l.client(l.addr), ratelimit.Options{Prefix: l.prefix, Algorithm: algorithm, Limits: []ratelimit.Limit{ratelimit.PerHour(rate)}}))
		return contender{name: name, op: func(i int) error {
			result, err := limiter.Allow(ctx, keys[i%l.keys])
			if err == nil && !result.Allowed {
				return errDenied
			}
			return err
		}}
	}
	return []contender{
		limiter(ours, ratelimit.TokenBucket),
		{name: peerRate, op: func(i int) error {
			result, err := peer.Allow(ctx, whole[i%l.keys], redis_rate.PerHour(rate))
			if err == nil && result.Allowed == 0 {
				return errDenied
			}
			return err
		}},
		limiter("typedcache, FixedWindow", ratelimit.FixedWindow),
		limiter("typedcache, SlidingWindow", ratelimit.SlidingWindow),
	}
}
