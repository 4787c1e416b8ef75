package events

import "fmt"

// OpError is a failure of an operation.
type OpError struct {
	Op     string // the method, or what went on in the background
	Prefix string
	// Key and Field name the entry or subject that failed, without the prefixes, if there
	// is one. The message leaves them out, since they may be secrets.
	Key, Field string
	Err        error
}

// Error names the operation, the Prefix and the cause.
func (e *OpError) Error() string {
	return fmt.Sprintf("typedcache: %s (prefix %q): %v", e.Op, e.Prefix, e.Err)
}

// Unwrap returns the cause.
func (e *OpError) Unwrap() error { return e.Err }
