package cachetest

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/errs"
)

// downError passes for a server's refusal, which the library takes for ErrUnavailable.
// Silence would open its breaker too, and that closes only when a probe gets round to it.
type downError struct{}

func (downError) Error() string { return "MISCONF cachetest: the server is down" }
func (downError) RedisError()   {}
func (downError) Unwrap() error { return errs.ErrUnavailable }

// outage is a go-redis hook. It stands outside the client's retries, so calls fail without a pause.
type outage struct{ on atomic.Bool }

func (o *outage) DialHook(next redis.DialHook) redis.DialHook { return next }

func (o *outage) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if o.on.Load() {
			return refuse(cmd)
		}
		return next(ctx, cmd)
	}
}

func (o *outage) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if o.on.Load() {
			return refuse(cmds...)
		}
		return next(ctx, cmds)
	}
}

func refuse(cmds ...redis.Cmder) error {
	for _, cmd := range cmds {
		cmd.SetErr(downError{})
	}
	return downError{}
}
