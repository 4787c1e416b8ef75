package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

// ReadReply is the answer to a read. If Err is set, so is at most Contents.Unavailable.
type ReadReply struct {
	Contents
	Err error
}

// Status says whether a write took place.
type Status uint8

// The statuses up to Unchecked have the same numbers in lua/state.lua.
const (
	Refused     Status = iota // The write's condition was not met.
	Done                      // The write took place.
	HashMissing               // IfKeyExists was set, and the hash has no unexpired value.
	Unchecked                 // The script did nothing, because it needs a [TagCheck] of the entry.
	Outdated                  // One of the result's tags was invalidated while it was loaded.
)

// WriteReply is the answer to a write. It says whether the write took place, and what it found.
// If the command failed, only Err is set.
type WriteReply struct {
	Status Status
	ReadReply
	// LoadStart comes with a lease in a cache with tags. Pass it back in the [LeaseUpdate].
	LoadStart *tags.LoadStart
}

// ErrNoFieldExpiry means that HashNative was chosen, but the server cannot expire hash fields.
var ErrNoFieldExpiry = errors.New("HashNative needs a server with field expiry (Redis 7.4, Valkey 9 or later): use HashAuto")

// WrongType reports whether err says that the key has another Redis type.
func WrongType(err error) bool { return conn.HasCode(err, "WRONGTYPE") }

// translate replaces an error that one of our scripts raised with the matching Go error.
func translate(err error) error {
	if conn.HasCode(err, "NOFIELDEXPIRY") {
		return ErrNoFieldExpiry
	}
	return err
}

func failedRead(err error) ReadReply { return ReadReply{Err: translate(err)} }

func failedWrite(err error) WriteReply { return WriteReply{ReadReply: failedRead(err)} }

func allFailed(err error, n int) []WriteReply {
	return slices.Repeat([]WriteReply{failedWrite(err)}, n)
}

func unexpected(reply any) error { return fmt.Errorf("unexpected reply of type %T", reply) }

// These are the positions in the array that the function report of lua/state.lua returns.
const (
	statusAt = iota
	fieldExpiryAt
	stateAt
	bytesAt
	ttlAt
	refreshAt
	headerOnlyAt
)

// doneNatively is how lua/quick/set.lua says Done on a server that expires fields.
const doneNatively = -1

// parseReply reads the reply of a script that includes lua/state.lua.
func (s *Store) parseReply(reply conn.Reply) WriteReply {
	if reply.Err != nil {
		return failedWrite(reply.Err)
	}
	switch val := reply.Val.(type) {
	case int64:
		if val == doneNatively {
			s.noteFieldExpiry(fieldExpiryYes)
			return WriteReply{Status: Done}
		}
		return WriteReply{Status: Status(val)}
	case string: // lua/quick/getex.lua returns the stored bytes alone.
		parsed := entry.Parse(val)
		return WriteReply{Status: Done, ReadReply: ReadReply{Contents: s.classify(&parsed)}}
	}
	report, _ := reply.Val.([]any)
	if len(report) != stateAt+1 && len(report) != headerOnlyAt+1 {
		return failedWrite(unexpected(reply.Val))
	}
	s.noteFieldExpiry(integer(report[fieldExpiryAt]))
	var found Contents
	if len(report) > bytesAt {
		raw, _ := report[bytesAt].(string)
		parsed := entry.Parse(raw)
		found = s.classify(&parsed)
		found.Size = len(raw)
		found.TTL = entry.Duration(integer(report[ttlAt]))
		found.Refresh = Refresh(integer(report[refreshAt]))
		found.HeaderOnly = integer(report[headerOnlyAt]) == 1
	}
	if found.State != Malformed {
		found.State = State(integer(report[stateAt]))
	}
	found.Redirected = reply.Redirected
	return WriteReply{Status: Status(integer(report[statusAt])), ReadReply: ReadReply{Contents: found}}
}

func integer(v any) int64 {
	n, _ := v.(int64)
	return n
}

func errorsOf(replies []conn.Reply) []error {
	failures := make([]error, len(replies))
	for i, reply := range replies {
		failures[i] = reply.Err
	}
	return failures
}
