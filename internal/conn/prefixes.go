package conn

import "strings"

// RegisterPrefix tells the client's other users that c's keys begin with prefix, until [Conn.Close].
func (c *Conn) RegisterPrefix(prefix string) {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	c.prefix = prefix
}

// LongerPrefixes returns the prefixes of the client's other users that begin with c's own and are longer.
func (c *Conn) LongerPrefixes() (prefixes []string) {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	for user := range c.state.users {
		other := user.Value()
		if other != nil && other.prefix != c.prefix && strings.HasPrefix(other.prefix, c.prefix) {
			prefixes = append(prefixes, other.prefix)
		}
	}
	return prefixes
}
