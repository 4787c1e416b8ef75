package ratelimit

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
)

// call asks for n of a subject's limits. n is at least 1, and within their capacity.
type call struct {
	op    string // for errors
	key   string
	n     int
	spend bool // false only looks
}

// decide asks Redis, or else the fallback.
func (l *Limiter) decide(ctx context.Context, c call) (Result, error) {
	result, err := l.askRedis(ctx, c)
	if !l.fallback.covers(err) {
		return result, err
	}
	l.log.Warn(ctx, "ratelimit: deciding in this process", err)
	return l.fallback.decide(c, l.limits), nil
}

func (l *Limiter) askRedis(ctx context.Context, c call) (Result, error) {
	text, err := l.send(ctx, c.op, conn.Cmd{Script: l.scripts.decide, Key: l.keyOf(c.key), Args: l.args(c)})
	if err != nil {
		return Result{}, err
	}
	l.fallback.releaseIfIdle()
	result, err := l.parse(text)
	return result, wrap(c.op, err)
}

func (l *Limiter) args(c call) []any {
	if c.n != 1 || !c.spend {
		return l.makeArgs(c)
	}
	l.makeSpendOne.Do(func() { l.spendOne = l.makeArgs(c) })
	return l.spendOne
}

func (l *Limiter) makeArgs(c call) []any {
	args := append(make([]any, 0, 1+maxArgsOfALimit*len(l.limits)), c.spend)
	for _, limit := range l.limits {
		args = limit.appendArgs(args, l.algorithm, c.n)
	}
	return args
}

// parse reads the reply of lua/decide.lua.
func (l *Limiter) parse(text string) (Result, error) {
	var tightest Result
	for i, limit := range l.limits {
		var wait, behind, ends, now, number uint64
		fields := []*uint64{&wait, &behind, &ends, &now, &number}
		var waits bool
		text, waits = strings.CutPrefix(text, "+")
		if !waits {
			fields = fields[2:]
		}
		for _, n := range fields {
			var word string
			var err error
			word, text, _ = strings.Cut(text, ",")
			*n, err = strconv.ParseUint(word, 10, 53)
			if err != nil {
				return Result{}, fmt.Errorf("unexpected reply: %w", err)
			}
		}
		reset := ends - now
		r := Result{
			Allowed:    wait == 0,
			Limit:      limit,
			Remaining:  limit.remaining(l.algorithm, reset, number),
			ResetAfter: time.Duration(behind+reset) * time.Microsecond,
		}
		if !r.Allowed {
			r.RetryAfter = time.Duration(behind+wait) * time.Microsecond
		}
		if i == 0 || r.tighterThan(tightest) {
			tightest = r
		}
	}
	return tightest, nil
}

// tighterThan compares the results of two limits for one call.
func (r Result) tighterThan(other Result) bool {
	return r.RetryAfter > other.RetryAfter || other.Allowed && r.Remaining < other.Remaining
}
