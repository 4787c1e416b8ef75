package store

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Detail says how much a read must find out. The zero value, Loose, is the least.
type Detail uint8

// The details of a read. Those before WithLife can be combined.
const (
	Loose      Detail = 0               // a key of another type may pass for Absent
	Exact      Detail = 1 << (iota - 1) // it may not
	ForKeeping                          // Entry.Life is set, for a value that is probably fresh
	WithLife                            // both, for one that is probably being refreshed
	Brief                               // WithLife, without the payload
	Polling                             // Brief while a refresh runs, and else WithLife
)

// Read returns one entry. hints are tags that it probably has, which saves a round trip.
func (s *Store) Read(ctx context.Context, ref Ref, detail Detail, hints ...entry.Tag) Reading {
	if s.Tags != nil {
		return s.readTagged(ctx, []Ref{ref}, detail, hints)[0]
	}
	return s.readOneUnchecked(ctx, ref, detail)
}

// ReadMany is Read for each ref.
func (s *Store) ReadMany(ctx context.Context, refs []Ref, detail Detail, hints ...entry.Tag) []Reading {
	if s.Tags != nil {
		return s.readTagged(ctx, refs, detail, hints)
	}
	return s.readUnchecked(ctx, refs, detail, &riders{})
}

// readOneUnchecked takes one command, unless the entry was written with other settings.
func (s *Store) readOneUnchecked(ctx context.Context, ref Ref, detail Detail) Reading {
	switch {
	case s.deleting(ref):
		return s.deletingReading(ref)
	case s.Layout != entry.Keys && detail <= Exact:
		return s.readField(ctx, ref)
	case s.needsScript(detail):
		return s.result(s.conn.Do(ctx, s.readCmd(ref, detail))).Reading
	}
	get := s.getCmd(ref, detail)
	if found, ok := s.plain(&get, s.conn.Do(ctx, get)); ok {
		return found
	}
	return s.readOneUnchecked(ctx, ref, WithLife)
}

func (s *Store) readUnchecked(ctx context.Context, refs []Ref, detail Detail, along *riders) []Reading {
	if len(refs) == 1 && len(along.cmds) == 0 {
		return []Reading{s.readOneUnchecked(ctx, refs[0], detail)}
	}
	readings := make([]Reading, len(refs))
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
		readings[open[j]] = s.result(reply).Reading
	}
	return readings
}

// getMany fills in the readings at indexes, and returns those of which a GET tells too little.
func (s *Store) getMany(ctx context.Context, refs []Ref, detail Detail, indexes []int, readings []Reading, along *riders) (open []int) {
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
func (s *Store) Live(ctx context.Context, ref Ref) (bool, error) {
	if s.removals.Has(wholeHash(ref.Key)) {
		return false, nil
	}
	result := s.result(s.conn.Do(ctx, s.call(s.scripts.read, ref, true, conn.Repeatable, "brief")))
	return result.Outcome == Done, result.Err
}

// Away reports whether the server of ref is known to be away or full. err, which may
// be nil, is what the last command on ref gave.
func (s *Store) Away(ref Ref, err error) bool { return s.conn.Away(s.Prefix+ref.Key, err) }

// RoundTrip is about how far away the server of ref is, or 0 if that is not known.
func (s *Store) RoundTrip(ref Ref) time.Duration { return s.conn.RoundTrip(s.Prefix + ref.Key) }

// needsScript reports whether a GET is known beforehand to tell too little.
func (s *Store) needsScript(detail Detail) bool {
	return s.Layout != entry.Keys || detail >= WithLife
}

func (s *Store) getCmd(ref Ref, detail Detail) conn.Cmd {
	flags := conn.Merge | conn.ReadOnly | conn.Fetches
	if detail&Exact != 0 {
		flags |= conn.ExactMiss
	}
	if detail&ForKeeping != 0 || s.Window > 0 {
		flags |= conn.WithTTL
	}
	return conn.Cmd{Name: "get", Key: s.Prefix + ref.Key, Flags: flags}
}

func (s *Store) readCmd(ref Ref, detail Detail) conn.Cmd {
	switch detail {
	case Brief:
		return s.call(s.scripts.read, ref, false, conn.ReadOnly, "brief")
	case Polling:
		return s.call(s.scripts.read, ref, false, conn.ReadOnly|conn.Fetches, "poll")
	}
	return s.call(s.scripts.read, ref, false, conn.ReadOnly|conn.Fetches, "whole")
}

// plain reads the reply to a GET or an HGET. It reports false for an entry that
// only the server's clock can judge.
func (s *Store) plain(cmd *conn.Cmd, reply conn.Reply) (Reading, bool) {
	if reply.Err != nil {
		return failed(reply.Err), true
	}
	switch raw := reply.Val.(type) {
	case nil:
		return Reading{}, true
	case string:
		e := entry.Parse(raw)
		found := Reading{Entry: s.classify(&e)}
		if cmd.Flags&conn.WithTTL == 0 {
			return found, e.Window == 0 && e.Deadline == 0
		}
		found.age(reply.TTL, e.Window)
		return found, reply.TTL != conn.NoKey && e.Refresh == 0 && e.Deadline == 0
	default:
		return unexpected(raw), true
	}
}

// age sets the life of an entry whose key has that TTL, as life does in lua/key.lua.
func (e *Entry) age(ttl, window int64) {
	if ttl < 0 || ttl >= entry.Millis(entry.Forever) {
		e.Life = entry.Forever
		return
	}
	e.Life = entry.Duration(ttl - window)
	if e.Kind == Value && window > 0 && e.Life <= 0 {
		e.Kind = Stale
	}
}
