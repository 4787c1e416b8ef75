package store

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/scripts"
)

// Condition says what a key or field must contain for a write to take place.
type Condition uint8

// These are the conditions of a write. Only Always replaces a hold. With the others the reply is
// Refused and Held.
const (
	Always Condition = iota
	IfAbsent
	IfPresent
	IfDigest // It must contain the value whose digest is WriteOptions.Digest.
)

var conditionNames = [...]any{Always: "always", IfAbsent: "absent", IfPresent: "present", IfDigest: "digest"}

// WriteOptions say how to store values. The zero value replaces whatever is there.
type WriteOptions struct {
	If          Condition
	Digest      string
	IfKeyExists bool
	KeepTTL     bool // If there is a value already, the new one gets its remaining TTL.
}

// Item is a value to store.
type Item struct {
	Ref
	Payload    string
	Shape      entry.Shape
	TTL        time.Duration
	NeverStale bool // The key expires at the end of TTL, whatever the cache's StaleWindow is.

	// TagTokens are the tags whose tokens are known. [Store.Put] and [Store.UpdateLeases] add Tags to them.
	TagTokens entry.TagTokens
	Tags      []entry.Tag
	// TagCheck describes the entry that a conditional write expects to find.
	TagCheck TagCheck
	// KeptTTL is the TTL that the item is expected to keep with KeepTTL and IfDigest.
	KeptTTL time.Duration
}

// Put stores items, and may change them. Keys are written independently, with a reply for each.
// Fields must belong to one hash and have one TTL. They are written together or not at all, with
// a single reply.
func (s *Store) Put(ctx context.Context, opts WriteOptions, items ...Item) []WriteReply {
	if s.Tags != nil {
		return s.putTagged(ctx, opts, items)
	}
	return s.putIgnoringTags(ctx, opts, items)
}

func (s *Store) putIgnoringTags(ctx context.Context, opts WriteOptions, items []Item) []WriteReply {
	switch err := s.flushRemovals(ctx, items...); {
	case err != nil:
		return allFailed(err, len(items))
	case s.Layout != entry.Keys:
		return []WriteReply{s.parseReply(s.conn.Do(ctx, s.writeCmd(opts, items)))}
	case opts == WriteOptions{}:
		return s.set(ctx, items)
	}
	replies := make([]WriteReply, len(items))
	cmds := make([]conn.Cmd, len(items))
	for i := range items {
		cmds[i] = s.writeCmd(opts, items[i:i+1])
	}
	for i, reply := range s.conn.DoMany(ctx, cmds) {
		replies[i] = s.parseReply(reply)
	}
	return replies
}

// set writes items with plain SET commands.
func (s *Store) set(ctx context.Context, items []Item) []WriteReply {
	cmds := make([]conn.Cmd, len(items))
	for i := range items {
		args := s.appendSetArgs(make([]any, 0, 3), &items[i])
		cmds[i] = conn.Cmd{Name: "set", Key: s.Prefix + items[i].Key, Args: args}
	}
	replies := make([]WriteReply, len(items))
	for i, reply := range s.conn.DoMany(ctx, cmds) {
		replies[i].Err = reply.Err
		if reply.Err == nil {
			replies[i].Status = Done
		}
	}
	return replies
}

// appendSetArgs appends the arguments that follow the key in a SET.
func (s *Store) appendSetArgs(args []any, item *Item) []any {
	raw, keyTTL := s.encode(entry.Value, item, item.TTL)
	if item.TTL == entry.NoExpiry {
		return append(args, raw)
	}
	return append(args, raw, "px", keyTTL)
}

func (s *Store) writeCmd(opts WriteOptions, items []Item) conn.Cmd {
	ttl := items[0].TTL
	cmd := s.scriptCmd(s.scripts.Write, items[0].Ref, opts.IfKeyExists, 0, conditionNames[opts.If], opts.Digest, entry.Millis(ttl), opts.KeepTTL)
	cmd = s.withTagCheck(cmd, items[0].TagCheck)
	if s.Layout != entry.Keys && len(items) == 1 && opts.If == Always && !opts.KeepTTL && ttl != entry.NoExpiry {
		cmd.Script = scripts.QuickSet
	}
	if opts.KeepTTL && ttl == entry.NoExpiry && s.StaleWindow > 0 {
		// The kept TTL may be finite, so the header needs a stale window. The script drops it if not.
		ttl = time.Millisecond
	}
	for i := range items {
		if i > 0 {
			cmd.Args = append(cmd.Args, s.FieldPrefix+items[i].Field)
		}
		raw, _ := s.encode(entry.Value, &items[i], ttl)
		cmd.Args = append(cmd.Args, raw)
	}
	return cmd
}

// ReadForUpdate reads an entry, and removes any lease on it. It reports a value as Invalidated
// also if an invalidation of one of its tags is only queued, and as Held if one of its tags is held.
func (s *Store) ReadForUpdate(ctx context.Context, ref Ref, ifKeyExists bool) WriteReply {
	if err := s.flushRemovals(ctx, Item{Ref: ref}); err != nil {
		return failedWrite(err)
	}
	reply := s.runIgnoringTags(ctx, ref, s.scriptCmd(s.scripts.Read, ref, ifKeyExists, conn.Repeatable|conn.ReturnsValues, "revoke"))
	if s.Tags == nil || reply.State != Value {
		return reply
	}
	checks, failures := s.checkTags(ctx, []ReadReply{reply.ReadReply}, 0)
	if failures[0] != nil {
		return failedWrite(failures[0])
	}
	if refusal, refused := s.refuseIfTagHeld(ctx, checks[0]); refused {
		return refusal
	}
	if checks[0].Invalid {
		reply.State = Invalidated
	}
	return reply
}

// GetDel returns a value and deletes it.
func (s *Store) GetDel(ctx context.Context, ref Ref) WriteReply {
	return s.run(ctx, ref, 0, s.scriptCmd(s.scripts.GetDel, ref, false, conn.ReturnsValues))
}

// Expire gives a value a new TTL. If there is no value, it removes any lease.
func (s *Store) Expire(ctx context.Context, ref Ref, ttl time.Duration) WriteReply {
	return s.run(ctx, ref, ttl, s.expireCmd(ref, ttl, "expire", 0))
}

// Persist removes the TTL of a value.
func (s *Store) Persist(ctx context.Context, ref Ref) WriteReply {
	return s.run(ctx, ref, entry.NoExpiry, s.expireCmd(ref, entry.NoExpiry, "persist", 0))
}

// GetEx returns a value and gives it a new TTL.
func (s *Store) GetEx(ctx context.Context, ref Ref, ttl time.Duration) WriteReply {
	cmd := s.expireCmd(ref, ttl, "read", conn.ReturnsValues)
	if s.Layout != entry.Keys && ttl != entry.NoExpiry {
		cmd.Script, cmd.Args[0] = scripts.QuickGetEx, string(s.readLayout())
	}
	return s.run(ctx, ref, ttl, cmd)
}

func (s *Store) expireCmd(ref Ref, ttl time.Duration, mode string, flags conn.Flag) conn.Cmd {
	return s.scriptCmd(s.scripts.Expire, ref, false, flags, entry.Millis(ttl), entry.Millis(s.StaleWindow), mode)
}

// run runs a script that acts on the existing entry, after checking that entry's tags. newTTL is
// the TTL that the script gives the entry, or 0.
func (s *Store) run(ctx context.Context, ref Ref, newTTL time.Duration, cmd conn.Cmd) WriteReply {
	if s.Tags == nil {
		return s.runIgnoringTags(ctx, ref, cmd)
	}
	return s.runUntilChecked(ctx, make([]TagCheck, 1), newTTL, func(_ []int, checks []TagCheck) []WriteReply {
		return []WriteReply{s.runIgnoringTags(ctx, ref, s.withTagCheck(cmd, checks[0]))}
	})[0]
}

func (s *Store) runIgnoringTags(ctx context.Context, ref Ref, cmd conn.Cmd) WriteReply {
	if s.removalQueued(ref) {
		return WriteReply{ReadReply: s.deletingReply(ref)}
	}
	return s.parseReply(s.conn.Do(ctx, cmd))
}
