package scripts

import (
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Hold says what a removal does to the hold on an entry or a tag. A hold is a marker that a Change
// leaves in Redis in place of the entry, so that no load can store there before the commit.
//
// The zero value is for a removal outside a Change, which leaves any hold as it is.
type Hold struct {
	// Name identifies the Change. Several Changes can have their names in one hold.
	Name string
	// TTL is how long the name stays in the hold, in addition to SourceLag. Zero takes the name out.
	TTL time.Duration
	// Linger keeps the entry held for this long without a name, in addition to SourceLag. It is for a
	// Change that has ended while its commit may still be on its way.
	Linger time.Duration
}

// Args returns the arguments of lua/hold.lua that come before the fields.
func (h Hold) Args(layout entry.Layout, sourceLag, keepLapsed time.Duration) []any {
	ttl := entry.Millis(h.TTL)
	if ttl > 0 {
		ttl += entry.Millis(sourceLag)
	}
	return []any{string(layout), h.Name, ttl, entry.Millis(sourceLag + h.Linger), entry.Millis(keepLapsed)}
}

// RemoveKey returns the command that removes one key. Each key needs a command of its own, because
// a DEL of several keys fails on a Cluster and silently skips some of them on a Ring.
//
// Every removal is Repeatable. A second run can only cause a miss, whereas a removal that is lost
// leaves an old value.
func (h Hold) RemoveKey(key string, sourceLag, keepLapsed time.Duration) conn.Cmd {
	if h.Name == "" && sourceLag == 0 {
		return conn.Cmd{Script: Delete, Key: key, Flags: conn.Repeatable}
	}
	return conn.Cmd{Script: Keys.Hold, Key: key, Args: append(h.Args(entry.Keys, sourceLag, keepLapsed), ""), Flags: conn.Repeatable}
}
