package ratelimit

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
)

// decisionRequest asks whether all of its charges can be granted. Each charge is for at least one
// call, and for no more than its limit's capacity.
type decisionRequest struct {
	charges []charge
	// If spend is false, the request changes nothing.
	spend bool
	// args are the charges and spend as arguments of lua/decide.lua.
	args []any
}

// maxArgsPerGroup is the most arguments that one group needs: the names of two counts, and the
// values of their limit.
const maxArgsPerGroup = 8

// newRequest builds the request for charges. Two equal charges of one limit are sent as a group, so
// that the script can often decide both at once.
func (l *Limiter) newRequest(charges []charge, spend bool) decisionRequest {
	args := make([]any, 0, 1+maxArgsPerGroup*(len(charges)+1)/2)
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
	return decisionRequest{charges: charges, spend: spend, args: args}
}

// spendRequest returns the request that spends n calls from each limit. It may be shared, so the
// caller must not change its slices.
func (l *Limiter) spendRequest(n int) decisionRequest {
	if n != 1 {
		return l.newRequest(chargesOf(l.limits, n), true)
	}
	l.makeSpendOne.Do(func() { l.spendOne = l.newRequest(chargesOf(l.limits, 1), true) })
	return l.spendOne
}

// peekRequest returns the request that asks whether each limit has room for one call.
func (l *Limiter) peekRequest() decisionRequest { return l.newRequest(chargesOf(l.limits, 1), false) }

// decide asks Redis for a decision. During an outage it asks the fallback, if there is a
// FallbackShare.
func (l *Limiter) decide(ctx context.Context, op subjectCall, c decisionRequest) (Result, error) {
	result, err := l.askRedis(ctx, op.subject, c)
	if !l.methodsFallBack || !isOutage(err) {
		return result, op.wrap(err)
	}
	op.report(ctx, err)
	return l.fallback.decide(op.subject, c), nil
}

func (l *Limiter) askRedis(ctx context.Context, subject string, c decisionRequest) (Result, error) {
	text, err := l.send(ctx, conn.Cmd{Script: l.scripts.decide, Key: l.keyOf(subject), Args: c.args})
	if err != nil {
		return Result{}, err
	}
	l.fallback.releaseIfIdle()
	return l.parse(text, c.charges)
}

// parse reads the reply of lua/decide.lua, and returns the result of the tightest count.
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

// tighterThan reports whether r limits a call more than other does. Both are results of the same
// call.
func (r Result) tighterThan(other Result) bool {
	return r.RetryAfter > other.RetryAfter || other.Allowed && r.Remaining < other.Remaining
}
