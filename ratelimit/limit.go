package ratelimit

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
)

// Limit allows Rate calls in each Period. [PerSecond], [PerMinute] and [PerHour] make the usual
// ones.
type Limit struct {
	// Rate is the number of calls, from 1 to 2^52.
	Rate int
	// Period is the time in which Rate calls are allowed. It must be a whole number of
	// microseconds, and at most 100 years. Under 100 ms it must be a whole number of milliseconds,
	// which catches a number that was written without its unit.
	Period time.Duration
	// Burst is the most calls that a [TokenBucket] allows at once. The default is Rate. The other
	// algorithms refuse a limit that has a Burst.
	Burst int
}

// PerSecond returns a limit of n calls per second.
func PerSecond(n int) Limit { return Limit{Rate: n, Period: time.Second} }

// PerMinute returns a limit of n calls per minute.
func PerMinute(n int) Limit { return Limit{Rate: n, Period: time.Minute} }

// PerHour returns a limit of n calls per hour.
func PerHour(n int) Limit { return Limit{Rate: n, Period: time.Hour} }

// maxCount is the largest Rate or Burst. Together with [errs.MaxDuration], it keeps every sum in
// the scripts below 2^53, where Lua's numbers are exact.
const maxCount = 1 << 52

// checkLimits returns an error if limits cannot be used. name says in the message where they came
// from.
func checkLimits(limits []Limit, algorithm Algorithm, name string) error {
	if len(limits) == 0 {
		return fmt.Errorf("%s is empty", name)
	}
	for i, limit := range limits {
		if err := limit.check(algorithm); err != nil {
			return fmt.Errorf("%s[%d]: %w", name, i, err)
		}
		if hasPeriod(limits[:i], limit.Period) {
			return fmt.Errorf("%s has the Period %v twice", name, limit.Period)
		}
	}
	return nil
}

func hasPeriod(limits []Limit, period time.Duration) bool {
	return slices.ContainsFunc(limits, func(l Limit) bool { return l.Period == period })
}

func (l Limit) check(algorithm Algorithm) error {
	if err := errs.CheckUnit("its Period", l.Period); err != nil {
		return err
	}
	switch {
	case l.Rate <= 0 || int64(l.Rate) > maxCount:
		return fmt.Errorf("its Rate is %d: want 1 to 2^52", l.Rate)
	case l.Period <= 0 || l.Period > errs.MaxDuration || l.Period%time.Microsecond != 0:
		return fmt.Errorf("its Period is %v: want a positive number of whole microseconds, up to 100 years", l.Period)
	case l.Burst < 0 || int64(l.Burst) > maxCount:
		return fmt.Errorf("its Burst is %d: want 0 to 2^52", l.Burst)
	case l.Burst != 0 && algorithm != TokenBucket:
		return errors.New("it has a Burst, which only TokenBucket uses")
	case float64(l.capacity())/float64(l.Rate)*float64(l.Period) > float64(errs.MaxDuration):
		return fmt.Errorf("its Burst of %d would take over 100 years to refill", l.Burst)
	}
	return nil
}

// capacity returns the most calls that the limit can grant at once.
func (l Limit) capacity() int { return cmp.Or(l.Burst, l.Rate) }

// appendArgs appends the arguments with which lua/decide.lua decides on n calls.
func (l Limit) appendArgs(args []any, algorithm Algorithm, n int) []any {
	args = appendNumbers(args, uint64(l.Period.Microseconds()), uint64(l.Rate))
	if algorithm != TokenBucket {
		return appendNumbers(args, uint64(n))
	}
	args = l.appendRefillTime(args, n)
	return l.appendRefillTime(args, l.capacity())
}

// appendRefundArgs appends the arguments with which lua/refund.lua refunds n calls.
func (l Limit) appendRefundArgs(args []any, algorithm Algorithm, n int) []any {
	args = appendNumbers(args, uint64(l.Period.Microseconds()))
	if algorithm != TokenBucket {
		return args
	}
	// A bucket never lacks more tokens than it refills in errs.MaxDuration. The refill time of a
	// larger n could overflow.
	mostOwed := float64(errs.MaxDuration)/float64(l.Period)*float64(l.Rate) + 1
	args = appendNumbers(args, uint64(l.Rate))
	return l.appendRefillTime(args, int(min(float64(n), mostOwed)))
}

func appendNumbers(args []any, numbers ...uint64) []any {
	for _, number := range numbers {
		args = append(args, strconv.FormatUint(number, 10))
	}
	return args
}

// appendRefillTime appends the time in which n tokens are refilled, as the pair of numbers that
// lua/bucket.lua describes. The script cannot compute it, because the product can exceed 64 bits.
func (l Limit) appendRefillTime(args []any, n int) []any {
	high, low := bits.Mul64(uint64(n), uint64(l.Period.Microseconds()))
	whole, over := bits.Div64(high, low, uint64(l.Rate))
	if over == 0 {
		return appendNumbers(args, whole, 0)
	}
	return appendNumbers(args, whole+1, uint64(l.Rate)-over)
}

// remaining returns how many calls a record still allows. number is the record's number, and reset
// is how many microseconds it takes until the whole limit is available again.
func (l Limit) remaining(algorithm Algorithm, reset, number uint64) int {
	used := number
	if algorithm == TokenBucket {
		period := uint64(l.Period.Microseconds())
		high, low := bits.Mul64(reset, uint64(l.Rate))
		low, borrow := bits.Sub64(low, number, 0)
		if high -= borrow; high >= period {
			return 0
		}
		var part uint64
		used, part = bits.Div64(high, low, period)
		used += min(part, 1)
	}
	return l.capacity() - int(min(used, uint64(l.capacity())))
}
