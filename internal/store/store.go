// Package store holds the commands and scripts behind Typed and HashField. It
// deals in strings and leaves policy to its callers.
package store

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/entry"
)

// Forever is the life of an entry that does not expire.
const Forever time.Duration = math.MaxInt64

// Layout says where entries live.
type Layout string

// The hash layouts are the values of ARGV[1] in lua/native.lua.
const (
	Keys         Layout = ""
	HashAuto     Layout = "a"
	HashNative   Layout = "n"
	HashFallback Layout = "f"
)

// Config is what stays the same for all the entries of a cache.
type Config struct {
	Layout      Layout
	Prefix      string
	FieldPrefix string
	Schema      string
	Window      time.Duration // how long a value is kept after it turns stale
}

// Store reads and writes one cache's entries.
type Store struct {
	Config
	conn    *conn.Conn
	scripts *scripts
	// support is the last clear answer about field expiry, as in lua/native.lua.
	// It only picks the quickest way to read: writes find out for themselves.
	support atomic.Int64
}

// New returns a Store that sends its commands through c.
func New(c *conn.Conn, config Config) *Store {
	s := &Store{Config: config, conn: c, scripts: fieldScripts}
	if config.Layout == Keys {
		s.scripts = keyScripts
	}
	return s
}

// Ref names an entry, without the prefixes.
type Ref struct{ Key, Field string }

// State is what was found, or what came of a write.
type State uint8

// The states up to Dead are numbered as in lua/state.lua.
const (
	Absent State = iota
	Value
	Stale
	Lease
	NotFound
	Foreign // another schema or a later format
	Done    // the write took place
	Dead    // the hash had to be live and is not
	Corrupt
	Failed
)

// Entry is the result of an operation on a Ref.
type Entry struct {
	State      State
	Held       bool // Stale: a refresh is running, or failed a moment ago
	Redirected bool // as in conn.Reply
	Payload    string
	Token      string        // of the load that holds the lease
	Life       time.Duration // from scripts alone; minus its age if Stale
	Err        error         // Failed, and Corrupt once a caller has said why
}

// Digest identifies e in a later Claim or Write.
func (e *Entry) Digest() string { return entry.Digest(e.Token, e.Payload) }

// ErrNoFieldExpiry means that HashNative met a server without it.
var ErrNoFieldExpiry = errors.New("HashNative needs a server with field expiry (Redis 7.4, Valkey 9 or later): use HashAuto")

func failed(err error) Entry {
	if conn.HasCode(err, "NOFIELDEXPIRY") {
		err = ErrNoFieldExpiry
	}
	return Entry{State: Failed, Err: err}
}

func unexpected(reply any) Entry {
	return failed(fmt.Errorf("unexpected reply of type %T", reply))
}

// millis rounds up, so that no positive life becomes none.
func millis(d time.Duration) int64 {
	if d == Forever {
		return d.Milliseconds()
	}
	return (d + time.Millisecond - 1).Milliseconds()
}

func duration(ms int64) time.Duration {
	if ms >= millis(Forever) {
		return Forever
	}
	return time.Duration(max(ms, -millis(Forever))) * time.Millisecond
}

// encode returns the bytes of a value or a not-found, and the key's TTL.
func (s *Store) encode(kind entry.Kind, payload string, life time.Duration) (raw string, ttl int64) {
	e := entry.Entry{Kind: kind, Schema: s.Schema, Payload: payload}
	if kind == entry.Value && life != Forever {
		e.Window = millis(s.Window)
	}
	return e.Encode(), millis(life) + e.Window
}

// classify says what stored bytes are, as far as that is known without a clock.
func (s *Store) classify(e *entry.Entry) Entry {
	found := Entry{State: Value, Payload: e.Payload, Token: e.Token}
	switch {
	case e.Kind == entry.Lease:
		found.State = Lease
	case e.Kind == entry.Malformed:
		found.State = Corrupt
	case e.Kind == entry.Unknown || e.Schema != s.Schema:
		found.State = Foreign
	case e.Kind == entry.NotFound:
		found.State = NotFound
	}
	return found
}

// call builds a call of one of the scripts that include lua/state.lua.
func (s *Store) call(script *conn.Script, ref Ref, ifLive bool, flags conn.Flag, args ...any) conn.Cmd {
	all := append(make([]any, 0, 4+len(args)), string(s.Layout), s.Schema, ifLive, s.FieldPrefix+ref.Field)
	return conn.Cmd{Script: script, Key: s.Prefix + ref.Key, Args: append(all, args...), Field: s.FieldPrefix + ref.Field, Flags: flags}
}

// returningValue marks a command whose reply can hold the entry's bytes.
func (s *Store) returningValue(cmd conn.Cmd) conn.Cmd {
	cmd.Returns = conn.FieldValue
	if s.Layout == Keys {
		cmd.Returns = conn.KeyValue
	}
	return cmd
}

// report reads the reply of such a script.
func (s *Store) report(reply conn.Reply) Entry {
	if reply.Err != nil {
		return failed(reply.Err)
	}
	if state, ok := reply.Val.(int64); ok {
		return Entry{State: State(state)}
	}
	parts, _ := reply.Val.([]any)
	if len(parts) != 2 && len(parts) != 5 {
		return unexpected(reply.Val)
	}
	s.learn(parts[1])
	found := Entry{State: State(integer(parts[0])), Redirected: reply.Redirected}
	if len(parts) == 5 {
		raw, _ := parts[2].(string)
		e := entry.Parse(raw)
		found.Payload, found.Token = e.Payload, e.Token
		found.Life, found.Held = duration(integer(parts[3])), integer(parts[4]) == 1
		if e.Kind == entry.Malformed {
			found.State = Corrupt
		}
	}
	return found
}

func (s *Store) learn(support any) {
	if answer := integer(support); answer != 0 && answer != s.support.Load() {
		s.support.Store(answer)
	}
}

func integer(v any) int64 {
	n, _ := v.(int64)
	return n
}

// WrongType reports whether err says that the key is of another Redis type.
func WrongType(err error) bool { return conn.HasCode(err, "WRONGTYPE") }
