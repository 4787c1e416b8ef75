package conn

import (
	"fmt"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
)

var errOptionalSkipped = fmt.Errorf("%w: skipped because the server is not answering writes", errs.ErrUnavailable)

// optionalTimeout is the last time that an [Optional] write timed out on a node, and how long it had waited.
type optionalTimeout struct {
	at     time.Time
	waited time.Duration
}

// noteOptionalTimeout follows a timeout of the call that begins with cmd.
func (c *Conn) noteOptionalTimeout(n *node, cmd *Cmd) {
	if cmd.Flags&Optional == 0 {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.optionalTimeout = optionalTimeout{time.Now(), c.timeout}
}

// admitOptional returns an error if the call that begins with cmd is [Optional], and would probably time out.
func (c *Conn) admitOptional(n *node, cmd *Cmd) error {
	if cmd.Flags&Optional == 0 {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.optionalTimeout
	if last.waited >= c.timeout && last.at.After(n.writeAnsweredAt) && time.Since(last.at) < c.timeout {
		return errOptionalSkipped
	}
	return nil
}
