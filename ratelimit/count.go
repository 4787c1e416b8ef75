package ratelimit

import (
	"strconv"
	"time"
)

// count identifies one counter of a subject's calls. A call needs room in two counts for each
// limit:
//
//   - The shared count of the limit's Period includes the calls of every plan, so what a subject
//     has used still counts after a change of plan. Other plans also refill this count, start its
//     window and refund to it.
//   - The limit's own count is changed by no other limit. It ensures that the limit never allows
//     more than it would allow alone.
type count struct {
	period time.Duration
	// Both are 0 in a shared count.
	rate, capacity int
}

func (c count) isShared() bool { return c.rate == 0 }

// name returns the name of the count's record in Redis, which the stored format limits to digits.
// An own count's name begins with 0, which no period does. Each of its three numbers follows its
// length, so that two limits cannot have the same name.
func (c count) name() string {
	if c.isShared() {
		return strconv.FormatInt(c.period.Microseconds(), 10)
	}
	name := append(make([]byte, 0, 64), '0')
	for _, number := range [...]int64{c.period.Microseconds(), int64(c.rate), int64(c.capacity)} {
		digits := strconv.FormatInt(number, 10)
		if len(digits) < 10 {
			name = append(name, '0')
		}
		name = strconv.AppendInt(name, int64(len(digits)), 10)
		name = append(name, digits...)
	}
	return string(name)
}

// charge asks for n calls from a count. limit decides whether the count has room for them.
type charge struct {
	count count
	limit Limit
	n     int
}

// chargesOf returns the charges for spending n calls from each of limits.
func chargesOf(limits []Limit, n int) []charge {
	charges := make([]charge, 0, 2*len(limits))
	for _, limit := range limits {
		shared := count{period: limit.Period}
		own := count{period: limit.Period, rate: limit.Rate, capacity: limit.capacity()}
		charges = append(charges, charge{shared, limit, n}, charge{own, limit, n})
	}
	return charges
}

// chargeTo returns how many calls charges ask from one count, or 0 if they do not include it.
func chargeTo(of count, charges []charge) int {
	for _, c := range charges {
		if c.count == of {
			return c.n
		}
	}
	return 0
}
