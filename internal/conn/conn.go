// Package conn is the one way to Redis. It bounds every exchange in time, skips
// nodes that do not answer, keeps go-redis from resending what must run once,
// and lets concurrent calls share round trips.
package conn

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/tasks"
)

const (
	defaultTimeout = time.Second
	// maxPipeline keeps one exchange of a large DoMany well within the timeout.
	maxPipeline = 1000
)

// Cmd is a command or a script on one key.
type Cmd struct {
	Name   string  // the command, unless Script is set
	Script *Script // run with Key as KEYS[1]
	Key    string
	Args   []any // what follows the key
	Flags  Flag
}

// Flag changes how a Cmd is sent.
type Flag uint8

// The flags of a Cmd.
const (
	Once    Flag = 1 << iota // never resend
	Force                    // try even while the breaker is open
	Keyless                  // Key is not sent
	Merge                    // a GET that may travel in an MGET, which takes a key of another type for a miss
)

// Reply is the answer to a Cmd. A nil reply has neither Val nor Err.
type Reply struct {
	Val        any
	Err        error
	Merged     bool // came from an MGET
	Redirected bool // came from another Cluster node than the client expected
}

// Conn sends commands through a client that it does not own.
type Conn struct {
	client  redis.UniversalClient
	views   *views // nil unless client is a *redis.Client
	timeout time.Duration
	alarm   atomic.Pointer[alarm]
	probes  *tasks.Group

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
	c := &Conn{client: client, timeout: timeout, probes: tasks.New()}
	if single, ok := client.(*redis.Client); ok {
		c.views = newViews(single)
	}
	c.root = newNode(c)
	return c, nil
}

// Timeout is the longest wait for one exchange.
func (c *Conn) Timeout() time.Duration { return c.timeout }

// Close stops the breakers' probes. Without it they stop when the client is
// closed, or a minute after the last call.
func (c *Conn) Close() { c.probes.Close() }

// Do sends one command, which may share a round trip with those of other calls.
func (c *Conn) Do(ctx context.Context, cmd Cmd) Reply {
	if err := ctx.Err(); err != nil {
		return Reply{Err: err}
	}
	n := c.nodeFor(cmd.Key)
	if err := n.breaker.admit(cmd.Flags); err != nil {
		return Reply{Err: err}
	}
	if !n.coalesces {
		return n.alone(ctx, time.Now(), cmd)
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
	byNode := map[*node][]int{}
	for i := range cmds {
		n := c.nodeFor(cmds[i].Key)
		byNode[n] = append(byNode[n], i)
	}
	replies := make([]Reply, len(cmds))
	var wg sync.WaitGroup
	for n, indexes := range byNode {
		if len(byNode) == 1 {
			n.pipelines(ctx, cmds, indexes, replies)
		} else {
			wg.Go(func() { n.pipelines(ctx, cmds, indexes, replies) })
		}
	}
	wg.Wait()
	return replies
}

// pipelines fills in the replies at indexes. It gives up on a node that fails
// once, so that a long list waits for one timeout and not for many.
func (n *node) pipelines(ctx context.Context, cmds []Cmd, indexes []int, replies []Reply) {
	err := n.breaker.admit(cmds[indexes[0]].Flags)
	part := make([]Cmd, 0, min(len(indexes), maxPipeline))
	for chunk := range slices.Chunk(indexes, maxPipeline) {
		if err == nil {
			err = ctx.Err()
		}
		part = part[:0]
		for _, i := range chunk {
			replies[i].Err = err
			part = append(part, cmds[i])
		}
		if err != nil {
			continue
		}
		var got []Reply
		got, err = n.exchange(ctx, time.Now().Add(n.conn.timeout), part)
		for j, i := range chunk {
			replies[i] = got[j]
		}
	}
}
