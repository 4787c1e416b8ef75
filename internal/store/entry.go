package store

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Ref names an entry, without the prefixes.
type Ref struct{ Key, Field string }

// Kind is what a read found.
type Kind uint8

// The kinds up to Held are numbered as in lua/state.lua.
const (
	Absent Kind = iota
	Value
	Stale
	Lease
	NotFound
	Foreign     // another schema or a later format
	Held        // by a Change, or for the source's lag
	Malformed   // starts as a frame and is none
	Deleting    // a failed delete of it, or invalidation of one of its tags, is being retried
	Reshaped    // a value of another struct, which counts as a miss; scripts take it for a Value
	Invalidated // one of its tags is
)

// Refresh is how the refreshing of a stale value stands.
type Refresh uint8

// They are numbered as in lua/state.lua.
const (
	NoRefresh  Refresh = iota
	Refreshing         // under the lease of Entry.Token
	Paused             // the last one failed a moment ago
)

// Entry is what a key or a field holds.
type Entry struct {
	Kind       Kind
	Refresh    Refresh
	Brief      bool // Payload was left out
	Redirected bool // as in conn.Reply
	Stuck      bool // it is Deleting, or its tags are unreadable, because Redis is away or refuses
	Payload    string
	Token      string // of the load that holds the lease
	Stamp      entry.Stamp
	Shape      entry.Shape
	Life       time.Duration // known to a read with ForKeeping or a later Detail; minus its age if Stale
	Size       int           // of the stored bytes; known to a read WithLife
}

// Leased reports whether a load is running under e.Token.
func (e *Entry) Leased() bool { return e.Kind == Lease || e.Kind == Stale && e.Refresh == Refreshing }

// MayBeServed is false for a stale value that was read only to see whether its refresh still runs.
func (e *Entry) MayBeServed() bool {
	return e.Kind == Value || e.Kind == NotFound || e.Kind == Stale && !e.Brief
}

// Digest identifies e, which must not be Brief, in a later LeaseRequest or Write.
func (e *Entry) Digest() string { return entry.Digest(e.Token, e.Stamp, e.Payload) }

// Reading is the answer to a read. If the command failed, Entry has at most Stuck.
type Reading struct {
	Entry
	Err error
}

// Outcome is what came of a write.
type Outcome uint8

// They are numbered as in lua/state.lua.
const (
	Refused Outcome = iota // its condition was not met
	Done
	Dead      // the hash had to be live and is not
	Unchecked // nothing was done, for want of a Check of the Stamp that is there
	Outdated  // a tag was invalidated during the load
)

// Result is the answer to a write: what came of it, and what it found. If the
// command failed, only Err is set.
type Result struct {
	Outcome Outcome
	Reading
	Mark *Mark // with a lease, in a cache with tags
}

// Check is what has been found out about the tags of an entry. The zero value is for one without.
type Check struct {
	Stamp   entry.Stamp
	Invalid bool
}

// ErrNoFieldExpiry means that HashNative met a server without it.
var ErrNoFieldExpiry = errors.New("HashNative needs a server with field expiry (Redis 7.4, Valkey 9 or later): use HashAuto")

// ErrMalformed is the error of a Malformed entry.
var ErrMalformed = fmt.Errorf("%w: it starts with byte 0xC1 but is no frame", errs.ErrCorrupt)

// WrongType reports whether err says that the key is of another Redis type.
func WrongType(err error) bool { return conn.HasCode(err, "WRONGTYPE") }

func failed(err error) Reading {
	if conn.HasCode(err, "NOFIELDEXPIRY") {
		err = ErrNoFieldExpiry
	}
	return Reading{Err: err}
}

func unexpected(reply any) Reading {
	return Reading{Err: fmt.Errorf("unexpected reply of type %T", reply)}
}

// classify says what stored bytes are, as far as that is known without a clock.
func (s *Store) classify(e *entry.Entry) Entry {
	// As a part of the stored bytes, the token would keep all of them in memory while a caller waits.
	found := Entry{Kind: Value, Payload: e.Payload, Stamp: e.Stamp, Shape: e.Shape, Token: strings.Clone(e.Token)}
	switch {
	case e.Kind == entry.Lease:
		found.Kind = Lease
	case e.Kind == entry.Hold:
		found.Kind = Held
	case e.Kind == entry.Malformed:
		found.Kind = Malformed
	case e.Kind == entry.Unknown || e.Schema != s.Schema || e.Tagged != (s.Tags != nil):
		found.Kind = Foreign
	case e.Kind == entry.NotFound:
		found.Kind = NotFound
	}
	return found
}

// The elements of a report of lua/state.lua.
const (
	outcomeAt = iota
	supportAt
	kindAt
	bytesAt
	lifeAt
	refreshAt
	briefAt
)

// doneNatively is Done from lua/quick/set.lua, on a server that expires fields.
const doneNatively = -1

// result reads the reply of a script that includes lua/state.lua.
func (s *Store) result(reply conn.Reply) Result {
	if reply.Err != nil {
		return Result{Reading: failed(reply.Err)}
	}
	switch alone := reply.Val.(type) {
	case int64:
		if alone == doneNatively {
			s.learn(int64(1))
			return Result{Outcome: Done}
		}
		return Result{Outcome: Outcome(alone)}
	case string: // of lua/quick/getex.lua
		parsed := entry.Parse(alone)
		return Result{Outcome: Done, Reading: Reading{Entry: s.classify(&parsed)}}
	}
	report, _ := reply.Val.([]any)
	if len(report) != kindAt+1 && len(report) != briefAt+1 {
		return Result{Reading: unexpected(reply.Val)}
	}
	s.learn(report[supportAt])
	var found Entry
	if len(report) > bytesAt {
		raw, _ := report[bytesAt].(string)
		parsed := entry.Parse(raw)
		found = s.classify(&parsed)
		found.Size = len(raw)
		found.Life = entry.Duration(integer(report[lifeAt]))
		found.Refresh = Refresh(integer(report[refreshAt]))
		found.Brief = integer(report[briefAt]) == 1
	}
	if found.Kind != Malformed {
		found.Kind = Kind(integer(report[kindAt]))
	}
	found.Redirected = reply.Redirected
	return Result{Outcome: Outcome(integer(report[outcomeAt])), Reading: Reading{Entry: found}}
}

func integer(v any) int64 {
	n, _ := v.(int64)
	return n
}
