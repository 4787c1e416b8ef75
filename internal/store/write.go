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
type Write struct {
	If       Condition
	Digest   string // for IfDigest, that of the value to replace
	IfLive   bool
	KeepLife bool // of a value that is there
}

// Item is a value to store.
type Item struct {
	Ref
	Payload    string
	Life       time.Duration
	Shape      entry.Shape
	Stamp      entry.Stamp
	Check      Check // of the entry that a conditional write will meet
	NeverStale bool  // it is gone at the end of its Life, whatever the Window

	// Put and Settle add Tags to the Stamp. Their keys must outlive a KeptLife too.
	Tags     []entry.Tag
	KeptLife time.Duration
}

// Put stores items. Keys are written one by one, each with a Result. Fields must be of
// one hash and one life, and are written together or not at all, with one Result.
// Put may change the items.
func (s *Store) Put(ctx context.Context, w Write, items ...Item) []Result {
	if s.Tags != nil {
		return s.putTagged(ctx, w, items)
	}
	return s.putUnchecked(ctx, w, items)
}

func (s *Store) putUnchecked(ctx context.Context, w Write, items []Item) []Result {
	switch err := s.flushRemovals(ctx, items...); {
	case err != nil:
		return allFailed(err, len(items))
	case s.Layout != entry.Keys:
		return []Result{s.result(s.conn.Do(ctx, s.writeCmd(w, items)))}
	case w == Write{}:
		return s.set(ctx, items)
	}
	results := make([]Result, len(items))
	cmds := make([]conn.Cmd, len(items))
	for i := range items {
		cmds[i] = s.writeCmd(w, items[i:i+1])
	}
	for i, reply := range s.conn.DoMany(ctx, cmds) {
		results[i] = s.result(reply)
	}
	return results
}

func allFailed(err error, n int) []Result {
	return slices.Repeat([]Result{{Reading: Reading{Err: err}}}, n)
}

func (s *Store) set(ctx context.Context, items []Item) []Result {
	cmds := make([]conn.Cmd, len(items))
	for i := range items {
		args := s.appendSetArgs(make([]any, 0, 3), &items[i])
		cmds[i] = conn.Cmd{Name: "set", Key: s.Prefix + items[i].Key, Args: args, Flags: conn.IgnoreBreaker}
	}
	results := make([]Result, len(items))
	for i, reply := range s.conn.DoMany(ctx, cmds) {
		results[i].Err = reply.Err
		if reply.Err == nil {
			results[i].Outcome = Done
		}
	}
	return results
}

// appendSetArgs appends what follows the key in a SET.
func (s *Store) appendSetArgs(args []any, item *Item) []any {
	raw, ttl := s.encode(entry.Value, item, item.Life)
	if item.Life == entry.Forever {
		return append(args, raw)
	}
	return append(args, raw, "px", ttl)
}

func (s *Store) writeCmd(w Write, items []Item) conn.Cmd {
	life := items[0].Life
	cmd := s.call(s.scripts.write, items[0].Ref, w.IfLive, conn.IgnoreBreaker, conditionNames[w.If], w.Digest, entry.Millis(life), w.KeepLife)
	cmd = s.checking(cmd, items[0].Check)
	if s.Layout != entry.Keys && len(items) == 1 && w.If == Always && !w.KeepLife && life != entry.Forever {
		cmd.Script = quickSetScript
	}
	if w.KeepLife && life == entry.Forever && s.Window > 0 {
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
func (s *Store) ReadForUpdate(ctx context.Context, ref Ref, ifLive bool) Result {
	if err := s.flushRemovals(ctx, Item{Ref: ref}); err != nil {
		return Result{Reading: failed(err)}
	}
	result := s.run(ctx, ref, s.call(s.scripts.read, ref, ifLive, removal|conn.Fetches, "revoke"))
	if s.Tags == nil || result.Kind != Value {
		return result
	}
	switch checks, failures := s.checkStamps(ctx, []Reading{result.Reading}, 0); {
	case failures[0] != nil:
		return Result{Reading: failed(failures[0])}
	case checks[0].Invalid:
		result.Kind = Invalidated
	}
	return result
}

// Take returns a value and deletes it.
func (s *Store) Take(ctx context.Context, ref Ref) Result {
	return s.change(ctx, ref, 0, s.call(s.scripts.take, ref, false, conn.IgnoreBreaker|conn.Fetches))
}

// Expire gives a value a new life, and revokes a lease.
func (s *Store) Expire(ctx context.Context, ref Ref, life time.Duration) Result {
	return s.change(ctx, ref, life, s.expireCmd(ref, life, "expire", conn.IgnoreBreaker))
}

// Persist makes a value live Forever.
func (s *Store) Persist(ctx context.Context, ref Ref) Result {
	return s.change(ctx, ref, entry.Forever, s.expireCmd(ref, entry.Forever, "persist", conn.IgnoreBreaker))
}

// ReadAndExpire returns a value and gives it a new life.
func (s *Store) ReadAndExpire(ctx context.Context, ref Ref, life time.Duration) Result {
	cmd := s.expireCmd(ref, life, "read", conn.Fetches)
	if s.Layout != entry.Keys && life != entry.Forever {
		cmd.Script, cmd.Args[0] = quickGetExScript, string(s.readLayout())
	}
	return s.change(ctx, ref, life, cmd)
}

func (s *Store) expireCmd(ref Ref, life time.Duration, mode string, flags conn.Flag) conn.Cmd {
	return s.call(s.scripts.expire, ref, false, flags, entry.Millis(life), entry.Millis(s.Window), mode)
}

// change runs a script that acts on the entry that is there, once its tags have been checked.
// newLife is the life that the script gives it, or 0.
func (s *Store) change(ctx context.Context, ref Ref, newLife time.Duration, cmd conn.Cmd) Result {
	if s.Tags == nil {
		return s.run(ctx, ref, cmd)
	}
	return s.untilChecked(ctx, make([]Check, 1), newLife, func(_ []int, checks []Check) []Result {
		return []Result{s.run(ctx, ref, s.checking(cmd, checks[0]))}
	})[0]
}

func (s *Store) run(ctx context.Context, ref Ref, cmd conn.Cmd) Result {
	if s.deleting(ref) {
		return Result{Reading: s.deletingReading(ref)}
	}
	return s.result(s.conn.Do(ctx, cmd))
}
