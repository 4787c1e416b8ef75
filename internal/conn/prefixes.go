package conn

import "strings"

// Claim tells the client's other users that c's keys begin with prefix, until Close.
func (c *Conn) RegisterPrefix(prefix string) {
	registry.Lock()
	defer registry.Unlock()
	c.prefix = prefix
}

// LongerPrefixes returns the prefixes that others have claimed inside c's own.
func (c *Conn) LongerPrefixes() (prefixes []string) {
	registry.Lock()
	defer registry.Unlock()
	for user := range c.hub.users {
		other := user.Value()
		if other != nil && other.prefix != c.prefix && strings.HasPrefix(other.prefix, c.prefix) {
			prefixes = append(prefixes, other.prefix)
		}
	}
	return prefixes
}
