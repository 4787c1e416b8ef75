// Package conn is the one way to Redis. It bounds every call in time, skips nodes that do
// not answer, resends only what may run twice, and lets the concurrent calls of all the users
// of a client share round trips.
//
// A call (call.go) waits for a lane of its key's node (queue.go), and travels in an exchange
// (exchange.go), which go-redis sends as one pipeline (wire.go).
package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	defaultTimeout = time.Second
	// These keep one exchange of a large DoMany well within the timeout.
	maxPipeline      = 1000
	maxPipelineBytes = 2 << 20
)

// Conn is one user's way to Redis, through a client that it does not own.
type Conn struct {
	hub     *hub
	timeout time.Duration
	patient bool // time in the queue does not count while the node answers others
	fetched average
	prefix  string // of Claim; the registry's lock guards it
}

// New checks its arguments and sends nothing. A zero timeout means one second, and
// counts from the start of a call.
func New(client redis.UniversalClient, timeout time.Duration) (*Conn, error) {
	if v := reflect.ValueOf(client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("the client is nil")
	}
	if timeout < 0 {
		return nil, fmt.Errorf("option Timeout is negative: %v", timeout)
	}
	c := &Conn{timeout: cmp.Or(timeout, defaultTimeout)}
	c.hub = joinHub(client, c)
	return c, nil
}

// NewPatient is New for a cache, whose calls wait in the queue for as long as the server
// answers others. Failing them would only move their load to the source.
func NewForCache(client redis.UniversalClient, timeout time.Duration) (*Conn, error) {
	c, err := New(client, timeout)
	if err == nil {
		c.patient = true
	}
	return c, err
}

// Timeout is the longest wait for one exchange.
func (c *Conn) Timeout() time.Duration { return c.timeout }

// SameClient reports whether both send through one client.
func (c *Conn) SameClient(other *Conn) bool { return c.hub == other.hub }

// Close stops the client's probes and links, if c is its last user. Without Close they
// stop when the client is closed, or soon after nobody has a use for them.
func (c *Conn) Close() { c.hub.leave(c) }

// Do sends one command, which may share a round trip with those of other calls.
func (c *Conn) Do(ctx context.Context, cmd Cmd) Reply {
	var replies [1]Reply
	c.call(ctx, c.hub.nodeFor(cmd.Key), []Cmd{cmd}, replies[:])
	return replies[0]
}

// DoMany sends commands of one kind in pipelines, to all their nodes at once.
func (c *Conn) DoMany(ctx context.Context, cmds []Cmd) []Reply {
	replies, _ := c.DoInOrder(ctx, cmds)
	return replies
}

// DoInOrder is DoMany that also says whether one server ran the commands in their order, or at once.
func (c *Conn) DoInOrder(ctx context.Context, cmds []Cmd) (replies []Reply, inOrder bool) {
	if len(cmds) == 0 {
		return nil, false
	}
	replies = make([]Reply, len(cmds))
	if !c.hub.single && len(cmds) > 1 {
		c.onEachNode(ctx, cmds, replies)
		return replies, false
	}
	n := c.hub.nodeFor(cmds[0].Key)
	inOneTrip := c.pipelines(ctx, n, cmds, replies)
	// An exchange sends its MGET last, so only commands that can be merged may follow one that is.
	return replies, inOneTrip && n.merges.Load() && cmds[len(cmds)-1].Flags&Merge != 0
}

func (c *Conn) onEachNode(ctx context.Context, cmds []Cmd, replies []Reply) {
	byNode := map[*node][]int{}
	for i := range cmds {
		n := c.hub.nodeFor(cmds[i].Key)
		byNode[n] = append(byNode[n], i)
	}
	var wg sync.WaitGroup
	for n, indexes := range byNode {
		part, got := pick(cmds, indexes), make([]Reply, len(indexes))
		wg.Go(func() {
			c.pipelines(ctx, n, part, got)
			place(replies, indexes, got)
		})
	}
	wg.Wait()
}

// pipelines fills in replies. It gives up on a node that falls silent, so that a long
// list waits for one timeout and not for many.
func (c *Conn) pipelines(ctx context.Context, n *node, cmds []Cmd, replies []Reply) (inOneTrip bool) {
	for first := true; ; first = false {
		count := c.pipelineLength(cmds)
		if count == len(cmds) {
			return c.call(ctx, n, cmds, replies) && first
		}
		start := time.Now()
		c.call(ctx, n, cmds[:count], replies[:count])
		failure := replies[count-1].Err
		cmds, replies = cmds[count:], replies[count:]
		// If the node answered others meanwhile, the fault was this part's own.
		if unavailable(failure) && !n.breaker.answeredSince(start) {
			failAll(replies, failure)
			return false
		}
	}
}

// pipelineLength is how many of cmds make one exchange, and at least one.
func (c *Conn) pipelineLength(cmds []Cmd) int {
	var load cargo
	for i := range cmds {
		load.add(&cmds[i])
		if i == maxPipeline || i > 0 && c.weigh(load) > maxPipelineBytes {
			return i
		}
	}
	return len(cmds)
}

func pick(cmds []Cmd, indexes []int) []Cmd {
	picked := make([]Cmd, len(indexes))
	for j, i := range indexes {
		picked[j] = cmds[i]
	}
	return picked
}

func place(replies []Reply, indexes []int, got []Reply) {
	for j, i := range indexes {
		replies[i] = got[j]
	}
}

func failAll(replies []Reply, err error) {
	for i := range replies {
		replies[i] = Reply{Err: err}
	}
}
