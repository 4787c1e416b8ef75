package store

import (
	"context"
	"strconv"
	"strings"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

func (s *Store) readField(ctx context.Context, ref Ref) ReadReply {
	field := s.FieldPrefix + ref.Field
	hget := conn.Cmd{Name: "hget", Key: s.Prefix + ref.Key, Args: []any{field}, Flags: conn.ReadOnly | conn.ReturnsValues}
	if s.readLayout() != entry.HashFallback {
		if s.support.Load() != 1 {
			// This read also finds out what the server can do.
			entries, err := s.ReadFields(ctx, ref.Key, []string{ref.Field})
			if err != nil {
				return failed(err)
			}
			return ReadReply{Contents: entries[0]}
		}
		found, ok := s.plain(&hget, s.conn.Do(ctx, hget))
		if ok {
			return found
		}
	}
	hget.Script = hgetScript
	reply := s.conn.Do(ctx, hget)
	text, ok := reply.Val.(string)
	if !ok {
		found, _ := s.plain(&hget, reply)
		return found
	}
	var time [2]int64
	for i := range time {
		var word string
		word, text, _ = strings.Cut(text, " ")
		time[i], _ = strconv.ParseInt(word, 10, 64)
	}
	return ReadReply{Contents: s.field(text, time[0]*1000+time[1]/1000)}
}

// readLayout spares a server that is known to be old the question, which it
// would count as an error.
func (s *Store) readLayout() entry.Layout {
	if s.Layout == entry.HashAuto && s.support.Load() == -1 {
		return entry.HashFallback
	}
	return s.Layout
}

// ReadFields returns an entry for each field of one hash.
func (s *Store) ReadFields(ctx context.Context, key string, fields []string) ([]Contents, error) {
	entries := make([]Contents, len(fields))
	args := []any{string(s.readLayout()), "named"}
	for i, field := range fields {
		args = append(args, s.FieldPrefix+field)
		if s.deleting(Ref{Key: key, Field: field}) {
			entries[i].State = Deleting
		}
	}
	now, raws, err := s.fetch(ctx, key, args, len(fields))
	if err != nil {
		return nil, err
	}
	for i := range entries {
		if entries[i].State != Deleting {
			entries[i] = s.field(raws[i], now)
		}
	}
	return entries, nil
}

// ReadAll returns the fields of one hash that have the FieldPrefix and hold a value,
// decodable or not, or one that is being removed, and their entries.
func (s *Store) ReadAll(ctx context.Context, key string) (fields []string, entries []Contents, err error) {
	queued := map[Removal]bool{}
	for _, r := range s.removals.Where(func(r Removal) bool { return r.Key == key }) {
		queued[r] = true
	}
	now, pairs, err := s.fetch(ctx, key, []any{string(s.readLayout()), "all", s.FieldPrefix}, 0)
	fields, entries = make([]string, 0, len(pairs)/2), make([]Contents, 0, len(pairs)/2)
	for i := 0; i+1 < len(pairs); i += 2 {
		name, _ := pairs[i].(string)
		field, e := strings.TrimPrefix(name, s.FieldPrefix), s.field(pairs[i+1], now)
		if queued[Removal{Ref: Ref{Key: key, Field: field}}] || queued[wholeHash(key)] {
			e = Contents{State: Deleting}
		}
		if e.State == Value || e.State == Malformed || e.State == Held || e.State == Deleting {
			fields, entries = append(fields, field), append(entries, e)
		}
	}
	return fields, entries, err
}

func (s *Store) fetch(ctx context.Context, key string, args []any, atLeast int) (now int64, rest []any, err error) {
	cmd := conn.Cmd{Script: fetchScript, Key: s.Prefix + key, Args: args, Flags: conn.ReadOnly | conn.ReturnsValues}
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

func (s *Store) field(reply any, now int64) Contents {
	raw, ok := reply.(string)
	e := entry.Parse(raw)
	if !ok || e.Deadline != 0 && e.Deadline <= now {
		return Contents{}
	}
	return s.classify(&e)
}
