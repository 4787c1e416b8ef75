package store

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/entry"
)

// The conditions of a Write, besides a digest.
const (
	Always    = ""
	IfAbsent  = "absent"
	IfPresent = "present"
)

// Write says how to store values.
type Write struct {
	If       string // a condition, or the Digest of the value to replace
	IfLive   bool
	KeepLife bool // of a value that is there
}

// Item is a value to store.
type Item struct {
	Ref
	Payload string
	Life    time.Duration
}

// Put stores items and returns Done, or what stood in the way: a failure before
// an unmet condition. Keys are written one by one. Fields must be of one hash and
// one life, and are written together or not at all.
func (s *Store) Put(ctx context.Context, w Write, items ...Item) Entry {
	if s.Layout != Keys {
		return s.report(s.conn.Do(ctx, s.writeCmd(w, items)))
	}
	plain := w == Write{}
	cmds := make([]conn.Cmd, len(items))
	for i := range items {
		if plain {
			cmds[i] = s.setCmd(&items[i])
		} else {
			cmds[i] = s.writeCmd(w, items[i:i+1])
		}
	}
	result := Entry{State: Done}
	for _, reply := range s.conn.DoMany(ctx, cmds) {
		if reply.Err != nil {
			return failed(reply.Err)
		}
		if !plain && result.State == Done {
			result = s.report(reply)
		}
	}
	return result
}

func (s *Store) setCmd(item *Item) conn.Cmd {
	raw, ttl := s.encode(entry.Value, item.Payload, item.Life)
	args := []any{raw, "px", ttl}
	if item.Life == Forever {
		args = args[:1]
	}
	return conn.Cmd{Name: "set", Key: s.Prefix + item.Key, Args: args, Flags: conn.IgnoreBreaker}
}

func (s *Store) writeCmd(w Write, items []Item) conn.Cmd {
	flags := conn.IgnoreBreaker
	if w.If != Always && w.If != IfPresent {
		flags |= conn.NoResend
	}
	life := items[0].Life
	cmd := s.call(s.scripts.write, items[0].Ref, w.IfLive, flags, w.If, millis(life), w.KeepLife)
	if w.KeepLife && life == Forever && s.Window > 0 {
		life = time.Millisecond // the kept life may call for a window; the script drops it if not
	}
	for i, item := range items {
		if i > 0 {
			cmd.Args = append(cmd.Args, s.FieldPrefix+item.Field)
		}
		raw, _ := s.encode(entry.Value, item.Payload, life)
		cmd.Args = append(cmd.Args, raw)
	}
	return cmd
}

// ReadForUpdate returns an entry, and revokes a lease on it.
func (s *Store) ReadForUpdate(ctx context.Context, ref Ref, ifLive bool) Entry {
	return s.report(s.conn.Do(ctx, s.returningValue(s.call(s.scripts.read, ref, ifLive, conn.IgnoreBreaker, "revoke"))))
}

// Take returns a value and deletes it.
func (s *Store) Take(ctx context.Context, ref Ref) Entry {
	return s.report(s.conn.Do(ctx, s.returningValue(s.call(s.scripts.take, ref, false, conn.IgnoreBreaker|conn.NoResend))))
}

// Also is what Expire does besides.
type Also string

// The values are those of lua/expire.lua.
const (
	Nothing    Also = ""
	AlsoRead   Also = "read"
	AlsoRevoke Also = "revoke"
)

// Expire gives a value a new life.
func (s *Store) Expire(ctx context.Context, ref Ref, life time.Duration, also Also) Entry {
	cmd := s.call(s.scripts.expire, ref, false, conn.IgnoreBreaker, millis(life), millis(s.Window), string(also))
	if also == AlsoRead {
		cmd = s.returningValue(cmd)
		cmd.Flags = 0
	}
	return s.report(s.conn.Do(ctx, cmd))
}

// DeleteKeys deletes whole keys.
func (s *Store) DeleteKeys(ctx context.Context, keys []string) error {
	return deleteKeys(ctx, s.conn, s.Prefix, keys)
}

// deleteKeys sends a command for each key, since a DEL of several is an error
// on a Cluster and silently partial on a Ring.
func deleteKeys(ctx context.Context, c *conn.Conn, prefix string, keys []string) error {
	cmds := make([]conn.Cmd, len(keys))
	for i, key := range keys {
		cmds[i] = conn.Cmd{Name: "del", Key: prefix + key, Flags: conn.IgnoreBreaker}
	}
	for _, reply := range c.DoMany(ctx, cmds) {
		if reply.Err != nil {
			return reply.Err
		}
	}
	return nil
}

// DeleteFields deletes fields of one hash.
func (s *Store) DeleteFields(ctx context.Context, key string, fields []string) error {
	cmd := conn.Cmd{Script: deleteScript, Key: s.Prefix + key, Args: s.withFields(fields, string(s.Layout)), Flags: conn.IgnoreBreaker}
	return s.report(s.conn.Do(ctx, cmd)).Err
}
