package store

import (
	"context"
	"errors"
	"strings"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// FieldExpiry reports whether the server that has key expires hash fields.
// Only the reply "unknown command" means no. Any other refusal is an error.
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

// Native reports whether a write would now give a hash field a TTL of its own.
func (s *Store) Native(ctx context.Context) (bool, error) {
	if s.Layout == entry.HashFallback {
		return false, nil
	}
	native, err := FieldExpiry(ctx, s.conn, s.Prefix+"probe")
	switch {
	case err != nil:
		return false, err
	case native:
		s.noteFieldExpiry(fieldExpiryYes)
		return true, nil
	}
	s.noteFieldExpiry(fieldExpiryNo)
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

// Setting returns one value of CONFIG GET, or "" if the server does not give it.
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
