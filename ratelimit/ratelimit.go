// Package ratelimit enforces rate limits that many processes share through Redis.
//
// A [Limiter] has one or more [Limit] values, and applies them to each subject separately. A
// subject is whoever is limited, such as a user, an IP address or an API key. The methods call it
// key.
//
//	limiter, err := ratelimit.New(client, ratelimit.Options{
//		Prefix: "api:",
//		Limits: []ratelimit.Limit{ratelimit.PerSecond(10), ratelimit.PerHour(1000)},
//	})
//
// Use [Limiter.Middleware] to limit HTTP requests, [Limiter.Allow] to decide in your own code, and
// [Limiter.Wait] to pace your calls to another service. [Limiter.WithLimits] gives each pricing
// plan its own limits.
//
// Each decision is one atomic script that uses the server's clock, so the limits are exact however
// many processes share them. Each subject has one Redis key, which expires by itself.
//
// While Redis is unavailable, the middleware decides in this process. The methods return an error,
// unless you set [Options.FallbackShare].
package ratelimit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/work"
)

// maxPlainSubject is the length of the longest subject that appears in its key without being
// hashed.
const maxPlainSubject = 16 << 10

// Options configure a [Limiter]. Prefix and Limits are required.
type Options struct {
	// Prefix begins each Redis key. It is followed by "tb:", "fw:" or "sw:" for the algorithm, and
	// then by the subject. A subject of more than 16 KiB is replaced by its SHA-256.
	Prefix string
	// Algorithm says how calls are counted. The default is [TokenBucket], which suits most APIs.
	// Use [SlidingWindow] where a limit must never be exceeded in any period, as for logins.
	Algorithm Algorithm
	// Limits are applied together: a call is allowed only if all of them have room, and a denied
	// call spends from none. No two limits may have the same Period. If you change a Rate, what a
	// subject has already used still counts.
	Limits []Limit
	// Timeout is the longest that a call waits for Redis. The default is one second.
	Timeout time.Duration
	// FallbackShare is the share of each limit, from 0 to 1, that this process grants on its own
	// while Redis is unavailable or refuses commands. If you run four processes, use 0.25. The
	// share is counted as a token bucket, and is always at least one call.
	//
	// With the default of 0, the methods return the error, and the middleware grants the whole
	// limit in each process.
	FallbackShare float64
	// OnError is called with the failures that are not returned to any caller, such as the cause of
	// a Degraded result. It must not block. By default they are logged to [log/slog], at a limited
	// rate.
	OnError func(ctx context.Context, err error)
	// Observer is called around each method that takes a context, and around each decision of the
	// middleware. Package otelcache has one that serves both caches and limiters.
	Observer Observer
}

// Result is a decision. Its figures describe the tightest limit. For a denied call that is the
// limit with the longest RetryAfter, and otherwise it is the one with the lowest Remaining.
type Result struct {
	// Allowed reports whether the call may go ahead.
	Allowed bool
	// Limit is the limit that the other figures describe.
	Limit Limit
	// Remaining is how many more calls could be allowed now.
	Remaining int
	// RetryAfter is how long it takes until the same call would be allowed, if nobody else spends
	// from the limit. It is 0 if the call was allowed.
	RetryAfter time.Duration
	// ResetAfter is how long it takes until the whole limit is available again.
	ResetAfter time.Duration
	// Degraded reports that this process decided without Redis. The figures then describe this
	// process's share of Limit.
	Degraded bool
}

// Limiter applies rate limits to subjects. Create one with [New]. It is safe for concurrent use,
// and does not need to be closed.
//
// Most callers want [Limiter.Middleware] or [Limiter.Allow], which deny a call that is over the
// limit. [Limiter.Wait] delays it instead.
type Limiter struct {
	*limiterState
	limits []Limit

	// The request that Allow sends is built on first use, which keeps WithLimits cheap.
	makeSpendOne sync.Once
	spendOne     decisionRequest
}

// limiterState is shared by a Limiter and all those that [Limiter.WithLimits] derives from it.
type limiterState struct {
	conn      *conn.Conn
	scripts   algorithmScripts
	prefix    string
	algorithm Algorithm
	fallback  localLimiter
	// methodsFallBack is true if there is a FallbackShare. The middleware falls back either way.
	methodsFallBack bool

	events        *events.Recorder
	stats         decisionCounters
	waiters       work.KeyLocks[waiterKey]
	proxyReported atomic.Bool
}

// New returns a [Limiter] that uses client. It sends nothing, so Redis need not be up yet. The
// Limiter never closes the client.
func New(client redis.UniversalClient, opts Options) (*Limiter, error) {
	if err := opts.check(); err != nil {
		return nil, fmt.Errorf("ratelimit: New: %w", err)
	}
	c, err := conn.New(client, opts.Timeout)
	if err != nil {
		return nil, fmt.Errorf("ratelimit: New: %w", err)
	}
	c.RegisterPrefix(opts.Prefix)
	a := algorithms[opts.Algorithm]
	s := &limiterState{
		conn:            c,
		scripts:         a.scripts,
		prefix:          opts.Prefix + a.keyPart,
		algorithm:       opts.Algorithm,
		fallback:        localLimiter{share: cmp.Or(opts.FallbackShare, 1)},
		methodsFallBack: opts.FallbackShare > 0,
		events: events.New(events.Config{
			Package: "ratelimit", Prefix: opts.Prefix, OnError: opts.OnError, Observer: opts.Observer,
		}),
	}
	return s.withLimits(opts.Limits), nil
}

func (o Options) check() error {
	switch _, known := algorithms[o.Algorithm]; {
	case o.Prefix == "":
		return errors.New("option Prefix is empty")
	case !known:
		return fmt.Errorf("option Algorithm is %d: %s", o.Algorithm, wantAlgorithm)
	case o.FallbackShare < 0 || o.FallbackShare > 1 || math.IsNaN(o.FallbackShare):
		return fmt.Errorf("option FallbackShare is %v: want 0 to 1", o.FallbackShare)
	}
	return cmp.Or(errs.CheckUnit("option Timeout", o.Timeout), checkLimits(o.Limits, o.Algorithm, "option Limits"))
}

// WithLimits returns a Limiter that applies other limits, such as those of a subject's pricing
// plan. It sends nothing to Redis, and is cheap enough to call for each request.
//
// Both Limiters share their Redis keys, their [Stats] and what they know about an outage. Limits
// with the same Period share one count for each subject, so what a subject has used still counts
// after a change of plan. To count routes separately, give them different keys.
//
// Each limit also counts its own calls, so no other plan can make it allow more than it would allow
// alone.
func (l *Limiter) WithLimits(limits ...Limit) (*Limiter, error) {
	if err := checkLimits(limits, l.algorithm, "argument limits"); err != nil {
		return nil, l.events.Named("WithLimits").Wrap(events.NoRef, err)
	}
	return l.withLimits(limits), nil
}

func (s *limiterState) withLimits(limits []Limit) *Limiter {
	return &Limiter{limiterState: s, limits: slices.Clone(limits)}
}

// Allow spends one call from each of key's limits, if all of them have room. A denial is not an
// error, so check [Result.Allowed].
//
// If Redis fails, Allow returns the error, unless [Options.FallbackShare] is set.
func (l *Limiter) Allow(ctx context.Context, key string) (Result, error) {
	return l.allow(ctx, "Allow", key, 1)
}

// AllowN is like [Limiter.Allow] for n calls at once. It spends all n or none. If n is more than
// one of the limits can ever grant, the error matches [ErrExceedsLimit].
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Result, error) {
	return l.allow(ctx, "AllowN", key, n)
}

func (l *Limiter) allow(ctx context.Context, name, key string, n int) (result Result, err error) {
	ctx, op := l.begin(ctx, name, key)
	defer op.End(&err)
	err = op.wrap(l.checkCost(n))
	if err == nil {
		result, err = l.decide(ctx, op, l.spendRequest(n))
	}
	l.stats.add(op, result, err)
	return result, err
}

func (l *Limiter) checkCost(n int) error {
	if n < 1 {
		return fmt.Errorf("n is %d: want at least 1", n)
	}
	for _, limit := range l.limits {
		if n > limit.capacity() {
			return fmt.Errorf("n is %d, %w (%d)", n, ErrExceedsLimit, limit.capacity())
		}
	}
	return nil
}

// Peek reports whether [Limiter.Allow] would succeed, and how many calls remain. It spends nothing,
// so concurrent callers all get the same answer. To guard something, use Allow.
func (l *Limiter) Peek(ctx context.Context, key string) (_ Result, err error) {
	ctx, op := l.begin(ctx, "Peek", key)
	defer op.End(&err)
	return l.decide(ctx, op, l.peekRequest())
}

// Refund gives back up to n of the calls that key spent most recently, to all of l's limits at
// once. Only calls that still count can be refunded. If n is 0, Refund does nothing.
//
// A refund is never sent twice, so after [ErrUnavailable] it has taken effect once or not at all.
// Refund also gives back calls that this process allowed without Redis. If there were any, and
// [Options.FallbackShare] is set, an outage goes to OnError and Refund returns nil.
func (l *Limiter) Refund(ctx context.Context, key string, n int) (err error) {
	ctx, op := l.begin(ctx, "Refund", key)
	defer op.End(&err)
	if n < 0 {
		return op.wrap(fmt.Errorf("n is %d: want at least 0", n))
	}
	if n == 0 {
		return nil
	}
	n = int(min(int64(n), maxCount))
	charges := chargesOf(l.limits, n)
	args := []any{n}
	for _, c := range charges {
		args = append(args, c.count.name())
		args = c.limit.appendRefundArgs(args, l.algorithm, n)
	}
	_, err = l.send(ctx, conn.Cmd{Script: l.scripts.refund, Key: l.keyOf(key), Args: args})
	if err != nil && !isOutage(err) {
		return op.wrap(err)
	}
	// The fallback may have calls to refund even if Redis answered. A full server refuses to count
	// a call, but it accepts a refund that changes nothing.
	refunded := l.fallback.refund(key, charges)
	if err != nil && refunded && l.methodsFallBack {
		op.report(ctx, err)
		return nil
	}
	return op.wrap(err)
}

// Reset forgets all that key has used, under every plan.
func (l *Limiter) Reset(ctx context.Context, key string) (err error) {
	ctx, op := l.begin(ctx, "Reset", key)
	defer op.End(&err)
	l.fallback.forget(key)
	_, err = l.send(ctx, conn.Cmd{Name: "del", Key: l.keyOf(key)})
	return op.wrap(err)
}

// keyOf returns a subject's Redis key. A subject often comes from a request, so a huge one is
// hashed. It could otherwise slow Redis down, or escape its limit by making the command fail.
func (l *Limiter) keyOf(subject string) string {
	if len(subject) <= maxPlainSubject {
		return l.prefix + subject
	}
	// The "#" replaces the colon, so that no short subject can have the same key.
	sum := sha256.Sum256([]byte(subject))
	return strings.TrimSuffix(l.prefix, ":") + "#" + hex.EncodeToString(sum[:])
}

func (l *Limiter) send(ctx context.Context, cmd conn.Cmd) (string, error) {
	if ctx == nil {
		return "", errs.ErrNilContext
	}
	reply := l.conn.Do(ctx, cmd)
	text, _ := reply.Val.(string)
	return text, reply.Err
}
