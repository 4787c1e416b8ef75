package errs

import (
	"errors"
	"fmt"
	"time"
)

// MaxSpan is the longest time that ends. Sums of a few stay exact in Go and in Lua.
const MaxDuration = 100 * 365 * 24 * time.Hour

// Mistakes of the caller.
var (
	ErrInvalidTTL = errors.New("invalid TTL")
	ErrNilContext = errors.New("the context is nil")
)

// CheckSpan is for the durations that may be 0 but must end.
func CheckDuration(name string, d time.Duration) error {
	if d < 0 || d > MaxDuration {
		return fmt.Errorf("%w: %s is %v: want 0 to 100 years", ErrInvalidTTL, name, d)
	}
	return nil
}
