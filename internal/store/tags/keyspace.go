package tags

import (
	"embed"
	"encoding/hex"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

//go:embed lua
var embedded embed.FS

var (
	files = conn.ScriptFiles{embedded}

	tokenScript    = files.Script(nil, "token")
	positionScript = files.Script([]string{"log"}, "position")
	sinceScript    = files.Script([]string{"log"}, "since")
	recordScript   = files.Script([]string{"log"}, "record")
)

// keyspace is the Redis keys of one [Group], with the connection through which to reach them.
// Its methods in tokens.go and log.go send the commands.
type keyspace struct {
	conn   *conn.Conn
	prefix string
}

// tokenInfix comes between the Group's prefix and a tag's name.
const tokenInfix = "t:"

func (k keyspace) tokenKey(tag entry.Tag) string {
	key := append(append(make([]byte, 0, 96), k.prefix...), tokenInfix...)
	return string(hex.AppendEncode(key, tag[:]))
}

func (k keyspace) logKey() string { return k.prefix + "log" }
