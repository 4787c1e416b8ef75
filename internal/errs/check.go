package errs

import (
	"errors"
	"fmt"
	"time"
)

// MaxDuration is the longest duration that an option may have. The sum of a few such durations
// is still exact, both in Go and in Lua.
const MaxDuration = 100 * 365 * 24 * time.Hour

// These errors mean that the caller made a mistake.
var (
	ErrInvalidTTL = errors.New("invalid TTL")
	ErrNilContext = errors.New("the context is nil")
)

// CheckDuration returns an error unless d is between 0 and [MaxDuration]. name begins the message.
// The error matches [ErrInvalidTTL], although its message does not call every duration a TTL.
func CheckDuration(name string, d time.Duration) error {
	if d < 0 || d > MaxDuration {
		return Mark(ErrInvalidTTL, fmt.Errorf("%s is %v: want 0 to 100 years", name, d))
	}
	return nil
}

// unitlessBelow is the bound under which a duration may be a bare number. As a count of
// nanoseconds it is 100 million, which is over three years in seconds and over a day in milliseconds.
const unitlessBelow = 100 * time.Millisecond

// CheckUnit returns an error if d looks like a number that has lost its unit, as in TTL: 3600.
// That is a duration under 100 ms which is not a whole number of milliseconds. Zero and negative
// values pass. name begins the message, and the error matches [ErrInvalidTTL].
//
// Use it for options, and not for an argument that a program may compute with [time.Until].
func CheckUnit(name string, d time.Duration) error {
	if d <= 0 || d >= unitlessBelow || d%time.Millisecond == 0 {
		return nil
	}
	return Mark(ErrInvalidTTL, fmt.Errorf("%s is %v, because a time.Duration counts nanoseconds: "+
		"give it a unit, as in %d * time.Second, or use whole milliseconds", name, d, int64(d)))
}
