package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

var globEscaper = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Pattern matches the keys that begin with prefix, and perhaps others. It ends before a
// backslash or invalid UTF-8, which miniredis misreads or panics at.
func Pattern(prefix string) string {
	if end := strings.IndexAny(prefix, "\\\uFFFD"); end >= 0 {
		prefix = prefix[:end]
	}
	return globEscaper.Replace(prefix) + "*"
}

// Clear deletes every key that begins with the Prefix and then start, on every server. It
// spares holds, and the keys of the client's other users whose prefixes are longer.
func (s *Store) Clear(ctx context.Context, start string) error {
	pattern := Pattern(s.Prefix + start)
	spared := s.conn.LongerPrefixes()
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
			cmds := make([]conn.Cmd, 0, len(found))
			for _, element := range found {
				key, _ := element.(string)
				begins := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
				if begins(s.Prefix+start) && !slices.ContainsFunc(spared, begins) {
					cmds = append(cmds, Hold{}.onKey(key, 0, 0))
				}
			}
			// A Ring's shard may hold keys that the Ring now looks for elsewhere.
			err := cmp.Or(failuresOf(server.DoMany(ctx, cmds))...)
			if conn.HasCode(err, "MOVED", "ASK") {
				err = cmp.Or(failuresOf(s.conn.DoMany(ctx, cmds))...)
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
