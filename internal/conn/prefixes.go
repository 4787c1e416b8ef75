package conn

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// prefixTable has the prefixes that the open users of one client have registered. It lets a cache
// refuse or spare the keys that belong to another user.
type prefixTable struct {
	mu       sync.RWMutex
	prefixes map[string]*prefixEntry
}

// prefixEntry is one prefix, which several users may share.
type prefixEntry struct {
	users []*prefixUser
	// longer has what each longer prefix adds to this one, and lengths counts those texts by their length.
	longer    map[string]bool
	lengths   map[int]int
	hasLonger atomic.Bool
}

// prefixUser is the registration of one Conn. It does not refer to that Conn, which may be dropped
// without being closed.
type prefixUser struct {
	table       *prefixTable
	entry       *prefixEntry
	prefix      string
	fieldPrefix string
	valueType   reflect.Type // It is nil unless the user is a cache.
}

// RegisterPrefix tells the client's other users that c's keys begin with prefix, until [Conn.Close].
func (c *Conn) RegisterPrefix(prefix string) {
	_ = c.RegisterCache(prefix, "", nil) // Only caches can conflict.
}

// RegisterCache is [Conn.RegisterPrefix] for a cache. It returns an error if another cache on the client
// stores another type in the same keys or fields.
func (c *Conn) RegisterCache(prefix, fieldPrefix string, valueType reflect.Type) error {
	t := c.state.prefixes
	t.mu.Lock()
	defer t.mu.Unlock()
	user := &prefixUser{table: t, entry: t.prefixes[prefix], prefix: prefix, fieldPrefix: fieldPrefix, valueType: valueType}
	if user.entry == nil {
		user.entry = t.addLocked(prefix)
	}
	if i := slices.IndexFunc(user.entry.users, user.conflictsWith); i >= 0 {
		return user.conflictError(user.entry.users[i])
	}
	user.entry.users = append(user.entry.users, user)
	c.prefixUser = user
	runtime.AddCleanup(c, (*prefixUser).unregister, user)
	return nil
}

func (u *prefixUser) conflictsWith(other *prefixUser) bool {
	overlap := strings.HasPrefix(u.fieldPrefix, other.fieldPrefix) || strings.HasPrefix(other.fieldPrefix, u.fieldPrefix)
	return overlap && u.valueType != nil && other.valueType != nil && u.valueType != other.valueType
}

func (u *prefixUser) conflictError(other *prefixUser) error {
	if u.fieldPrefix+other.fieldPrefix != "" {
		return fmt.Errorf("a cache of %v is already open on this client with Prefix %q and FieldPrefix %q, so one of %v with FieldPrefix %q "+
			"would read its values: choose them so that neither FieldPrefix is a prefix of the other",
			other.valueType, u.prefix, other.fieldPrefix, u.valueType, u.fieldPrefix)
	}
	return fmt.Errorf("a cache of %v is already open on this client with Prefix %q, so one of %v would read its values: "+
		"give each type a Prefix of its own", other.valueType, u.prefix, u.valueType)
}

// unregister may be called more than once, and on nil.
func (u *prefixUser) unregister() {
	if u == nil {
		return
	}
	u.table.mu.Lock()
	defer u.table.mu.Unlock()
	i := slices.Index(u.entry.users, u)
	if i < 0 {
		return
	}
	u.entry.users = slices.Delete(u.entry.users, i, i+1)
	if len(u.entry.users) == 0 {
		u.table.removeLocked(u.prefix)
	}
}

func (t *prefixTable) addLocked(prefix string) *prefixEntry {
	added := &prefixEntry{longer: map[string]bool{}, lengths: map[int]int{}}
	for other, e := range t.prefixes {
		if rest, ok := strings.CutPrefix(prefix, other); ok {
			e.addLongerLocked(rest)
		} else if rest, ok := strings.CutPrefix(other, prefix); ok {
			added.addLongerLocked(rest)
		}
	}
	t.prefixes[prefix] = added
	return added
}

func (e *prefixEntry) addLongerLocked(rest string) {
	e.longer[rest] = true
	e.lengths[len(rest)]++
	e.hasLonger.Store(true)
}

func (t *prefixTable) removeLocked(prefix string) {
	delete(t.prefixes, prefix)
	for end := range len(prefix) {
		e, rest := t.prefixes[prefix[:end]], prefix[end:]
		if e == nil {
			continue
		}
		delete(e.longer, rest)
		e.lengths[len(rest)]--
		if e.lengths[len(rest)] == 0 {
			delete(e.lengths, len(rest))
		}
		e.hasLonger.Store(len(e.longer) > 0)
	}
}

// LongerPrefixes returns the prefixes of the client's other users that begin with c's own and are longer.
func (c *Conn) LongerPrefixes() (prefixes []string) {
	u := c.prefixUser
	u.table.mu.RLock()
	defer u.table.mu.RUnlock()
	for rest := range u.entry.longer {
		prefixes = append(prefixes, u.prefix+rest)
	}
	return prefixes
}

// SharesPrefixWithNonCache reports whether sessions, a limiter or Tags have registered exactly c's prefix.
func (c *Conn) SharesPrefixWithNonCache() bool {
	u := c.prefixUser
	u.table.mu.RLock()
	defer u.table.mu.RUnlock()
	return slices.ContainsFunc(u.entry.users, func(other *prefixUser) bool { return other.valueType == nil })
}

// HasLongerPrefixes reports whether [Conn.CheckKey] could fail. It takes no lock, so every call can ask.
func (c *Conn) HasLongerPrefixes() bool { return c.prefixUser.entry.hasLonger.Load() }

// CheckKey returns an error if c's prefix followed by key begins with the longer prefix of another user.
func (c *Conn) CheckKey(key string) error {
	u := c.prefixUser
	u.table.mu.RLock()
	defer u.table.mu.RUnlock()
	for length := range u.entry.lengths {
		if length <= len(key) && u.entry.longer[key[:length]] {
			return fmt.Errorf("the key falls under the longer Prefix %q, which is also open on this client: "+
				"choose the two so that neither is a prefix of the other", u.prefix+key[:length])
		}
	}
	return nil
}
