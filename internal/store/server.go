package store

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Clear deletes every key that has the Prefix, on every server.
func (s *Store) Clear(ctx context.Context) error {
	pattern := globEscaper.Replace(s.Prefix) + "*"
	return s.conn.EachServer(ctx, func(server *conn.Conn) error {
		for cursor := "0"; ; {
			reply := server.Do(ctx, conn.Cmd{
				Name: "scan", Args: []any{cursor, "match", pattern, "count", 1000}, Flags: conn.Keyless | conn.IgnoreBreaker | conn.Repeatable,
			})
			if reply.Err != nil {
				return reply.Err
			}
			page, _ := reply.Val.([]any)
			if len(page) != 2 {
				return unexpected(reply.Val).Err
			}
			found, _ := page[1].([]any)
			keys := make([]string, 0, len(found))
			for _, key := range found {
				if key, ok := key.(string); ok {
					keys = append(keys, key)
				}
			}
			// A Ring's shard may hold keys that the Ring now looks for elsewhere.
			err := cmp.Or(deleteEach(ctx, server, "", keys)...)
			if conn.HasCode(err, "MOVED", "ASK") {
				err = cmp.Or(deleteEach(ctx, s.conn, "", keys)...)
			}
			cursor, _ = page[0].(string)
			if err != nil || cursor == "0" {
				return err
			}
		}
	})
}

// FieldExpiry reports whether the server that holds key expires hash fields.
// Only "unknown command" is a no: any other refusal is an error.
func FieldExpiry(ctx context.Context, c *conn.Conn, key string) (bool, error) {
	err := c.Do(ctx, conn.Cmd{Name: "hpttl", Key: key, Args: []any{"fields", 1, "f"}, Flags: conn.Repeatable}).Err
	switch {
	case err == nil, conn.HasCode(err, "WRONGTYPE", "MOVED", "ASK"):
		return true, nil
	case errors.Is(err, conn.ErrUnknownCommand):
		return false, nil
	}
	return false, err
}

// Native asks whether hashes are written with the fields' own TTLs.
func (s *Store) Native(ctx context.Context) (bool, error) {
	if s.Layout == entry.HashFallback {
		return false, nil
	}
	native, err := FieldExpiry(ctx, s.conn, s.Prefix+"probe")
	switch {
	case err != nil:
		return false, err
	case native:
		s.support.Store(1)
		return true, nil
	}
	s.support.Store(-1)
	if s.Layout == entry.HashNative {
		return false, ErrNoFieldExpiry
	}
	return false, nil
}

// Info returns the lines of one section of INFO, by name.
func Info(ctx context.Context, c *conn.Conn, section string) (map[string]string, error) {
	reply := c.Do(ctx, conn.Cmd{Name: "info", Args: []any{section}, Flags: conn.Keyless | conn.ReadOnly})
	text, _ := reply.Val.(string)
	info := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info, reply.Err
}

// Setting returns one value of CONFIG GET, or "" if it cannot be had.
func Setting(ctx context.Context, c *conn.Conn, name string) string {
	var value any
	switch reply := c.Do(ctx, conn.Cmd{Name: "config", Args: []any{"get", name}, Flags: conn.Keyless | conn.ReadOnly}).Val.(type) {
	case map[any]any:
		value = reply[name]
	case []any:
		if len(reply) == 2 {
			value = reply[1]
		}
	}
	text, _ := value.(string)
	return text
}
