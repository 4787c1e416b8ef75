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
