package store

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Ref names an entry, without the prefixes.
type Ref = events.Ref

// Kind is what a read found.
type State uint8

// The kinds up to Held are numbered as in lua/state.lua.
const (
	Absent State = iota
	Value
	Stale
	Lease
	NotFound
	OtherSchema // another schema or a later format
	Held        // by a Change, or for the source's lag
	Malformed   // starts as a frame and is none
	Deleting    // a failed delete of it, or invalidation of one of its tags, is being retried
	OtherShape  // a value of another struct, which counts as a miss; scripts take it for a Value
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
type Contents struct {
	State       State
	Refresh     Refresh
	HeaderOnly  bool // Payload was left out
	Redirected  bool // as in conn.Reply
	Unavailable bool // it is Deleting, or its tags are unreadable, because Redis is away or refuses
	Payload     string
	Token       string // of the load that holds the lease
	TagTokens   entry.TagTokens
	Shape       entry.Shape
	TTL         time.Duration // known to a read with ForKeeping or a later Detail; minus its age if Stale
	Size        int           // of the stored bytes; known to a read WithLife
}

// Leased reports whether a load is running under e.Token.
func (e *Contents) Leased() bool {
	return e.State == Lease || e.State == Stale && e.Refresh == Refreshing
}

// MayBeServed is false for a stale value that was read only to see whether its refresh still runs.
func (e *Contents) MayBeServed() bool {
	return e.State == Value || e.State == NotFound || e.State == Stale && !e.HeaderOnly
}

// Digest identifies e, which must not be Brief, in a later LeaseRequest or Write.
func (e *Contents) Digest() string { return entry.Digest(e.Token, e.TagTokens, e.Payload) }

// Reading is the answer to a read. If the command failed, Entry has at most Stuck.
type ReadReply struct {
	Contents
	Err error
}

// Outcome is what came of a write.
type Status uint8

// They are numbered as in lua/state.lua.
const (
	Refused Status = iota // its condition was not met
	Done
	HashMissing // the hash had to be live and is not
	Unchecked   // nothing was done, for want of a Check of the Stamp that is there
	Outdated    // a tag was invalidated during the load
)

// Result is the answer to a write: what came of it, and what it found. If the
// command failed, only Err is set.
type WriteReply struct {
	Status Status
	ReadReply
	LogPosition *LogPosition // with a lease, in a cache with tags
}

// Check is what has been found out about the tags of an entry. The zero value is for one without.
type TagCheck struct {
	TagTokens entry.TagTokens
	Invalid   bool
}

// ErrNoFieldExpiry means that HashNative met a server without it.
var ErrNoFieldExpiry = errors.New("HashNative needs a server with field expiry (Redis 7.4, Valkey 9 or later): use HashAuto")

// ErrMalformed is the error of a Malformed entry.
var ErrMalformed = fmt.Errorf("%w: it starts with byte 0xC1 but is no frame", errs.ErrCorrupt)

// WrongType reports whether err says that the key is of another Redis type.
func WrongType(err error) bool { return conn.HasCode(err, "WRONGTYPE") }

func failed(err error) ReadReply {
	if conn.HasCode(err, "NOFIELDEXPIRY") {
		err = ErrNoFieldExpiry
	}
	return ReadReply{Err: err}
}

func unexpected(reply any) ReadReply {
	return ReadReply{Err: fmt.Errorf("unexpected reply of type %T", reply)}
}

// classify says what stored bytes are, as far as that is known without a clock.
func (s *Store) classify(e *entry.Entry) Contents {
	// As a part of the stored bytes, the token would keep all of them in memory while a caller waits.
	found := Contents{State: Value, Payload: e.Payload, TagTokens: e.TagTokens, Shape: e.Shape, Token: strings.Clone(e.Token)}
	switch {
	case e.Kind == entry.Lease:
		found.State = Lease
	case e.Kind == entry.Hold:
		found.State = Held
	case e.Kind == entry.Malformed:
		found.State = Malformed
	case e.Kind == entry.Unknown || e.Schema != s.Schema || e.Tagged != (s.Tags != nil):
		found.State = OtherSchema
	case e.Kind == entry.NotFound:
		found.State = NotFound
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
func (s *Store) result(reply conn.Reply) WriteReply {
	if reply.Err != nil {
		return WriteReply{ReadReply: failed(reply.Err)}
	}
	switch alone := reply.Val.(type) {
	case int64:
		if alone == doneNatively {
			s.learn(int64(1))
			return WriteReply{Status: Done}
		}
		return WriteReply{Status: Status(alone)}
	case string: // of lua/quick/getex.lua
		parsed := entry.Parse(alone)
		return WriteReply{Status: Done, ReadReply: ReadReply{Contents: s.classify(&parsed)}}
	}
	report, _ := reply.Val.([]any)
	if len(report) != kindAt+1 && len(report) != briefAt+1 {
		return WriteReply{ReadReply: unexpected(reply.Val)}
	}
	s.learn(report[supportAt])
	var found Contents
	if len(report) > bytesAt {
		raw, _ := report[bytesAt].(string)
		parsed := entry.Parse(raw)
		found = s.classify(&parsed)
		found.Size = len(raw)
		found.TTL = entry.Duration(integer(report[lifeAt]))
		found.Refresh = Refresh(integer(report[refreshAt]))
		found.HeaderOnly = integer(report[briefAt]) == 1
	}
	if found.State != Malformed {
		found.State = State(integer(report[kindAt]))
	}
	found.Redirected = reply.Redirected
	return WriteReply{Status: Status(integer(report[outcomeAt])), ReadReply: ReadReply{Contents: found}}
}

func integer(v any) int64 {
	n, _ := v.(int64)
	return n
}
