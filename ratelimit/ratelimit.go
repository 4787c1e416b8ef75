// Package ratelimit enforces exact rate limits that many processes share through
// Redis.
//
// A [Limiter] holds one or more [Limit] values, and applies them to each subject
// (a user, an address, an API key) apart. A decision is one atomic script on the
// server's clock, and a subject is one Redis key that expires by itself.
// [Limiter.WithLimits] gives each plan its limits, [Options.FallbackShare] keeps a
// limit while Redis is away, and [Limiter.Middleware] puts a limiter in front of an
// HTTP handler.
package ratelimit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
)

var (
	// ErrExceedsLimit means that n is more than a limit can ever grant.
	ErrExceedsLimit = errors.New("more than the limit can ever grant")
	// ErrUnavailable means that Redis did not answer, and wraps the cause. The
	// call was charged once or not at all.
	ErrUnavailable = errs.ErrUnavailable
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
	// Limits must all allow a call, or none of them is spent. State is kept by
	// Period, so no two may share one, and a change of Rate keeps what is used.
	Limits []Limit
	// Timeout is the longest wait for Redis; 0 means 1s.
	Timeout time.Duration
	// FallbackShare, from 0 to 1, lets this process decide while Redis is away or
	// refuses to serve. It then grants this share of each limit, and at least 1, as
	// a token bucket. 0 is off: the call returns the error.
	FallbackShare float64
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

	// The arguments of Allow are made at their first use, which keeps WithLimits cheap.
	makeSpendOne sync.Once
	spendOne     []any
}

// shared is what a Limiter has in common with those that WithLimits makes of it.
type shared struct {
	conn      *conn.Conn
	scripts   scripts
	prefix    string
	algorithm Algorithm
	fallback  *fallback // nil without a FallbackShare

	counts counts
	lines  lines
	log    errs.Log
}

// New returns a Limiter on client, which stays the caller's to close. Redis need
// not be up.
func New(client redis.UniversalClient, opts Options) (*Limiter, error) {
	if err := opts.check(); err != nil {
		return nil, wrap("New", err)
	}
	c, err := conn.New(client, opts.Timeout)
	if err != nil {
		return nil, wrap("New", err)
	}
	a := algorithms[opts.Algorithm]
	s := &shared{conn: c, scripts: a.scripts, prefix: opts.Prefix + a.tag, algorithm: opts.Algorithm}
	if opts.FallbackShare > 0 {
		s.fallback = &fallback{share: opts.FallbackShare}
	}
	return &Limiter{shared: s, limits: slices.Clone(opts.Limits)}, nil
}

func (o Options) check() error {
	switch _, known := algorithms[o.Algorithm]; {
	case o.Prefix == "":
		return errors.New("option Prefix is empty")
	case !known:
		return fmt.Errorf("option Algorithm is %d: want TokenBucket, FixedWindow or SlidingWindow", o.Algorithm)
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
// routes that are to be counted apart need keys of their own.
func (l *Limiter) WithLimits(limits ...Limit) (*Limiter, error) {
	if err := checkLimits(limits, l.algorithm, "argument limits"); err != nil {
		return nil, wrap("WithLimits", err)
	}
	return &Limiter{shared: l.shared, limits: slices.Clone(limits)}, nil
}

// Allow spends one call of key's limits if all of them have room. A denial is
// no error.
func (l *Limiter) Allow(ctx context.Context, key string) (Result, error) {
	result, err := l.decide(ctx, call{op: "Allow", key: key, n: 1, spend: true})
	l.counts.add(result, err)
	return result, err
}

// AllowN is Allow for n calls: all of them, or none.
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Result, error) {
	const op = "AllowN"
	if err := l.checkCost(n); err != nil {
		l.counts.add(Result{}, err)
		return Result{}, wrap(op, err)
	}
	result, err := l.decide(ctx, call{op: op, key: key, n: n, spend: true})
	l.counts.add(result, err)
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
func (l *Limiter) Peek(ctx context.Context, key string) (Result, error) {
	return l.decide(ctx, call{op: "Peek", key: key, n: 1})
}

// Refund takes back up to n of key's latest use that is still counted, from all of
// l's limits at once. What has not been used cannot be refunded, and 0 does nothing.
//
// It is never sent twice: after ErrUnavailable it took effect once or not at all.
// With a FallbackShare it also takes back what this process has granted, and if
// there was any, an outage is no error.
func (l *Limiter) Refund(ctx context.Context, key string, n int) error {
	const op = "Refund"
	if n < 0 {
		return wrap(op, fmt.Errorf("n is %d: want at least 0", n))
	}
	if n == 0 {
		return nil
	}
	n = int(min(int64(n), maxCount))
	args := []any{n}
	for _, limit := range l.limits {
		args = limit.appendRefundArgs(args, l.algorithm, n)
	}
	_, err := l.send(ctx, op, conn.Cmd{Script: l.scripts.refund, Key: l.keyOf(key), Args: args})
	outage := l.fallback.covers(err)
	if err != nil && !outage {
		return err
	}
	// Also if Redis answered: a full server refuses a grant, but not a refund of nothing.
	if l.fallback.refund(key, l.limits, n) {
		return nil
	}
	return err
}

// Reset forgets what key has used.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	l.fallback.forget(key)
	_, err := l.send(ctx, "Reset", conn.Cmd{Name: "del", Key: l.keyOf(key), Flags: conn.IgnoreBreaker})
	return err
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

func (l *Limiter) send(ctx context.Context, op string, cmd conn.Cmd) (string, error) {
	if ctx == nil {
		return "", wrap(op, errs.ErrNilContext)
	}
	reply := l.conn.Do(ctx, cmd)
	text, _ := reply.Val.(string)
	return text, wrap(op, reply.Err)
}

func wrap(op string, err error) error {
	if errs.Bare(err) {
		return err
	}
	return fmt.Errorf("ratelimit: %s: %w", op, err)
}
