package conn

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// A ClusterClient's reads end on time only if they run on a goroutine that can be
// abandoned, and it routes each command again. The client of a master needs neither, so
// reads go straight there while the ClusterClient would add nothing.

// follow makes owner the client of n's master. go-redis makes a new one for an address that returns.
func (n *node) follow(owner *redis.Client) {
	if master := n.master.Load(); master == nil || master.client != owner {
		n.master.Store(newViews(owner))
	}
}

// mayBypassCluster is false after a failure, which the ClusterClient must meet too if it
// is to look for a new master.
func (n *node) mayBypassCluster(cmds []Cmd) bool {
	for i := range cmds {
		if cmds[i].Flags&ReadOnly == 0 {
			return false
		}
	}
	return n.breaker.failures.Load() == 0 && n.conn.cluster.hasNoHooks()
}

// runOnMaster leaves to the ClusterClient whatever fails, a redirect included.
func (n *node) runOnMaster(ctx context.Context, master *redis.Client, cmds []Cmd) []Reply {
	replies := n.run(ctx, master, cmds)
	sendAgain(ctx, cmds, replies,
		func(i int) bool { return replies[i].Err != nil },
		func(again []Cmd) []Reply { return n.runAside(ctx, again) })
	return replies
}
