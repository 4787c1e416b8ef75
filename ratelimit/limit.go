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

// Limit is Rate calls in each Period.
type Limit struct {
	Rate   int
	Period time.Duration // whole microseconds, up to 100 years
	Burst  int           // the size of a TokenBucket; 0 means Rate
}

// PerSecond is n calls a second.
func PerSecond(n int) Limit { return Limit{Rate: n, Period: time.Second} }

// PerMinute is n calls a minute.
func PerMinute(n int) Limit { return Limit{Rate: n, Period: time.Minute} }

// PerHour is n calls an hour.
func PerHour(n int) Limit { return Limit{Rate: n, Period: time.Hour} }

// Within maxCount and errs.MaxSpan every sum in the scripts is below 2^53, and so exact.
const maxCount = 1 << 52

// checkLimits calls the limits by name in its errors.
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

// capacity is the most that one call can be granted.
func (l Limit) capacity() int { return cmp.Or(l.Burst, l.Rate) }

// appendArgs adds the script's arguments for a call that asks for n.
func (l Limit) appendArgs(args []any, algorithm Algorithm, n int) []any {
	args = appendNumbers(args, uint64(l.Period.Microseconds()), uint64(l.Rate))
	if algorithm != TokenBucket {
		return appendNumbers(args, uint64(n))
	}
	args = l.appendRefillTime(args, n)
	return l.appendRefillTime(args, l.capacity())
}

// appendRefundArgs adds the script's arguments for a refund of n.
func (l Limit) appendRefundArgs(args []any, algorithm Algorithm, n int) []any {
	args = appendNumbers(args, uint64(l.Period.Microseconds()))
	if algorithm != TokenBucket {
		return args
	}
	// No bucket owes more than refills in errs.MaxSpan, and the time of more could overflow.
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

// appendRefillTime adds the time that n tokens take, as the pair of lua/bucket.lua.
// The product can pass 64 bits, and so is no job for the script.
func (l Limit) appendRefillTime(args []any, n int) []any {
	high, low := bits.Mul64(uint64(n), uint64(l.Period.Microseconds()))
	whole, over := bits.Div64(high, low, uint64(l.Rate))
	if over == 0 {
		return appendNumbers(args, whole, 0)
	}
	return appendNumbers(args, whole+1, uint64(l.Rate)-over)
}

// remaining reads a record that is whole again after reset microseconds.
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
