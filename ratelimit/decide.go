package ratelimit

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
)

// call asks for charges, each of at least 1 and within its limit's capacity.
type call struct {
	charges []charge
	spend   bool  // false only looks
	args    []any // the same, for lua/decide.lua
}

// maxArgsOfAGroup is the most that a limit's two names and its values add to a call's args.
const maxArgsOfAGroup = 8

// newCall sends two like charges of one limit as a group, which the script can judge at once.
func (l *Limiter) newCall(charges []charge, spend bool) call {
	args := make([]any, 0, 1+maxArgsOfAGroup*(len(charges)+1)/2)
	args = append(args, spend)
	for i := 0; i < len(charges); i++ {
		c, second := charges[i], ""
		if i+1 < len(charges) && charges[i+1].limit == c.limit && charges[i+1].n == c.n {
			i++
			second = charges[i].count.name()
		}
		args = append(args, c.count.name(), second)
		args = c.limit.appendArgs(args, l.algorithm, c.n)
	}
	return call{charges: charges, spend: spend, args: args}
}

// spending returns the call that spends n of each limit. Its slices must not be changed.
func (l *Limiter) spending(n int) call {
	if n != 1 {
		return l.newCall(chargesOf(l.limits, n), true)
	}
	l.makeSpendOne.Do(func() { l.spendOne = l.newCall(chargesOf(l.limits, 1), true) })
	return l.spendOne
}

// looking returns the call that asks whether each limit has room for 1.
func (l *Limiter) looking() call { return l.newCall(chargesOf(l.limits, 1), false) }

// decide asks Redis, or else the fallback if there is a FallbackShare.
func (l *Limiter) decide(ctx context.Context, op operation, c call) (Result, error) {
	result, err := l.askRedis(ctx, op.subject, c)
	if !l.methodsFallBack || !isOutage(err) {
		return result, op.wrap(err)
	}
	op.report(ctx, err)
	return l.fallback.decide(op.subject, c), nil
}

func (l *Limiter) askRedis(ctx context.Context, subject string, c call) (Result, error) {
	text, err := l.send(ctx, conn.Cmd{Script: l.scripts.decide, Key: l.keyOf(subject), Args: c.args})
	if err != nil {
		return Result{}, err
	}
	l.fallback.releaseIfIdle()
	return l.parse(text, c.charges)
}

// parse reads the reply of lua/decide.lua.
func (l *Limiter) parse(text string, charges []charge) (Result, error) {
	var tightest Result
	for i, c := range charges {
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
			Limit:      c.limit,
			Remaining:  c.limit.remaining(l.algorithm, reset, number),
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

// tighterThan compares the results of two counts for one call.
func (r Result) tighterThan(other Result) bool {
	return r.RetryAfter > other.RetryAfter || other.Allowed && r.Remaining < other.Remaining
}
