// Package ratelimit enforces exact rate limits that many processes share through
// Redis.
//
// A [Limiter] holds one or more [Limit] values, and applies them to each subject
// (a user, an address, an API key) apart. A decision is one atomic script on the
// server's clock, and a subject is one Redis key that expires by itself.
// [Limiter.Middleware] puts a limiter in front of an HTTP handler.
package ratelimit

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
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

var (
	//go:embed lua/decide.lua
	decideLua string
	//go:embed lua/bucket.lua
	bucketLua string
	//go:embed lua/fixed.lua
	fixedLua string
	//go:embed lua/sliding.lua
	slidingLua string

	algorithms = map[Algorithm]struct {
		tag    string
		script *conn.Script
	}{
		TokenBucket:   {"tb:", conn.NewScript(bucketLua, decideLua)},
		FixedWindow:   {"fw:", conn.NewScript(fixedLua, decideLua)},
		SlidingWindow: {"sw:", conn.NewScript(slidingLua, decideLua)},
	}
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
}

// Result is a decision, with the figures of the tightest limit: the one with the
// longest RetryAfter if the call was denied, and else the fewest Remaining.
type Result struct {
	Allowed    bool
	Limit      Limit
	Remaining  int           // what could be granted now
	RetryAfter time.Duration // until the same call would pass, if nobody else spends; 0 if allowed
	ResetAfter time.Duration // until nothing of the limit is used
}

// Limiter applies limits to subjects. It is safe for concurrent use, and needs
// no closing.
type Limiter struct {
	conn      *conn.Conn
	script    *conn.Script
	prefix    string
	algorithm Algorithm
	limits    []Limit
	spendOne  []any // the arguments of Allow

	lines lines
	log   errs.Log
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
	l := &Limiter{conn: c, script: a.script, prefix: opts.Prefix + a.tag, algorithm: opts.Algorithm, limits: slices.Clone(opts.Limits)}
	l.spendOne = l.args(1, true)
	return l, nil
}

func (o Options) check() error {
	switch _, known := algorithms[o.Algorithm]; {
	case o.Prefix == "":
		return errors.New("option Prefix is empty")
	case !known:
		return fmt.Errorf("option Algorithm is %d: want TokenBucket, FixedWindow or SlidingWindow", o.Algorithm)
	case len(o.Limits) == 0:
		return errors.New("option Limits is empty")
	}
	for i, limit := range o.Limits {
		if err := limit.check(o.Algorithm); err != nil {
			return fmt.Errorf("option Limits[%d]: %w", i, err)
		}
		if slices.ContainsFunc(o.Limits[:i], func(other Limit) bool { return other.Period == limit.Period }) {
			return fmt.Errorf("option Limits has the Period %v twice", limit.Period)
		}
	}
	return nil
}

// Allow spends one call of key's limits if all of them have room. A denial is
// no error.
func (l *Limiter) Allow(ctx context.Context, key string) (Result, error) {
	return l.decide(ctx, "Allow", key, l.spendOne)
}

// AllowN is Allow for n calls: all of them, or none.
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Result, error) {
	const op = "AllowN"
	if n < 1 {
		return Result{}, wrap(op, fmt.Errorf("n is %d: want at least 1", n))
	}
	for _, limit := range l.limits {
		if n > limit.capacity() {
			return Result{}, wrap(op, fmt.Errorf("n is %d, %w (%d)", n, ErrExceedsLimit, limit.capacity()))
		}
	}
	return l.decide(ctx, op, key, l.args(n, true))
}

// Peek tells whether Allow would pass, and what remains now. It writes nothing.
func (l *Limiter) Peek(ctx context.Context, key string) (Result, error) {
	return l.decide(ctx, "Peek", key, l.args(1, false))
}

// Reset forgets what key has used.
func (l *Limiter) Reset(ctx context.Context, key string) error {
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

func (l *Limiter) args(n int, spend bool) []any {
	args := []any{spend}
	for _, limit := range l.limits {
		args = limit.appendArgs(args, l.algorithm, n)
	}
	return args
}

func (l *Limiter) send(ctx context.Context, op string, cmd conn.Cmd) (string, error) {
	if ctx == nil {
		return "", wrap(op, errors.New("the context is nil"))
	}
	reply := l.conn.Do(ctx, cmd)
	text, _ := reply.Val.(string)
	return text, wrap(op, reply.Err)
}

func (l *Limiter) decide(ctx context.Context, op, key string, args []any) (Result, error) {
	text, err := l.send(ctx, op, conn.Cmd{Script: l.script, Key: l.keyOf(key), Args: args, Flags: conn.NoResend})
	if err != nil {
		return Result{}, err
	}
	var tightest Result
	for i, limit := range l.limits {
		var wait, reset, number, behind uint64
		for _, n := range []*uint64{&wait, &reset, &number, &behind} {
			var word string
			word, text, _ = strings.Cut(text, " ")
			if *n, err = strconv.ParseUint(word, 10, 53); err != nil {
				return Result{}, wrap(op, fmt.Errorf("unexpected reply: %w", err))
			}
		}
		r := Result{
			Allowed:    wait == 0,
			Limit:      limit,
			Remaining:  limit.remaining(l.algorithm, reset, number),
			ResetAfter: time.Duration(behind+reset) * time.Microsecond,
		}
		if !r.Allowed {
			r.RetryAfter = time.Duration(behind+wait) * time.Microsecond
		}
		if i == 0 || r.RetryAfter > tightest.RetryAfter || tightest.Allowed && r.Remaining < tightest.Remaining {
			tightest = r
		}
	}
	return tightest, nil
}

func wrap(op string, err error) error {
	if errs.Bare(err) {
		return err
	}
	return fmt.Errorf("ratelimit: %s: %w", op, err)
}
