package ratelimit

import (
	"embed"

	"github.com/typedcache/typedcache/internal/conn"
)

//go:embed lua
var ownLua embed.FS

var algorithms = map[Algorithm]struct {
	name, keyPart string
	scripts       algorithmScripts
}{
	TokenBucket:   {"TokenBucket", "tb:", newScripts("bucket", "bucket_refund")},
	FixedWindow:   {"FixedWindow", "fw:", newScripts("fixed", "fixed_refund")},
	SlidingWindow: {"SlidingWindow", "sw:", newScripts("sliding", "sliding_refund")},
}

// algorithmScripts are the two scripts of one algorithm.
type algorithmScripts struct{ decide, refund *conn.Script }

func newScripts(decideFile, refundFile string) algorithmScripts {
	lua := conn.ScriptFiles{ownLua}
	return algorithmScripts{
		decide: lua.Script([]string{"state", decideFile}, "decide"),
		refund: lua.Script([]string{"state", refundFile}, "refund"),
	}
}
