package store

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/typedcache/typedcache/internal/conn"
)

var globEscaper = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Pattern returns a SCAN pattern that matches the keys that begin with prefix, and perhaps others.
// It stops before a backslash or invalid UTF-8, which miniredis misreads or panics on.
func Pattern(prefix string) string {
	if end := strings.IndexAny(prefix, "\\\uFFFD"); end >= 0 {
		prefix = prefix[:end]
	}
	return globEscaper.Replace(prefix) + "*"
}

// Clear deletes every key that begins with the Prefix followed by start, on every server. It keeps
// holds, and the keys under any of the spared prefixes.
func (s *Store) Clear(ctx context.Context, start string, spared []string) error {
	pattern := Pattern(s.Prefix + start)
	return s.conn.EachServer(ctx, func(server *conn.Conn) error {
		for cursor := "0"; ; {
			reply := server.Do(ctx, conn.Cmd{
				Name: "scan", Args: []any{cursor, "match", pattern, "count", 1000}, Flags: conn.Keyless | conn.Repeatable,
			})
			if reply.Err != nil {
				return reply.Err
			}
			page, _ := reply.Val.([]any)
			if len(page) != 2 {
				return unexpected(reply.Val)
			}
			keys, _ := page[1].([]any)
			err := s.deletePage(ctx, server, keys, s.Prefix+start, spared)
			cursor, _ = page[0].(string)
			if err != nil || cursor == "0" {
				return err
			}
		}
	})
}

// deletePage deletes those keys of a SCAN reply that begin with prefix and are not spared.
func (s *Store) deletePage(ctx context.Context, server *conn.Conn, keys []any, prefix string, spared []string) error {
	cmds := make([]conn.Cmd, 0, len(keys))
	for _, element := range keys {
		key, _ := element.(string)
		beginsKey := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
		if beginsKey(prefix) && !slices.ContainsFunc(spared, beginsKey) {
			cmds = append(cmds, Hold{}.RemoveKey(key, 0, 0))
		}
	}
	// The commands go to the server that was scanned, because a Ring's shard may have keys that
	// the Ring now looks for elsewhere.
	err := cmp.Or(errorsOf(server.DoMany(ctx, cmds))...)
	if conn.HasCode(err, "MOVED", "ASK") {
		return cmp.Or(errorsOf(s.conn.DoMany(ctx, cmds))...)
	}
	return err
}
