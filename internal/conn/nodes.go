package conn

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// node is what a Conn knows about one server. Commands still go through the
// user's client, so that its hooks and its redirects apply.
type node struct {
	conn    *Conn
	breaker breaker
	queue   queue
	scripts atomic.Uint64 // the bits of the scripts that the server was sent

	coalesces bool        // false for a wrapper, which may override Process alone
	merges    atomic.Bool // whether MGET is correct here
}

func newNode(c *Conn) *node {
	n := &node{conn: c}
	switch c.client.(type) {
	case *redis.Client:
		n.coalesces = true
		n.merges.Store(true)
	case *redis.ClusterClient, *redis.Ring:
		n.coalesces = true
	}
	return n
}

// ended makes MasterForKey answer from the slots it knows, and never fetch them.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// Owner returns the client of the server that holds key, or nil if that is not
// known. It never waits.
func (c *Conn) Owner(key string) *redis.Client {
	var owner *redis.Client
	switch client := c.client.(type) {
	case *redis.Client:
		owner = client
	case *redis.ClusterClient:
		owner, _ = client.MasterForKey(ended, key)
	case *redis.Ring:
		owner, _ = client.GetShardClientForKey(key)
	}
	return owner
}

// Wrapped reports whether the client is of a type whose servers Owner cannot see.
func (c *Conn) Wrapped() bool { return !c.root.coalesces }

// Single reports whether all keys have the same Owner, for good.
func (c *Conn) Single() bool { return c.views != nil }

func (c *Conn) nodeFor(key string) *node {
	if c.Single() {
		return c.root
	}
	owner := c.Owner(key)
	if owner == nil {
		return c.root
	}
	addr := owner.Options().Addr
	n, ok := c.nodes.Load(addr)
	if !ok {
		n, _ = c.nodes.LoadOrStore(addr, newNode(c))
	}
	return n.(*node)
}

// EachServer calls fn with a Conn for each master or shard, all at once, and
// returns the errors in no order.
func (c *Conn) EachServer(ctx context.Context, fn func(*Conn) error) []error {
	each := sharded(c.client)
	if each == nil {
		return []error{fn(c)}
	}
	servers, err := c.servers(ctx, each)
	if err != nil {
		return []error{err}
	}
	failures := make([]error, len(servers))
	var wg sync.WaitGroup
	for i, client := range servers {
		wg.Go(func() {
			server, err := New(client, c.timeout)
			if err == nil {
				defer server.Close()
				err = fn(server)
			}
			failures[i] = err
		})
	}
	wg.Wait()
	return failures
}

type forEach func(context.Context, func(context.Context, *redis.Client) error) error

func (c *Conn) servers(caller context.Context, each forEach) ([]*redis.Client, error) {
	ctx, cancel := c.limit(caller, time.Now().Add(c.timeout))
	defer cancel()
	servers, err := handOff(ctx, func() ([]*redis.Client, error) {
		var mu sync.Mutex
		var found []*redis.Client
		err := each(ctx, func(_ context.Context, client *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			found = append(found, client)
			return nil
		})
		if err == nil && len(found) == 0 {
			err = errNoServers
		}
		return found, err
	})
	return servers, c.explain(caller, err)
}

// sharded finds the way to list a client's servers. It looks inside wrappers
// that embed their client, because a SCAN through one would reach a single
// server and look complete.
func sharded(client redis.UniversalClient) forEach {
	switch c := client.(type) {
	case *redis.Client:
		return nil
	case *redis.ClusterClient:
		return c.ForEachMaster
	case *redis.Ring:
		return c.ForEachShard
	}
	v := reflect.Indirect(reflect.ValueOf(client))
	if v.Kind() != reflect.Struct {
		return nil
	}
	for field, value := range v.Fields() {
		if !field.Anonymous || !field.IsExported() || value.IsZero() {
			continue
		}
		if inner, ok := reflect.TypeAssert[redis.UniversalClient](value); ok {
			return sharded(inner)
		}
	}
	return nil
}
