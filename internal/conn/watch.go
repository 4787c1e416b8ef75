package conn

import (
	"github.com/typedcache/typedcache/internal/local/tracking"
)

// Listener receives the changes to the keys under a prefix.
type Listener = tracking.Listener

// Watch starts to pass changes to listener, over the tracking connections that all the users of
// the client share.
func (c *Conn) Watch(listener Listener) *tracking.Watch { return c.hub.tracker.Watch(listener) }
