package conn

import (
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// Script is a Lua script with at least one key.
type Script struct {
	source, sha any // boxed once, since every call passes one of them
	bit         uint64
}

var scriptCount atomic.Uint64

// NewScript joins parts into one script. Call it once for each script.
func NewScript(parts ...string) *Script {
	source := strings.Join(parts, "\n")
	return &Script{source: source, sha: redis.NewScript(source).Hash(), bit: 1 << (scriptCount.Add(1) % 64)}
}

// firstUse reports whether s is new to the node. Sending the source then saves
// the round trip that NOSCRIPT would cost.
func (n *node) firstUse(s *Script) bool {
	return n.scripts.Load()&s.bit == 0 && n.scripts.Or(s.bit)&s.bit == 0
}
