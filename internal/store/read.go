package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/entry"
)

// Detail says how much a read must find out.
type Detail uint8

// Each Detail costs more than the one before it.
const (
	Loose Detail = iota // a key of another type may pass for Absent
	Exact
	WithLife
)

// Read returns one entry, in one command unless it was written with other settings.
func (s *Store) Read(ctx context.Context, ref Ref, detail Detail) Entry {
	if s.Layout != Keys {
		return s.readField(ctx, ref)
	}
	if s.needsLife(detail) {
		return s.report(s.conn.Do(ctx, s.readCmd(ref)))
	}
	get := s.getCmd(ref)
	reply := s.conn.Do(ctx, get)
	if detail == Exact && reply.Merged && reply.Val == nil && reply.Err == nil {
		get.Flags, get.Returns = conn.ReadOnly, conn.Little // it was absent a moment ago
		reply = s.conn.Do(ctx, get)
	}
	if found, ok := s.plain(reply); ok {
		return found
	}
	return s.Read(ctx, ref, WithLife)
}

// ReadMany returns an entry for each ref. It treats Exact as Loose.
func (s *Store) ReadMany(ctx context.Context, refs []Ref, detail Detail) []Entry {
	entries := make([]Entry, len(refs))
	if len(refs) == 1 || s.Layout != Keys {
		for i, ref := range refs {
			entries[i] = s.Read(ctx, ref, detail)
		}
		return entries
	}
	var plain []conn.Reply
	if !s.needsLife(detail) {
		gets := make([]conn.Cmd, len(refs))
		for i, ref := range refs {
			gets[i] = s.getCmd(ref)
		}
		plain = s.conn.DoMany(ctx, gets)
	}
	var timed []int
	var cmds []conn.Cmd
	for i, ref := range refs {
		known := false
		if plain != nil {
			entries[i], known = s.plain(plain[i])
		}
		if !known {
			timed, cmds = append(timed, i), append(cmds, s.readCmd(ref))
		}
	}
	for j, reply := range s.conn.DoMany(ctx, cmds) {
		entries[timed[j]] = s.report(reply)
	}
	return entries
}

// needsLife reports whether a GET is known beforehand to tell too little.
func (s *Store) needsLife(detail Detail) bool { return detail == WithLife || s.Window > 0 }

func (s *Store) getCmd(ref Ref) conn.Cmd {
	return conn.Cmd{Name: "get", Key: s.Prefix + ref.Key, Flags: conn.Merge | conn.ReadOnly, Returns: conn.KeyValue}
}

func (s *Store) readCmd(ref Ref) conn.Cmd {
	return s.returningValue(s.call(s.scripts.read, ref, false, conn.ReadOnly))
}

// plain reads the reply to a GET or an HGET. It reports false for an entry that
// only the server's clock can judge.
func (s *Store) plain(reply conn.Reply) (Entry, bool) {
	if reply.Err != nil {
		return failed(reply.Err), true
	}
	switch raw := reply.Val.(type) {
	case nil:
		return Entry{}, true
	case string:
		e := entry.Parse(raw)
		return s.classify(&e), e.Window == 0 && e.Deadline == 0
	default:
		return unexpected(raw), true
	}
}

// Life returns an entry's state and life, without its payload.
func (s *Store) Life(ctx context.Context, ref Ref) Entry {
	return s.report(s.conn.Do(ctx, s.call(s.scripts.read, ref, false, conn.ReadOnly, "brief")))
}

func (s *Store) readField(ctx context.Context, ref Ref) Entry {
	field := s.FieldPrefix + ref.Field
	hget := conn.Cmd{Name: "hget", Key: s.Prefix + ref.Key, Args: []any{field}, Field: field, Flags: conn.ReadOnly, Returns: conn.FieldValue}
	if s.readLayout() != HashFallback {
		if s.support.Load() != 1 {
			// This read also finds out what the server can do.
			entries, err := s.ReadFields(ctx, ref.Key, []string{ref.Field})
			if err != nil {
				return failed(err)
			}
			return entries[0]
		}
		if found, ok := s.plain(s.conn.Do(ctx, hget)); ok {
			return found
		}
	}
	hget.Script = hgetScript
	reply := s.conn.Do(ctx, hget)
	text, ok := reply.Val.(string)
	if !ok {
		found, _ := s.plain(reply)
		return found
	}
	var time [2]int64
	for i := range time {
		var word string
		word, text, _ = strings.Cut(text, " ")
		time[i], _ = strconv.ParseInt(word, 10, 64)
	}
	return s.field(text, time[0]*1000+time[1]/1000)
}

// readLayout spares a server that is known to be old the question, which it
// would count as an error.
func (s *Store) readLayout() Layout {
	if s.Layout == HashAuto && s.support.Load() == -1 {
		return HashFallback
	}
	return s.Layout
}

// ReadFields returns an entry for each field of one hash.
func (s *Store) ReadFields(ctx context.Context, key string, fields []string) ([]Entry, error) {
	now, raws, err := s.fetch(ctx, key, s.withFields(fields, string(s.readLayout()), "named"), len(fields))
	entries := make([]Entry, len(raws))
	for i, raw := range raws {
		entries[i] = s.field(raw, now)
	}
	return entries, err
}

// ReadAll returns the fields of one hash that have the FieldPrefix, and their entries.
func (s *Store) ReadAll(ctx context.Context, key string) ([]string, []Entry, error) {
	now, pairs, err := s.fetch(ctx, key, []any{string(s.readLayout()), "all", s.FieldPrefix}, 0)
	fields, entries := make([]string, len(pairs)/2), make([]Entry, len(pairs)/2)
	for i := range fields {
		name, _ := pairs[2*i].(string)
		fields[i], entries[i] = strings.TrimPrefix(name, s.FieldPrefix), s.field(pairs[2*i+1], now)
	}
	return fields, entries, err
}

func (s *Store) withFields(fields []string, args ...any) []any {
	for _, field := range fields {
		args = append(args, s.FieldPrefix+field)
	}
	return args
}

func (s *Store) fetch(ctx context.Context, key string, args []any, atLeast int) (now int64, rest []any, err error) {
	cmd := conn.Cmd{Script: fetchScript, Key: s.Prefix + key, Args: args, Flags: conn.ReadOnly, Returns: conn.HashValues}
	cmd.Field = fmt.Sprint(args[1:]...) // each choice of fields has a size of its own
	reply := s.conn.Do(ctx, cmd)
	if reply.Err != nil {
		return 0, nil, failed(reply.Err).Err
	}
	parts, _ := reply.Val.([]any)
	if len(parts) < 2+atLeast {
		return 0, nil, unexpected(reply.Val).Err
	}
	s.learn(parts[0])
	return integer(parts[1]), parts[2:], nil
}

func (s *Store) field(reply any, now int64) Entry {
	raw, ok := reply.(string)
	e := entry.Parse(raw)
	if !ok || e.Deadline != 0 && e.Deadline <= now {
		return Entry{}
	}
	return s.classify(&e)
}
