package ratelimit

import (
	"strconv"
	"time"
)

// count names one tally of a subject's use. A limit needs room in two:
//
//   - The shared count of its Period has the grants of every plan, so that a change of
//     plan keeps what is used. Other plans also refill it, start its window and refund it.
//   - Its own count is touched by no other limit, so it never admits more than it would alone.
type count struct {
	period         time.Duration
	rate, capacity int // 0 in a shared count
}

func (c count) isShared() bool { return c.rate == 0 }

// name is that of the count's record in Redis. It has only digits, because the first
// release takes any such name for another plan's period, and fails on any other. No
// period begins with 0, and the lengths keep different limits' digits apart.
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

// charge asks for n of a count, as judged by limit.
type charge struct {
	count count
	limit Limit
	n     int
}

// chargesOf returns the charges of a call that asks for n.
func chargesOf(limits []Limit, n int) []charge {
	charges := make([]charge, 0, 2*len(limits))
	for _, limit := range limits {
		shared := count{period: limit.Period}
		own := count{period: limit.Period, rate: limit.Rate, capacity: limit.capacity()}
		charges = append(charges, charge{shared, limit, n}, charge{own, limit, n})
	}
	return charges
}

// chargeTo returns how much charges ask of a count.
func chargeTo(of count, charges []charge) int {
	for _, c := range charges {
		if c.count == of {
			return c.n
		}
	}
	return 0
}
