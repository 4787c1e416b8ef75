package ratelimit

import (
	"embed"

	"github.com/typedcache/typedcache/internal/conn"
)

//go:embed lua
var ownLua embed.FS

var algorithms = map[Algorithm]struct {
	name, tag string
	scripts   scripts
}{
	TokenBucket:   {"TokenBucket", "tb:", newScripts("bucket", "bucket_refund")},
	FixedWindow:   {"FixedWindow", "fw:", newScripts("fixed", "fixed_refund")},
	SlidingWindow: {"SlidingWindow", "sw:", newScripts("sliding", "sliding_refund")},
}

// scripts are those of one algorithm.
type scripts struct{ decide, refund *conn.Script }

func newScripts(judge, takeBack string) scripts {
	lua := conn.ScriptFiles{ownLua}
	return scripts{
		decide: lua.Script([]string{"state", judge}, "decide"),
		refund: lua.Script([]string{"state", takeBack}, "refund"),
	}
}
