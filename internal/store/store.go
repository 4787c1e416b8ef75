// Package store sends the commands and scripts behind Typed and HashField. It works with strings,
// and leaves it to its callers to decide what to do with a reply.
//
// No exported method returns or changes an entry without checking its tags. The functions that
// leave that check to their callers have "IgnoringTags" in their names.
package store

import (
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/retry"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/scripts"
	"github.com/typedcache/typedcache/internal/store/tags"
	"github.com/typedcache/typedcache/internal/work"
)

// Config has the settings that are the same for all the entries of a cache.
type Config struct {
	Layout      entry.Layout
	Prefix      string
	FieldPrefix string
	Schema      string
	// StaleWindow is how long a value is kept after its TTL has passed.
	StaleWindow time.Duration
	// Tags is nil for a cache without tags. Only the layout [entry.Keys] can have them.
	Tags        *tags.Group
	LoadTimeout time.Duration
	// SourceLag is how long an entry stays held after it has been removed.
	SourceLag time.Duration
}

// Store reads and writes the entries of one cache.
type Store struct {
	Config
	conn     *conn.Conn
	scripts  *scripts.Family
	tags     *tags.Client           // It is nil for a cache without tags.
	hints    *tags.Hints            // It is nil too.
	removals *retry.Queue[Removal]  // These have failed, and are being retried.
	changing work.Multiset[Removal] // Running Changes of this process have made these.
	// fieldExpiry is the last answer to whether the server expires hash fields. It only chooses
	// the fastest way to read. Each write finds out for itself.
	fieldExpiry atomic.Int64
	// SET with IFEQ does the work of lua/ifequal.lua in a third of the time. That script reports
	// whether the server has the option, but a proxy or the next master may still refuse it.
	hasIfEq, ifEqRefused atomic.Bool
}

// These are the values of Store.fieldExpiry, as lua/native.lua of package entry reports them.
const (
	fieldExpiryUnknown = 0
	fieldExpiryYes     = 1
	fieldExpiryNo      = -1
)

// New returns a Store that sends its commands through c.
func New(c *conn.Conn, config Config) *Store {
	s := &Store{Config: config, conn: c, scripts: scripts.Fields}
	if config.Layout == entry.Keys {
		s.scripts = scripts.Keys
	}
	if config.Tags != nil {
		s.scripts, s.tags, s.hints = scripts.TaggedKeys, config.Tags.NewClient(c, config.SourceLag), tags.NewHints()
	}
	s.removals = retry.NewQueue(s.retryRemovals, Removal.Size)
	return s
}

// StartTokenTier calls [tags.Client.StartLocalTier]. The cache must have tags.
func (s *Store) StartTokenTier(config local.Config) (*local.Tier, error) {
	return s.tags.StartLocalTier(config)
}

// Close tries the queued removals once more, and returns an error if one of them still fails.
func (s *Store) Close() error {
	if s.tags != nil {
		s.tags.Close()
	}
	return s.removals.Close()
}

// encode returns the bytes of a value or a cached ErrNotFound, and the TTL of its key in milliseconds.
func (s *Store) encode(kind entry.Kind, item *Item, ttl time.Duration) (raw string, keyTTL int64) {
	e := entry.Entry{Kind: kind, Schema: s.Schema, Tagged: s.Tags != nil, TagTokens: item.TagTokens, Shape: item.Shape, Payload: item.Payload}
	if kind == entry.Value && ttl != entry.NoExpiry && !item.NeverStale {
		e.StaleWindow = entry.Millis(s.StaleWindow)
	}
	return e.Encode(), entry.Millis(ttl) + e.StaleWindow
}

// keyTTL returns the TTL of the key of a value that is fresh for ttl.
func (s *Store) keyTTL(ttl time.Duration) time.Duration {
	if ttl > entry.NoExpiry-s.StaleWindow {
		return entry.NoExpiry
	}
	return ttl + s.StaleWindow
}

// scriptCmd builds the command for one of the scripts that include lua/state.lua.
func (s *Store) scriptCmd(script *conn.Script, ref Ref, ifKeyExists bool, flags conn.Flag, args ...any) conn.Cmd {
	all := append(make([]any, 0, 4+len(args)), string(s.Layout), s.Schema, ifKeyExists, s.FieldPrefix+ref.Field)
	return conn.Cmd{Script: script, Key: s.Prefix + ref.Key, Args: append(all, args...), Flags: flags}
}

// noteFieldExpiry remembers what a script has found out about field expiry, if anything.
func (s *Store) noteFieldExpiry(answer int64) {
	if answer != fieldExpiryUnknown && answer != s.fieldExpiry.Load() {
		s.fieldExpiry.Store(answer)
	}
}
