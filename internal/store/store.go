// Package store holds the commands and scripts behind Typed and HashField. It
// deals in strings and leaves policy to its callers.
//
// No exported method returns or acts on an entry whose tags it has not checked. The
// functions that leave that to their callers have "Unchecked" in their names.
package store

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

// Config is what stays the same for all the entries of a cache.
type Config struct {
	Layout      entry.Layout
	Prefix      string
	FieldPrefix string
	Schema      string
	StaleWindow time.Duration // how long a value is kept after it turns stale
	Tags        *Tags         // nil for a cache without; they need the Keys layout
	LoadTimeout time.Duration
	SourceLag   time.Duration // how long an entry stays held after a removal
}

// Store reads and writes one cache's entries.
type Store struct {
	Config
	conn      *conn.Conn
	scripts   *scripts
	tagKeys   tagKeys
	tokenTier *local.Tier               // nil unless the cache has tags and a local tier
	removals  *work.RetryQueue[Removal] // that have failed
	// support is the last clear answer about field expiry, as in lua/native.lua.
	// It only picks the quickest way to read: writes find out for themselves.
	support atomic.Int64
	// With IFEQ, SET does the work of lua/ifholds.lua in a third of the time. That script says
	// whether the server has it, but a proxy or the next master may still refuse it.
	hasIfEq, ifEqRefused atomic.Bool
}

// New returns a Store that sends its commands through c.
func New(c *conn.Conn, config Config) *Store {
	s := &Store{Config: config, conn: c, scripts: fieldScripts}
	if config.Layout == entry.Keys {
		s.scripts = keyScripts
	}
	if config.Tags != nil {
		s.scripts, s.tagKeys = taggedScripts, config.Tags.keysFor(c)
		config.Tags.allowForLag(config.SourceLag)
	}
	s.removals = work.NewRetryQueue(s.retryRemovals, func(r Removal) int { return len(r.Key) + len(r.Field) })
	return s
}

// encode returns the bytes of a value or a not-found, and the key's TTL.
func (s *Store) encode(kind entry.Kind, item *Item, life time.Duration) (raw string, ttl int64) {
	e := entry.Entry{Kind: kind, Schema: s.Schema, Tagged: s.Tags != nil, TagTokens: item.TagTokens, Shape: item.Shape, Payload: item.Payload}
	if kind == entry.Value && life != entry.NoExpiry && !item.NeverStale {
		e.StaleWindow = entry.Millis(s.StaleWindow)
	}
	return e.Encode(), entry.Millis(life) + e.StaleWindow
}

// keyLife is the TTL of the key of a value with that life.
func (s *Store) keyLife(life time.Duration) time.Duration {
	if life > entry.NoExpiry-s.StaleWindow {
		return entry.NoExpiry
	}
	return life + s.StaleWindow
}

// checking tells a script of a cache with tags what has been found out about a stamp.
func (s *Store) checking(cmd conn.Cmd, check TagCheck) conn.Cmd {
	if s.Tags == nil {
		return cmd
	}
	verdict := "+"
	if check.Invalid {
		verdict = "-"
	}
	cmd.Args = slices.Concat([]any{verdict + string(check.TagTokens)}, cmd.Args[1:])
	return cmd
}

// call builds a call of one of the scripts that include lua/state.lua.
func (s *Store) call(script *conn.Script, ref Ref, ifLive bool, flags conn.Flag, args ...any) conn.Cmd {
	all := append(make([]any, 0, 4+len(args)), string(s.Layout), s.Schema, ifLive, s.FieldPrefix+ref.Field)
	return conn.Cmd{Script: script, Key: s.Prefix + ref.Key, Args: append(all, args...), Flags: flags}
}

func (s *Store) learn(support any) {
	if answer := integer(support); answer != 0 && answer != s.support.Load() {
		s.support.Store(answer)
	}
}
