// Package conn sends all of the library's commands to Redis. It gives every call a time limit,
// skips servers that do not answer, resends only what may run twice, and lets the concurrent
// calls of all the users of a client share pipelines.
//
// A call (call.go) finds the node of its key (node.go). Each try of the call is a request
// (request.go), which is sent at once or waits in one of the node's queues (queue.go). It travels
// in a pipeline (pipeline.go), which is handed to go-redis (wire.go and client.go).
package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/local/tracking"
)

const (
	defaultTimeout = time.Second
	// These bounds keep each pipeline of a large DoMany well within the timeout.
	maxBatchCmds  = 1000
	maxBatchBytes = 2 << 20
)

// Conn sends the commands of one user of a client: a cache, Tags, a session Manager or a Limiter.
// It does not own the client.
type Conn struct {
	state   *clientState
	timeout time.Duration
	// outwaitsBursts means that time in a queue does not count while the node answers other calls.
	outwaitsBursts bool
	replySize      average
	sharedTimer    atomic.Pointer[sharedTimer]
	closed         atomic.Bool
	prefixUser     *prefixUser // It is nil until a prefix is registered.
}

// New checks its arguments and sends nothing. The timeout counts from the start of each call,
// and zero means one second.
func New(client redis.UniversalClient, timeout time.Duration) (*Conn, error) {
	if v := reflect.ValueOf(client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("the client is nil")
	}
	if timeout < 0 {
		return nil, fmt.Errorf("option Timeout is negative: %v", timeout)
	}
	c := &Conn{timeout: cmp.Or(timeout, defaultTimeout)}
	c.state = addUser(client, c)
	return c, nil
}

// NewForCache is like [New], but its calls wait in a queue for as long as the server answers
// other calls. Failing a cache's calls in a burst would only move their load to the source.
func NewForCache(client redis.UniversalClient, timeout time.Duration) (*Conn, error) {
	c, err := New(client, timeout)
	if err == nil {
		c.outwaitsBursts = true
	}
	return c, err
}

// Timeout returns the longest wait for one round trip.
func (c *Conn) Timeout() time.Duration { return c.timeout }

// SameClient reports whether c and other send through the same client.
func (c *Conn) SameClient(other *Conn) bool { return c.state == other.state }

// Close stops the client's probes and tracking connections, if c is its last user. Without Close,
// they stop when the client is closed, or soon after they are no longer needed. A Conn still works
// after Close, and starts them again if it needs them.
func (c *Conn) Close() {
	c.closed.Store(true)
	c.prefixUser.unregister()
	c.state.removeUser(c)
}

// Listener receives the changes to the keys under a prefix.
type Listener = tracking.Listener

// Watch starts to pass changes to listener, over the tracking connections that all the users of
// the client share.
func (c *Conn) Watch(listener Listener) *tracking.Watch { return c.state.tracker.Watch(listener) }

// Do sends one command, which may share a pipeline with those of other calls.
func (c *Conn) Do(ctx context.Context, cmd Cmd) Reply {
	var replies [1]Reply
	c.call(ctx, c.state.nodeFor(cmd.Key), []Cmd{cmd}, replies[:])
	return replies[0]
}

// DoMany sends commands in pipelines, to all their nodes at once.
func (c *Conn) DoMany(ctx context.Context, cmds []Cmd) []Reply {
	replies, _ := c.DoInOrder(ctx, cmds)
	return replies
}

// DoInOrder is like [Conn.DoMany]. It also reports whether one server ran the commands in their
// order or at the same instant.
func (c *Conn) DoInOrder(ctx context.Context, cmds []Cmd) (replies []Reply, inOrder bool) {
	if len(cmds) == 0 {
		return nil, false
	}
	replies = make([]Reply, len(cmds))
	if c.state.root.server == nil && len(cmds) > 1 {
		c.callEachNode(ctx, cmds, replies)
		return replies, false
	}
	n := c.state.nodeFor(cmds[0].Key)
	inOneTrip := c.callInParts(ctx, n, cmds, replies)
	// A pipeline sends its MGET last, so the order is kept only if the last command is part of it.
	return replies, inOneTrip && n.merges.Load() && cmds[len(cmds)-1].Flags&Merge != 0
}

func (c *Conn) callEachNode(ctx context.Context, cmds []Cmd, replies []Reply) {
	byNode := map[*node][]int{}
	for i := range cmds {
		n := c.state.nodeFor(cmds[i].Key)
		byNode[n] = append(byNode[n], i)
	}
	var wg sync.WaitGroup
	for n, indexes := range byNode {
		part, got := pick(cmds, indexes), make([]Reply, len(indexes))
		wg.Go(func() {
			c.callInParts(ctx, n, part, got)
			scatter(replies, indexes, got)
		})
	}
	wg.Wait()
}

// callInParts fills in replies, with one pipeline after another. It gives up on a node that stops
// answering, so that a long list does not wait for one timeout in each part.
func (c *Conn) callInParts(ctx context.Context, n *node, cmds []Cmd, replies []Reply) (inOneTrip bool) {
	for first, lastTimedOut := true, false; ; first = false {
		count := c.partLength(cmds)
		if count == len(cmds) {
			return c.call(ctx, n, cmds, replies) && first
		}
		start := time.Now()
		c.call(ctx, n, cmds[:count], replies[:count])
		failure := replies[count-1].Err
		cmds, replies = cmds[count:], replies[count:]
		// If the node answered other calls meanwhile, this part may just have been too large.
		// A second timeout in a row more likely means that the node has paused its writes.
		if unavailable(failure) && !n.breaker.answeredSince(start) || timedOut(failure) && lastTimedOut {
			failAll(replies, failure)
			return false
		}
		lastTimedOut = timedOut(failure)
	}
}

// partLength returns how many of cmds fit in one pipeline, which is at least one.
func (c *Conn) partLength(cmds []Cmd) int {
	var size cmdSize
	for i := range cmds {
		size.add(&cmds[i])
		if i == maxBatchCmds || i > 0 && c.estimate(size) > maxBatchBytes {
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

// scatter puts the replies to the commands that [pick] returned at their original indexes.
func scatter(replies []Reply, indexes []int, got []Reply) {
	for j, i := range indexes {
		replies[i] = got[j]
	}
}

func failAll(replies []Reply, err error) {
	for i := range replies {
		replies[i] = Reply{Err: err}
	}
}
