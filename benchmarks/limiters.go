package main

import (
	"context"
	"errors"

	"github.com/go-redis/redis_rate/v10"

	"github.com/typedcache/typedcache/ratelimit"
)

var errDenied = errors.New("a limiter denied a call")

// limiters allows every call, so that each decision writes to Redis.
func limiters(l *lab) []contender {
	const rate = 20_000
	keys, peerKeys, peer := numbered("", l.Keys), numbered(l.prefix, l.Keys), redis_rate.NewLimiter(l.client(l.addr))
	l.resetPeerLimits(l.prefix, keys)
	limiter := func(name string, algorithm ratelimit.Algorithm) contender {
		limiter := must(ratelimit.New(l.client(l.addr), ratelimit.Options{Prefix: l.prefix, Algorithm: algorithm, Limits: []ratelimit.Limit{ratelimit.PerHour(rate)}}))
		return contender{name: name, op: func(i int) error { return allowOurs(ctx, limiter, keys[i%l.Keys]) }}
	}
	return []contender{
		limiter(ours, ratelimit.TokenBucket),
		{name: peerRate, op: func(i int) error { return allowPeer(ctx, peer, peerKeys[i%l.Keys], rate) }},
		limiter("typedcache, FixedWindow", ratelimit.FixedWindow),
		limiter("typedcache, SlidingWindow", ratelimit.SlidingWindow),
	}
}

func allowOurs(ctx context.Context, limiter *ratelimit.Limiter, key string) error {
	result, err := limiter.Allow(ctx, key)
	if err == nil && !result.Allowed {
		return errDenied
	}
	return err
}

func allowPeer(ctx context.Context, limiter *redis_rate.Limiter, key string, perHour int) error {
	result, err := limiter.Allow(ctx, key, redis_rate.PerHour(perHour))
	if err == nil && result.Allowed == 0 {
		return errDenied
	}
	return err
}

// resetPeerLimits removes the keys of redis_rate from the user's server when the lab closes.
// They begin with that library's own prefix, so the lab would not find them.
func (l *lab) resetPeerLimits(prefix string, keys []string) {
	if !l.external {
		return
	}
	limiter := redis_rate.NewLimiter(l.client(l.addr))
	l.onClose(func() {
		for _, key := range keys {
			_ = limiter.Reset(ctx, prefix+key)
		}
	})
}
