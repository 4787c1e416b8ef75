package store

import (
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Condition is what must be there for a write to take place.
type Condition uint8

// The conditions of a Write.
const (
	Always Condition = iota
	IfAbsent
	IfPresent
	IfDigest
)

var conditionNames = [...]any{Always: "always", IfAbsent: "absent", IfPresent: "present", IfDigest: "digest"}

// Write says how to store values. The zero value replaces whatever is there.
type WriteOptions struct {
	If          Condition
	Digest      string // for IfDigest, that of the value to replace
	IfKeyExists bool
	KeepTTL     bool // of a value that is there
}

// Item is a value to store.
type Item struct {
	Ref
	Payload    string
	TTL        time.Duration
	Shape      entry.Shape
	TagTokens  entry.TagTokens
	TagCheck   TagCheck // of the entry that a conditional write will meet
	NeverStale bool     // it is gone at the end of its Life, whatever the Window

	// Put and Settle add Tags to the Stamp. Their keys must outlive a KeptLife too.
	Tags    []entry.Tag
	KeptTTL time.Duration
}

// Put stores items. Keys are written one by one, each with a Result. Fields must be of
// one hash and one life, and are written together or not at all, with one Result.
// Put may change the items.
func (s *Store) Put(ctx context.Context, w WriteOptions, items ...Item) []WriteReply {
	if s.Tags != nil {
		return s.putTagged(ctx, w, items)
	}
	return s.putUnchecked(ctx, w, items)
}

func (s *Store) putUnchecked(ctx context.Context, w WriteOptions, items []Item) []WriteReply {
	switch err := s.flushRemovals(ctx, items...); {
	case err != nil:
		return allFailed(err, len(items))
	case s.Layout != entry.Keys:
		return []WriteReply{s.result(s.conn.Do(ctx, s.writeCmd(w, items)))}
	case w == WriteOptions{}:
		return s.set(ctx, items)
	}
	results := make([]WriteReply, len(items))
	cmds := make([]conn.Cmd, len(items))
	for i := range items {
		cmds[i] = s.writeCmd(w, items[i:i+1])
	}
	for i, reply := range s.conn.DoMany(ctx, cmds) {
		results[i] = s.result(reply)
	}
	return results
}

func allFailed(err error, n int) []WriteReply {
	return slices.Repeat([]WriteReply{{ReadReply: ReadReply{Err: err}}}, n)
}

func (s *Store) set(ctx context.Context, items []Item) []WriteReply {
	cmds := make([]conn.Cmd, len(items))
	for i := range items {
		args := s.appendSetArgs(make([]any, 0, 3), &items[i])
		cmds[i] = conn.Cmd{Name: "set", Key: s.Prefix + items[i].Key, Args: args, Flags: conn.IgnoreBreaker}
	}
	results := make([]WriteReply, len(items))
	for i, reply := range s.conn.DoMany(ctx, cmds) {
		results[i].Err = reply.Err
		if reply.Err == nil {
			results[i].Status = Done
		}
	}
	return results
}

// appendSetArgs appends what follows the key in a SET.
func (s *Store) appendSetArgs(args []any, item *Item) []any {
	raw, ttl := s.encode(entry.Value, item, item.TTL)
	if item.TTL == entry.NoExpiry {
		return append(args, raw)
	}
	return append(args, raw, "px", ttl)
}

func (s *Store) writeCmd(w WriteOptions, items []Item) conn.Cmd {
	life := items[0].TTL
	cmd := s.call(s.scripts.write, items[0].Ref, w.IfKeyExists, conn.IgnoreBreaker, conditionNames[w.If], w.Digest, entry.Millis(life), w.KeepTTL)
	cmd = s.checking(cmd, items[0].TagCheck)
	if s.Layout != entry.Keys && len(items) == 1 && w.If == Always && !w.KeepTTL && life != entry.NoExpiry {
		cmd.Script = quickSetScript
	}
	if w.KeepTTL && life == entry.NoExpiry && s.StaleWindow > 0 {
		life = time.Millisecond // the kept life may call for a window; the script drops it if not
	}
	for i := range items {
		if i > 0 {
			cmd.Args = append(cmd.Args, s.FieldPrefix+items[i].Field)
		}
		raw, _ := s.encode(entry.Value, &items[i], life)
		cmd.Args = append(cmd.Args, raw)
	}
	return cmd
}

// ReadForUpdate returns an entry, and revokes a lease on it. A value with a tag that is
// invalidated, or queued to be, is Invalidated.
func (s *Store) ReadForUpdate(ctx context.Context, ref Ref, ifLive bool) WriteReply {
	if err := s.flushRemovals(ctx, Item{Ref: ref}); err != nil {
		return WriteReply{ReadReply: failed(err)}
	}
	result := s.run(ctx, ref, s.call(s.scripts.read, ref, ifLive, removal|conn.ReturnsValues, "revoke"))
	if s.Tags == nil || result.State != Value {
		return result
	}
	switch checks, failures := s.checkStamps(ctx, []ReadReply{result.ReadReply}, 0); {
	case failures[0] != nil:
		return WriteReply{ReadReply: failed(failures[0])}
	case checks[0].Invalid:
		result.State = Invalidated
	}
	return result
}

// Take returns a value and deletes it.
func (s *Store) GetDel(ctx context.Context, ref Ref) WriteReply {
	return s.change(ctx, ref, 0, s.call(s.scripts.take, ref, false, conn.IgnoreBreaker|conn.ReturnsValues))
}

// Expire gives a value a new life, and revokes a lease.
func (s *Store) Expire(ctx context.Context, ref Ref, life time.Duration) WriteReply {
	return s.change(ctx, ref, life, s.expireCmd(ref, life, "expire", conn.IgnoreBreaker))
}

// Persist makes a value live Forever.
func (s *Store) Persist(ctx context.Context, ref Ref) WriteReply {
	return s.change(ctx, ref, entry.NoExpiry, s.expireCmd(ref, entry.NoExpiry, "persist", conn.IgnoreBreaker))
}

// ReadAndExpire returns a value and gives it a new life.
func (s *Store) GetEx(ctx context.Context, ref Ref, life time.Duration) WriteReply {
	cmd := s.expireCmd(ref, life, "read", conn.ReturnsValues)
	if s.Layout != entry.Keys && life != entry.NoExpiry {
		cmd.Script, cmd.Args[0] = quickGetExScript, string(s.readLayout())
	}
	return s.change(ctx, ref, life, cmd)
}

func (s *Store) expireCmd(ref Ref, life time.Duration, mode string, flags conn.Flag) conn.Cmd {
	return s.call(s.scripts.expire, ref, false, flags, entry.Millis(life), entry.Millis(s.StaleWindow), mode)
}

// change runs a script that acts on the entry that is there, once its tags have been checked.
// newLife is the life that the script gives it, or 0.
func (s *Store) change(ctx context.Context, ref Ref, newLife time.Duration, cmd conn.Cmd) WriteReply {
	if s.Tags == nil {
		return s.run(ctx, ref, cmd)
	}
	return s.untilChecked(ctx, make([]TagCheck, 1), newLife, func(_ []int, checks []TagCheck) []WriteReply {
		return []WriteReply{s.run(ctx, ref, s.checking(cmd, checks[0]))}
	})[0]
}

func (s *Store) run(ctx context.Context, ref Ref, cmd conn.Cmd) WriteReply {
	if s.deleting(ref) {
		return WriteReply{ReadReply: s.deletingReading(ref)}
	}
	return s.result(s.conn.Do(ctx, cmd))
}
