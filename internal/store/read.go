package store

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// ReadMode says how much a read must find out about an entry.
type ReadMode uint8

// The modes before ReadWithTTL can be combined, and use plain commands where they can. The others
// always run a script.
const (
	// ReadBasic reads the stored bytes. A key of another Redis type may be reported as Absent.
	ReadBasic ReadMode = 0
	// ReadCheckType returns an error for a key of another Redis type.
	ReadCheckType ReadMode = 1 << (iota - 1)
	// ReadForLocalTier also sets Contents.TTL.
	ReadForLocalTier
	// ReadWithTTL does both. It suits a value that is probably being refreshed.
	ReadWithTTL
	// ReadHeader is ReadWithTTL without the payload.
	ReadHeader
	// ReadPolling is ReadHeader while a refresh is running, and ReadWithTTL otherwise.
	ReadPolling
)

// Read reads one entry. hints are tags that it probably has. Their tokens are read in the same round
// trip, as are those of the tags that the key had when this Store last saw it.
func (s *Store) Read(ctx context.Context, ref Ref, mode ReadMode, hints ...entry.Tag) ReadReply {
	if s.Tags != nil {
		return s.readTagged(ctx, []Ref{ref}, mode, hints)[0]
	}
	return s.readOneIgnoringTags(ctx, ref, mode)
}

// ReadMany is [Store.Read] for each of refs.
func (s *Store) ReadMany(ctx context.Context, refs []Ref, mode ReadMode, hints ...entry.Tag) []ReadReply {
	if s.Tags != nil {
		return s.readTagged(ctx, refs, mode, hints)
	}
	return s.readIgnoringTags(ctx, refs, mode, &extraCmds{})
}

// readOneIgnoringTags needs one round trip, unless the entry was written with other options.
func (s *Store) readOneIgnoringTags(ctx context.Context, ref Ref, mode ReadMode) ReadReply {
	switch {
	case s.removalQueued(ref):
		return s.deletingReply(ref)
	case s.Layout != entry.Keys && mode <= ReadCheckType:
		return s.readField(ctx, ref)
	case s.needsScript(mode):
		return s.parseReply(s.conn.Do(ctx, s.readCmd(ref, mode))).ReadReply
	}
	get := s.getCmd(ref, mode)
	if found, complete := s.parseGet(&get, s.conn.Do(ctx, get)); complete {
		return found
	}
	return s.readOneIgnoringTags(ctx, ref, ReadWithTTL)
}

func (s *Store) readIgnoringTags(ctx context.Context, refs []Ref, mode ReadMode, extra *extraCmds) []ReadReply {
	if len(refs) == 1 && len(extra.cmds) == 0 {
		return []ReadReply{s.readOneIgnoringTags(ctx, refs[0], mode)}
	}
	replies := make([]ReadReply, len(refs))
	unread := make([]int, 0, len(refs))
	for i, ref := range refs {
		if s.removalQueued(ref) {
			replies[i] = s.deletingReply(ref)
		} else {
			unread = append(unread, i)
		}
	}
	if !s.needsScript(mode) {
		unread = s.getMany(ctx, refs, mode, unread, replies, extra)
	}
	cmds := make([]conn.Cmd, len(unread))
	for j, i := range unread {
		cmds[j] = s.readCmd(refs[i], mode)
	}
	for j, reply := range s.send(ctx, cmds, extra) {
		replies[unread[j]] = s.parseReply(reply).ReadReply
	}
	return replies
}

// getMany fills in the replies at indexes, and returns the indexes for which a GET was not enough.
func (s *Store) getMany(ctx context.Context, refs []Ref, mode ReadMode, indexes []int, replies []ReadReply, extra *extraCmds) (incomplete []int) {
	gets := make([]conn.Cmd, len(indexes))
	for j, i := range indexes {
		gets[j] = s.getCmd(refs[i], mode)
	}
	for j, reply := range s.send(ctx, gets, extra) {
		found, complete := s.parseGet(&gets[j], reply)
		replies[indexes[j]] = found
		if !complete {
			incomplete = append(incomplete, indexes[j])
		}
	}
	return incomplete
}

// Unavailable reports whether the server of ref is known to be unavailable or full. err is the
// error of the last command on ref, and may be nil.
func (s *Store) Unavailable(ref Ref, err error) bool {
	return s.conn.Unavailable(s.Prefix+ref.Key, err)
}

// RoundTrip returns roughly how long a round trip to the server of ref takes, or 0 if that is not known.
func (s *Store) RoundTrip(ref Ref) time.Duration { return s.conn.RoundTrip(s.Prefix + ref.Key) }

// needsScript reports whether a GET cannot be enough for mode.
func (s *Store) needsScript(mode ReadMode) bool { return s.Layout != entry.Keys || mode >= ReadWithTTL }

func (s *Store) getCmd(ref Ref, mode ReadMode) conn.Cmd {
	flags := conn.Merge | conn.ReadOnly | conn.ReturnsValues
	if mode&ReadCheckType != 0 {
		flags |= conn.ExactMiss
	}
	if mode&ReadForLocalTier != 0 || s.StaleWindow > 0 {
		flags |= conn.WithTTL
	}
	return conn.Cmd{Name: "get", Key: s.Prefix + ref.Key, Flags: flags}
}

func (s *Store) readCmd(ref Ref, mode ReadMode) conn.Cmd {
	switch mode {
	case ReadHeader:
		return s.scriptCmd(s.scripts.Read, ref, false, conn.ReadOnly, "header")
	case ReadPolling:
		return s.scriptCmd(s.scripts.Read, ref, false, conn.ReadOnly|conn.ReturnsValues, "poll")
	}
	return s.scriptCmd(s.scripts.Read, ref, false, conn.ReadOnly|conn.ReturnsValues, "whole")
}

// parseGet reads the reply to a GET or an HGET. complete is false if the entry's state depends on
// the server's clock, so that a script must read it again.
func (s *Store) parseGet(cmd *conn.Cmd, reply conn.Reply) (_ ReadReply, complete bool) {
	if reply.Err != nil {
		return failedRead(reply.Err), true
	}
	switch raw := reply.Val.(type) {
	case nil:
		return ReadReply{}, true
	case string:
		e := entry.Parse(raw)
		found := ReadReply{Contents: s.classify(&e)}
		found.Redirected = reply.Redirected
		if cmd.Flags&conn.WithTTL == 0 {
			return found, e.StaleWindow == 0 && e.Deadline == 0
		}
		found.setTTL(reply.TTL, e.StaleWindow)
		return found, reply.TTL != conn.NoKey && e.Refresh == 0 && e.Deadline == 0
	default:
		return failedRead(unexpected(raw)), true
	}
}
