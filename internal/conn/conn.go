// Package conn is the one way to Redis. It bounds every exchange in time and the
// bytes in flight, skips nodes that do not answer, keeps go-redis from resending
// what must run once, and lets concurrent calls share round trips.
package conn

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/work"
)

const (
	defaultTimeout = time.Second
	// maxPipeline keeps one exchange of a large DoMany well within the timeout.
	maxPipeline = 1000
)

// Conn sends commands through a client that it does not own.
type Conn struct {
	client  redis.UniversalClient
	single  bool          // client is a *redis.Client
	shares  bool          // false for a wrapper, which may override Process alone and so must get each command by itself
	views   *views        // nil unless client is a *redis.Client whose connections take deadlines
	cluster *clusterHooks // nil unless client is a *redis.ClusterClient that reads from masters
	limits  clientLimits
	sizes   *sizes
	timeout time.Duration
	probes  *work.Group

	root  *node    // the only node, or the stand-in while a key's node is unknown
	nodes sync.Map // address to *node, for a Cluster or a Ring
}

// New checks its arguments and sends nothing. A zero timeout means one second.
func New(client redis.UniversalClient, timeout time.Duration) (*Conn, error) {
	if v := reflect.ValueOf(client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("the client is nil")
	}
	if timeout < 0 {
		return nil, fmt.Errorf("option Timeout is negative: %v", timeout)
	}
	if timeout == 0 {
		timeout = defaultTimeout
	}
	c := &Conn{client: client, timeout: timeout, probes: work.NewGroup(), limits: limitsOf(client), sizes: newSizes()}
	switch client := client.(type) {
	case *redis.Client:
		c.single, c.shares, c.views = true, true, newViews(client)
	case *redis.ClusterClient:
		c.shares = true
		if !client.Options().ReadOnly {
			c.cluster = newClusterHooks(client)
		}
	case *redis.Ring:
		c.shares = true
	}
	c.root = newNode(c)
	return c, nil
}

// Timeout is the longest wait for one exchange.
func (c *Conn) Timeout() time.Duration { return c.timeout }

// Close stops the breakers' probes. Without it they stop when the client is
// closed, or a minute after the last call.
func (c *Conn) Close() { c.probes.Close() }

// Forget drops what is remembered of the size of cmd's reply. It is for a reply that
// will soon give way to another, as a lease does to its value.
func (c *Conn) Forget(cmd Cmd) { c.sizes.forget(&cmd) }

// Do sends one command, which may share a round trip with those of other calls.
func (c *Conn) Do(ctx context.Context, cmd Cmd) Reply {
	if err := ctx.Err(); err != nil {
		return Reply{Err: err}
	}
	n := c.nodeFor(cmd.Key)
	if err := n.admit(ctx, cmd.Flags); err != nil {
		return Reply{Err: err}
	}
	return n.do(ctx, cmd)
}

// DoMany sends commands of one kind in pipelines, to all their nodes at once.
func (c *Conn) DoMany(ctx context.Context, cmds []Cmd) []Reply {
	switch len(cmds) {
	case 0:
		return nil
	case 1:
		return []Reply{c.Do(ctx, cmds[0])}
	}
	replies := make([]Reply, len(cmds))
	c.onEachNode(cmds, func(n *node, indexes []int) { n.pipelines(ctx, cmds, indexes, replies) })
	return replies
}

// onEachNode calls send with each node and the indexes of its commands, all at once.
func (c *Conn) onEachNode(cmds []Cmd, send func(n *node, indexes []int)) {
	byNode := map[*node][]int{}
	for i := range cmds {
		n := c.nodeFor(cmds[i].Key)
		byNode[n] = append(byNode[n], i)
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	left := len(byNode)
	for n, indexes := range byNode {
		left--
		if left == 0 {
			send(n, indexes)
		} else {
			wg.Go(func() { send(n, indexes) })
		}
	}
}

// pipelines fills in the replies at indexes. It gives up on a node that falls
// silent, so that a long list waits for one timeout and not for many.
func (n *node) pipelines(ctx context.Context, cmds []Cmd, indexes []int, replies []Reply) {
	err := n.admit(ctx, cmds[indexes[0]].Flags)
	part := make([]Cmd, 0, min(len(indexes), maxPipeline))
	for err == nil && len(indexes) > 0 {
		var weight int
		part, weight = n.nextPart(part[:0], cmds, indexes)
		start := time.Now()
		got, failure := n.doAll(ctx, part, weight)
		for j := range part {
			replies[indexes[j]] = got[j]
		}
		indexes = indexes[len(part):]
		err = n.conn.explain(ctx, ctx.Err())
		// If the node answered others meanwhile, the fault was this part's own.
		if failure != nil && !n.breaker.answeredSince(start) {
			err = failure
		}
	}
	for _, i := range indexes {
		replies[i].Err = err
	}
}

// nextPart appends to part as many of the commands at indexes as make one exchange, and at least one.
func (n *node) nextPart(part, cmds []Cmd, indexes []int) (_ []Cmd, weight int) {
	n.queue.mu.Lock()
	limit := n.queue.heavy.maxExchange()
	n.queue.mu.Unlock()
	for _, i := range indexes[:min(len(indexes), maxPipeline)] {
		cmd := cmds[i]
		n.conn.sizes.estimate(&cmd)
		more := cmd.weight()
		if len(part) > 0 && weight+more > limit {
			break
		}
		part, weight = append(part, cmd), weight+more
	}
	return part, weight
}

// SameClient reports whether both send through one client.
func (c *Conn) SameClient(other *Conn) bool {
	return reflect.ValueOf(c.client).Comparable() && c.client == other.client
}
