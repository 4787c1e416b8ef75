package conn

import (
	"errors"
	"time"
)

// Outage identifies a period in which one node runs no command successfully. Each ErrUnavailable from
// this package belongs to one.
type Outage struct{ node *node }

// outageError is an ErrUnavailable together with its Outage.
type outageError struct {
	error
	outage *Outage
}

func (e *outageError) Unwrap() error { return e.error }

// OutageOf returns the Outage that err belongs to, or nil.
func OutageOf(err error) *Outage {
	if e, ok := errors.AsType[*outageError](err); ok {
		return e.outage
	}
	return nil
}

// Continues reports whether the outage is known not to have ended. latest is the error of a command that
// the caller has just sent, to any node, and may be nil.
func (o *Outage) Continues(latest error) bool {
	if o.node.outage.Load() != o {
		return false
	}
	if OutageOf(latest) == o {
		return true
	}
	// The caller did not try this node, so only the probe can tell us when it is back.
	b := &o.node.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wantedAt = time.Now()
	return b.probing
}

// withOutage adds the node's current Outage to an ErrUnavailable, and begins one if there is none.
func (n *node) withOutage(err error) error {
	if !unavailable(err) {
		return err
	}
	for {
		if outage := n.outage.Load(); outage != nil {
			return &outageError{err, outage}
		}
		n.outage.CompareAndSwap(nil, &Outage{n})
	}
}

func (n *node) endOutage() {
	if n.outage.Load() != nil {
		n.outage.Store(nil)
	}
}
