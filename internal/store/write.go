package store

import (
	"context"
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
	Payload string
	Life    time.Duration
	Stamp   entry.Stamp
	Check   Check // of the entry that a conditional write will meet

	// Package tags adds Tags to the Stamp. Their keys must outlive a KeptLife too.
	Tags     []entry.Tag
	KeptLife time.Duration
}

// Put stores items. Keys are written one by one, each with a Result. Fields must be of
// one hash and one life, and are written together or not at all, with one Result.
func (s *Store) Put(ctx context.Context, w Write, items ...Item) []Result {
	switch {
	case s.Layout != entry.Keys:
		return []Result{s.result(s.conn.Do(ctx, s.writeCmd(w, items)))}
	case w == Write{}:
		return s.set(ctx, items)
	}
	results := make([]Result, len(items))
	if err := s.flushDeletes(ctx, items); err != nil {
		for i := range results {
			results[i].Err = err
		}
		return results
	}
	cmds := make([]conn.Cmd, len(items))
	for i := range items {
		cmds[i] = s.writeCmd(w, items[i:i+1])
	}
	for i, reply := range s.conn.DoMany(ctx, cmds) {
		results[i] = s.result(reply)
	}
	return results
}

func (s *Store) set(ctx context.Context, items []Item) []Result {
	cmds := make([]conn.Cmd, len(items))
	for i := range items {
		args := s.appendSetArgs(make([]any, 0, 3), &items[i])
		cmds[i] = conn.Cmd{Name: "set", Key: s.Prefix + items[i].Key, Args: args, Flags: conn.IgnoreBreaker}
	}
	results := make([]Result, len(items))
	sent := s.deletes.Now()
	for i, reply := range s.conn.DoMany(ctx, cmds) {
		results[i].Err = reply.Err
		if reply.Err == nil {
			results[i].Outcome = Done
			s.deletes.Remove(items[i].Key, sent)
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
	flags := conn.IgnoreBreaker
	if w.If == IfAbsent || w.If == IfDigest {
		flags |= conn.NoResend
	}
	life := items[0].Life
	cmd := s.call(s.scripts.write, items[0].Ref, w.IfLive, flags, conditionNames[w.If], w.Digest, entry.Millis(life), w.KeepLife)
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

// ReadForUpdate returns an entry, and revokes a lease on it.
func (s *Store) ReadForUpdate(ctx context.Context, ref Ref, ifLive bool) Result {
	if err := s.deletes.Flush(ctx, ref.Key); err != nil {
		return Result{Reading: failed(err)}
	}
	return s.change(ctx, ref, s.returningValue(s.call(s.scripts.read, ref, ifLive, conn.IgnoreBreaker, "revoke")))
}

// Take returns a value and deletes it.
func (s *Store) Take(ctx context.Context, ref Ref, check Check) Result {
	cmd := s.call(s.scripts.take, ref, false, conn.IgnoreBreaker|conn.NoResend)
	return s.change(ctx, ref, s.returningValue(s.checking(cmd, check)))
}

// Expire gives a value a new life, and revokes a lease.
func (s *Store) Expire(ctx context.Context, ref Ref, life time.Duration, check Check) Result {
	return s.change(ctx, ref, s.expireCmd(ref, life, "expire", check, conn.IgnoreBreaker))
}

// Persist makes a value live Forever.
func (s *Store) Persist(ctx context.Context, ref Ref, check Check) Result {
	return s.change(ctx, ref, s.expireCmd(ref, entry.Forever, "persist", check, conn.IgnoreBreaker))
}

// ReadAndExpire returns a value and gives it a new life.
func (s *Store) ReadAndExpire(ctx context.Context, ref Ref, life time.Duration, check Check) Result {
	cmd := s.expireCmd(ref, life, "read", check, 0)
	if s.Layout != entry.Keys && life != entry.Forever {
		cmd.Script, cmd.Args[0] = quickGetExScript, string(s.readLayout())
	}
	return s.change(ctx, ref, s.returningValue(cmd))
}

func (s *Store) expireCmd(ref Ref, life time.Duration, mode string, check Check, flags conn.Flag) conn.Cmd {
	return s.checking(s.call(s.scripts.expire, ref, false, flags, entry.Millis(life), entry.Millis(s.Window), mode), check)
}

// change runs a script that acts on the entry that is there.
func (s *Store) change(ctx context.Context, ref Ref, cmd conn.Cmd) Result {
	if s.deleting(ref) {
		return Result{Reading: s.deletingReading(ref)}
	}
	return s.result(s.conn.Do(ctx, cmd))
}
