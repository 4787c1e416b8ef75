package ratelimit

import (
	_ "embed"

	"github.com/typedcache/typedcache/internal/conn"
)

var (
	//go:embed lua/state.lua
	stateLua string
	//go:embed lua/decide.lua
	decideLua string
	//go:embed lua/refund.lua
	refundLua string

	//go:embed lua/bucket.lua
	bucketLua string
	//go:embed lua/bucket_refund.lua
	bucketRefundLua string
	//go:embed lua/fixed.lua
	fixedLua string
	//go:embed lua/fixed_refund.lua
	fixedRefundLua string
	//go:embed lua/sliding.lua
	slidingLua string
	//go:embed lua/sliding_refund.lua
	slidingRefundLua string

	algorithms = map[Algorithm]struct {
		name, tag string
		scripts   scripts
	}{
		TokenBucket:   {"TokenBucket", "tb:", newScripts(bucketLua, bucketRefundLua)},
		FixedWindow:   {"FixedWindow", "fw:", newScripts(fixedLua, fixedRefundLua)},
		SlidingWindow: {"SlidingWindow", "sw:", newScripts(slidingLua, slidingRefundLua)},
	}
)

// scripts are those of one algorithm.
type scripts struct{ decide, refund *conn.Script }

func newScripts(judge, takeBack string) scripts {
	return scripts{
		decide: conn.NewScript(stateLua, judge, decideLua),
		refund: conn.NewScript(stateLua, takeBack, refundLua),
	}
}
