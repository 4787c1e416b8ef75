package cachetest

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/errs"
)

// downError looks like a server's refusal, which the library reports as ErrUnavailable. A network
// error would also open the breaker, which would stay open after Up until its next probe.
type downError struct{}

func (downError) Error() string { return "MISCONF cachetest: the server is down" }
func (downError) RedisError()   {}
func (downError) Unwrap() error { return errs.ErrUnavailable }

// outage is a go-redis hook. Hooks run outside the client's retries, so calls fail without a pause.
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
