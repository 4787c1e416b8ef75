package store

import (
	"context"
	"strconv"
	"strings"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/scripts"
)

// readField reads one hash field. A plain HGET is enough if the server expires fields. Otherwise
// a script returns the server's time too, so that we can hide a field whose deadline has passed.
func (s *Store) readField(ctx context.Context, ref Ref) ReadReply {
	hget := conn.Cmd{Name: "hget", Key: s.Prefix + ref.Key, Args: []any{s.FieldPrefix + ref.Field}, Flags: conn.ReadOnly | conn.ReturnsValues}
	if s.readLayout() != entry.HashFallback {
		if s.fieldExpiry.Load() != fieldExpiryYes {
			// This read also finds out whether the server expires fields.
			found, err := s.ReadFields(ctx, ref.Key, []string{ref.Field})
			if err != nil {
				return failedRead(err)
			}
			return ReadReply{Contents: found[0]}
		}
		found, complete := s.parseGet(&hget, s.conn.Do(ctx, hget))
		if complete {
			return found
		}
	}
	hget.Script = scripts.HGet
	reply := s.conn.Do(ctx, hget)
	text, ok := reply.Val.(string)
	if !ok {
		found, _ := s.parseGet(&hget, reply)
		return found
	}
	seconds, text := cutInteger(text)
	micros, raw := cutInteger(text)
	return ReadReply{Contents: s.parseField(raw, seconds*1000+micros/1000)}
}

// cutInteger returns the number before the first space of text, and what follows that space.
func cutInteger(text string) (n int64, rest string) {
	digits, rest, _ := strings.Cut(text, " ")
	n, _ = strconv.ParseInt(digits, 10, 64)
	return n, rest
}

// readLayout returns the layout for a read. It avoids asking a server about field expiry if it is
// known not to have it, because the server would count each question as an error.
func (s *Store) readLayout() entry.Layout {
	if s.Layout == entry.HashAuto && s.fieldExpiry.Load() == fieldExpiryNo {
		return entry.HashFallback
	}
	return s.Layout
}

// ReadFields returns the contents of each of the fields of one hash.
func (s *Store) ReadFields(ctx context.Context, key string, fields []string) ([]Contents, error) {
	found := make([]Contents, len(fields))
	args := []any{string(s.readLayout()), "named"}
	for i, field := range fields {
		args = append(args, s.FieldPrefix+field)
		if s.removalQueued(Ref{Key: key, Field: field}) {
			found[i].State = Deleting
		}
	}
	now, raws, err := s.fetch(ctx, key, args, len(fields))
	if err != nil {
		return nil, err
	}
	for i := range found {
		if found[i].State != Deleting {
			found[i] = s.parseField(raws[i], now)
		}
	}
	return found, nil
}

// ReadAll returns the fields of one hash that begin with the FieldPrefix, and their contents. It
// leaves out every field that is not a Value, Malformed, Held or Deleting.
func (s *Store) ReadAll(ctx context.Context, key string) (fields []string, found []Contents, err error) {
	queued := map[Removal]bool{}
	for _, r := range s.removals.Where(func(r Removal) bool { return r.Key == key }) {
		queued[r] = true
	}
	now, pairs, err := s.fetch(ctx, key, []any{string(s.readLayout()), "all", s.FieldPrefix}, 0)
	fields, found = make([]string, 0, len(pairs)/2), make([]Contents, 0, len(pairs)/2)
	for i := 0; i+1 < len(pairs); i += 2 {
		name, _ := pairs[i].(string)
		field, c := strings.TrimPrefix(name, s.FieldPrefix), s.parseField(pairs[i+1], now)
		if queued[Removal{Ref: Ref{Key: key, Field: field}}] || queued[wholeHash(key)] {
			c = Contents{State: Deleting}
		}
		if c.State == Value || c.State == Malformed || c.State == Held || c.State == Deleting {
			fields, found = append(fields, field), append(found, c)
		}
	}
	return fields, found, err
}

// fetch runs lua/fetch.lua. It returns the server's time, and the rest of the reply, which has at
// least minLen elements.
func (s *Store) fetch(ctx context.Context, key string, args []any, minLen int) (now int64, rest []any, err error) {
	reply := s.conn.Do(ctx, conn.Cmd{Script: scripts.Fetch, Key: s.Prefix + key, Args: args, Flags: conn.ReadOnly | conn.ReturnsValues})
	if reply.Err != nil {
		return 0, nil, translate(reply.Err)
	}
	parts, _ := reply.Val.([]any)
	if len(parts) < 2+minLen {
		return 0, nil, unexpected(reply.Val)
	}
	s.noteFieldExpiry(integer(parts[0]))
	return integer(parts[1]), parts[2:], nil
}

// parseField returns the contents of a field, which is Absent if its deadline has passed.
func (s *Store) parseField(reply any, now int64) Contents {
	raw, ok := reply.(string)
	e := entry.Parse(raw)
	if !ok || e.Deadline != 0 && e.Deadline <= now {
		return Contents{}
	}
	return s.classify(&e)
}

// HashExists reports whether the hash of ref has at least one unexpired value.
func (s *Store) HashExists(ctx context.Context, ref Ref) (bool, error) {
	if s.removals.Has(wholeHash(ref.Key)) {
		return false, nil
	}
	reply := s.parseReply(s.conn.Do(ctx, s.scriptCmd(s.scripts.Read, ref, true, conn.Repeatable, "header")))
	return reply.Status == Done, reply.Err
}
