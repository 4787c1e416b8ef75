package store

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// lapsedHoldLife is how long a tag's hold waits to be finished. It must not just expire while a
// load that began under it can still store, so a tagged load that takes longer stores nothing.
const lapsedHoldLife = time.Hour

// finishLapsed ends the lapsed holds among the tokens of covers, as a release would have, and
// reports whether there were any. After a failure a hold stays, for the next who finds it.
func (k tagKeys) finishLapsed(ctx context.Context, covers []tagCover, tokens []tagToken) (found bool) {
	var tags []entry.Tag
	var holds []string
	for i, token := range tokens {
		if token.Lapsed {
			tags, holds = append(tags, covers[i].Tag), append(holds, token.Value)
		}
	}
	var cmds []conn.Cmd
	for i, err := range k.Record(ctx, tags) {
		if err == nil {
			// Other bytes are those of a Change that has come since, which that entry in the log does not cover.
			cmds = append(cmds, conn.Cmd{Script: ifHoldsScript, Key: k.keyOf(tags[i]), Args: []any{holds[i], "del"}, Flags: removal})
		}
	}
	k.Conn.DoMany(ctx, cmds)
	return len(cmds) > 0
}
