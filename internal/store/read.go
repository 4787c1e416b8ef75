package store

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Detail says how much a read must find out. The zero value, Loose, is the least.
type ReadMode uint8

// The details of a read. Those before WithLife can be combined.
const (
	ReadBasic        ReadMode = 0               // a key of another type may pass for Absent
	ReadCheckType    ReadMode = 1 << (iota - 1) // it may not
	ReadForLocalTier                            // Entry.Life is set, for a value that is probably fresh
	ReadWithTTL                                 // both, for one that is probably being refreshed
	ReadHeader                                  // WithLife, without the payload
	ReadPolling                                 // Brief while a refresh runs, and else WithLife
)

// Read returns one entry. hints are tags that it probably has, which saves a round trip.
func (s *Store) Read(ctx context.Context, ref Ref, detail ReadMode, hints ...entry.Tag) ReadReply {
	if s.Tags != nil {
		return s.readTagged(ctx, []Ref{ref}, detail, hints)[0]
	}
	return s.readOneUnchecked(ctx, ref, detail)
}

// ReadMany is Read for each ref.
func (s *Store) ReadMany(ctx context.Context, refs []Ref, detail ReadMode, hints ...entry.Tag) []ReadReply {
	if s.Tags != nil {
		return s.readTagged(ctx, refs, detail, hints)
	}
	return s.readUnchecked(ctx, refs, detail, &riders{})
}

// readOneUnchecked takes one command, unless the entry was written with other settings.
func (s *Store) readOneUnchecked(ctx context.Context, ref Ref, detail ReadMode) ReadReply {
	switch {
	case s.deleting(ref):
		return s.deletingReading(ref)
	case s.Layout != entry.Keys && detail <= ReadCheckType:
		return s.readField(ctx, ref)
	case s.needsScript(detail):
		return s.result(s.conn.Do(ctx, s.readCmd(ref, detail))).ReadReply
	}
	get := s.getCmd(ref, detail)
	if found, ok := s.plain(&get, s.conn.Do(ctx, get)); ok {
		return found
	}
	return s.readOneUnchecked(ctx, ref, ReadWithTTL)
}

func (s *Store) readUnchecked(ctx context.Context, refs []Ref, detail ReadMode, along *riders) []ReadReply {
	if len(refs) == 1 && len(along.cmds) == 0 {
		return []ReadReply{s.readOneUnchecked(ctx, refs[0], detail)}
	}
	readings := make([]ReadReply, len(refs))
	open := make([]int, 0, len(refs))
	for i, ref := range refs {
		if s.deleting(ref) {
			readings[i] = s.deletingReading(ref)
		} else {
			open = append(open, i)
		}
	}
	if !s.needsScript(detail) {
		open = s.getMany(ctx, refs, detail, open, readings, along)
	}
	cmds := make([]conn.Cmd, len(open))
	for j, i := range open {
		cmds[j] = s.readCmd(refs[i], detail)
	}
	for j, reply := range s.send(ctx, cmds, along) {
		readings[open[j]] = s.result(reply).ReadReply
	}
	return readings
}

// getMany fills in the readings at indexes, and returns those of which a GET tells too little.
func (s *Store) getMany(ctx context.Context, refs []Ref, detail ReadMode, indexes []int, readings []ReadReply, along *riders) (open []int) {
	gets := make([]conn.Cmd, len(indexes))
	for j, i := range indexes {
		gets[j] = s.getCmd(refs[i], detail)
	}
	for j, reply := range s.send(ctx, gets, along) {
		found, ok := s.plain(&gets[j], reply)
		readings[indexes[j]] = found
		if !ok {
			open = append(open, indexes[j])
		}
	}
	return open
}

// Live reports whether the hash holds an unexpired value.
func (s *Store) HashExists(ctx context.Context, ref Ref) (bool, error) {
	if s.removals.Has(wholeHash(ref.Key)) {
		return false, nil
	}
	result := s.result(s.conn.Do(ctx, s.call(s.scripts.read, ref, true, conn.Repeatable, "brief")))
	return result.Status == Done, result.Err
}

// Away reports whether the server of ref is known to be away or full. err, which may
// be nil, is what the last command on ref gave.
func (s *Store) Unavailable(ref Ref, err error) bool {
	return s.conn.Unavailable(s.Prefix+ref.Key, err)
}

// RoundTrip is about how far away the server of ref is, or 0 if that is not known.
func (s *Store) RoundTrip(ref Ref) time.Duration { return s.conn.RoundTrip(s.Prefix + ref.Key) }

// needsScript reports whether a GET is known beforehand to tell too little.
func (s *Store) needsScript(detail ReadMode) bool {
	return s.Layout != entry.Keys || detail >= ReadWithTTL
}

func (s *Store) getCmd(ref Ref, detail ReadMode) conn.Cmd {
	flags := conn.Merge | conn.ReadOnly | conn.ReturnsValues
	if detail&ReadCheckType != 0 {
		flags |= conn.ExactMiss
	}
	if detail&ReadForLocalTier != 0 || s.StaleWindow > 0 {
		flags |= conn.WithTTL
	}
	return conn.Cmd{Name: "get", Key: s.Prefix + ref.Key, Flags: flags}
}

func (s *Store) readCmd(ref Ref, detail ReadMode) conn.Cmd {
	switch detail {
	case ReadHeader:
		return s.call(s.scripts.read, ref, false, conn.ReadOnly, "brief")
	case ReadPolling:
		return s.call(s.scripts.read, ref, false, conn.ReadOnly|conn.ReturnsValues, "poll")
	}
	return s.call(s.scripts.read, ref, false, conn.ReadOnly|conn.ReturnsValues, "whole")
}

// plain reads the reply to a GET or an HGET. It reports false for an entry that
// only the server's clock can judge.
func (s *Store) plain(cmd *conn.Cmd, reply conn.Reply) (ReadReply, bool) {
	if reply.Err != nil {
		return failed(reply.Err), true
	}
	switch raw := reply.Val.(type) {
	case nil:
		return ReadReply{}, true
	case string:
		e := entry.Parse(raw)
		found := ReadReply{Contents: s.classify(&e)}
		if cmd.Flags&conn.WithTTL == 0 {
			return found, e.StaleWindow == 0 && e.Deadline == 0
		}
		found.age(reply.TTL, e.StaleWindow)
		return found, reply.TTL != conn.NoKey && e.Refresh == 0 && e.Deadline == 0
	default:
		return unexpected(raw), true
	}
}

// age sets the life of an entry whose key has that TTL, as life does in lua/key.lua.
func (e *Contents) age(ttl, window int64) {
	if ttl < 0 || ttl >= entry.Millis(entry.NoExpiry) {
		e.TTL = entry.NoExpiry
		return
	}
	e.TTL = entry.Duration(ttl - window)
	if e.State == Value && window > 0 && e.TTL <= 0 {
		e.State = Stale
	}
}
