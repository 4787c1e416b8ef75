// Package ratelimit enforces exact rate limits that many processes share through
// Redis.
//
// A [Limiter] holds one or more [Limit] values, and applies them to each subject
// (a user, an address, an API key) apart. A decision is one atomic script on the
// server's clock, and a subject is one Redis key that expires by itself.
// [Limiter.WithLimits] gives each plan its limits, and [Limiter.Middleware] puts a
// limiter in front of an HTTP handler. While Redis is away the middleware decides in
// this process, and with [Options.FallbackShare] so do the methods.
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
)

// maxPlainSubject is the longest subject that stands in its key as it is.
const maxPlainSubject = 16 << 10

// Options configure a Limiter. Prefix and Limits are required.
type Options struct {
	// Prefix begins each Redis key, before "tb:", "fw:" or "sw:" and the subject.
	// A subject over 16 KiB is kept under its SHA-256.
	Prefix string
	// Algorithm is TokenBucket by default.
	Algorithm Algorithm
	// Limits must all allow a call, or none of them is spent. No two may have the
	// same Period. A change of Rate keeps what is used.
	Limits []Limit
	// Timeout is the longest wait for Redis; 0 means 1s.
	Timeout time.Duration
	// FallbackShare, from 0 to 1, lets this process decide while Redis is away or
	// refuses to serve. It then grants this share of each limit, and at least 1, as
	// a token bucket. With 0, methods return the error, and the middleware decides
	// at the whole limit.
	FallbackShare float64
	// OnError is told of the failures that no caller is told of, such as the cause of
	// a Degraded result; nil logs them to slog, throttled. It must not block.
	OnError func(ctx context.Context, err error)
	// Observer hears of each method that takes a context, and of each decision of the
	// middleware. The one of package otelcache serves caches and limiters alike.
	Observer Observer
}

// Result is a decision, with the figures of the tightest limit: the one with the
// longest RetryAfter if the call was denied, and else the fewest Remaining.
type Result struct {
	Allowed    bool
	Limit      Limit
	Remaining  int           // what could be granted now
	RetryAfter time.Duration // until the same call would pass, if nobody else spends; 0 if allowed
	ResetAfter time.Duration // until nothing of the limit is used
	Degraded   bool          // this process decided, and the figures are those of its share of Limit
}

// Limiter applies limits to subjects. It is safe for concurrent use, and needs
// no closing.
type Limiter struct {
	*shared
	limits []Limit

	// What Allow sends is made at its first use, which keeps WithLimits cheap.
	makeSpendOne sync.Once
	spendOne     call
}

// shared is what a Limiter has in common with those that WithLimits makes of it.
type shared struct {
	conn      *conn.Conn
	scripts   scripts
	prefix    string
	algorithm Algorithm
	fallback  fallback
	// methodsFallBack is set by a FallbackShare. The middleware falls back without one too.
	methodsFallBack bool

	events      *events.Recorder
	stats       stats
	lines       lines
	toldOfProxy atomic.Bool
}

// New returns a Limiter on client, which stays the caller's to close. Redis need
// not be up.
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
	s := &shared{
		conn:            c,
		scripts:         a.scripts,
		prefix:          opts.Prefix + a.tag,
		algorithm:       opts.Algorithm,
		fallback:        fallback{share: cmp.Or(opts.FallbackShare, 1)},
		methodsFallBack: opts.FallbackShare > 0,
		events:          events.New(events.Config{Prefix: opts.Prefix, OnError: opts.OnError, Observer: opts.Observer}),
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
	return checkLimits(o.Limits, o.Algorithm, "option Limits")
}

// WithLimits returns a Limiter that applies other limits, such as those of a
// subject's plan. It sends nothing, and is cheap enough for each request.
//
// The two share their keys, their Stats and what they know of an outage. Limits of
// one Period on one key share a count, so a change of plan keeps what is used, and
// routes that are to be counted apart need keys of their own. Each limit also counts
// its own grants, so no other plan can make it admit more than it would alone.
func (l *Limiter) WithLimits(limits ...Limit) (*Limiter, error) {
	if err := checkLimits(limits, l.algorithm, "argument limits"); err != nil {
		return nil, l.events.Named("WithLimits").Wrap(events.Ref{}, err)
	}
	return l.withLimits(limits), nil
}

func (s *shared) withLimits(limits []Limit) *Limiter {
	return &Limiter{shared: s, limits: slices.Clone(limits)}
}

// Allow spends one call of key's limits if all of them have room. A denial is
// no error.
func (l *Limiter) Allow(ctx context.Context, key string) (Result, error) {
	return l.allow(ctx, "Allow", key, 1)
}

// AllowN is Allow for n calls: all of them, or none.
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Result, error) {
	return l.allow(ctx, "AllowN", key, n)
}

func (l *Limiter) allow(ctx context.Context, name, key string, n int) (result Result, err error) {
	ctx, op := l.begin(ctx, name, key)
	defer op.End(&err)
	err = op.wrap(l.checkCost(n))
	if err == nil {
		result, err = l.decide(ctx, op, l.spending(n))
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

// Peek tells whether Allow would pass, and what remains now. It writes nothing, so
// parallel callers all get the same answer: to guard something, use Allow.
func (l *Limiter) Peek(ctx context.Context, key string) (_ Result, err error) {
	ctx, op := l.begin(ctx, "Peek", key)
	defer op.End(&err)
	return l.decide(ctx, op, l.looking())
}

// Refund takes back up to n of key's latest use that is still counted, from all of
// l's limits at once. What has not been used cannot be refunded, and 0 does nothing.
//
// It is never sent twice: after ErrUnavailable it took effect once or not at all.
// It also takes back what this process has granted. If there was any, and there is a
// FallbackShare, an outage is no error.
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
	// Also if Redis answered: a full server refuses a grant, but not a refund of nothing.
	refunded := l.fallback.refund(key, charges)
	if err != nil && refunded && l.methodsFallBack {
		op.report(ctx, err)
		return nil
	}
	return op.wrap(err)
}

// Reset forgets what key has used, under every plan.
func (l *Limiter) Reset(ctx context.Context, key string) (err error) {
	ctx, op := l.begin(ctx, "Reset", key)
	defer op.End(&err)
	l.fallback.forget(key)
	_, err = l.send(ctx, conn.Cmd{Name: "del", Key: l.keyOf(key), Flags: conn.IgnoreBreaker})
	return op.wrap(err)
}

// keyOf returns a subject's Redis key. A subject often comes from a request, and a
// huge one must neither slow Redis down nor escape its limit by failing.
func (l *Limiter) keyOf(subject string) string {
	if len(subject) <= maxPlainSubject {
		return l.prefix + subject
	}
	// In place of the colon, so that no short subject can have the same key.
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
