package conn

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// goRedisTimeout is what go-redis uses for a zero ReadTimeout or DialTimeout.
const goRedisTimeout = 5 * time.Second

// clientInfo is the user's client, and the parts of its options that matter here.
type clientInfo struct {
	user    redis.UniversalClient // Commands are sent through this.
	inner   redis.UniversalClient // This is user, or the client that user wraps.
	cluster *redis.ClusterClient  // This is inner, if that is a Cluster client.
	single  bool                  // The user's client is a *redis.Client.
	// wrapped is set for any other type than go-redis's three usual ones. A wrapper may override
	// only Process, so it must get each call by itself.
	wrapped bool

	optionsKnown      bool // It is false if a wrapper hides the options below.
	read, write, dial time.Duration
	mayCache          bool // The client-side cache of go-redis may be on.
	readsReplicas     bool // The client would send a read to a replica, which may lag.

	copied atomic.Pointer[clientCopy]
}

func describe(user redis.UniversalClient) *clientInfo {
	c := &clientInfo{user: user, inner: unwrap(user), mayCache: true}
	switch user.(type) {
	case *redis.Client:
		c.single = true
	case *redis.ClusterClient, *redis.Ring:
	default:
		c.wrapped = true
	}
	switch inner := c.inner.(type) {
	case *redis.Client:
		o := inner.Options()
		c.optionsKnown, c.read, c.write, c.dial = true, o.ReadTimeout, o.WriteTimeout, o.DialTimeout
		c.mayCache = o.ClientSideCache != nil || o.ClientSideCacheConfig != nil
	case *redis.ClusterClient:
		o := inner.Options()
		c.describeShards(o.ReadTimeout, o.WriteTimeout, o.DialTimeout)
		c.cluster, c.readsReplicas = inner, o.ReadOnly
	case *redis.Ring:
		o := inner.Options()
		c.describeShards(o.ReadTimeout, o.WriteTimeout, o.DialTimeout)
	}
	return c
}

// describeShards applies the defaults that go-redis gives only to the clients of the single servers.
func (c *clientInfo) describeShards(read, write, dial time.Duration) {
	c.optionsKnown = true
	c.read, c.dial = cmp.Or(read, goRedisTimeout), cmp.Or(dial, goRedisTimeout)
	c.write = cmp.Or(write, c.read)
}

// SingleServer reports whether the user's client is a *redis.Client.
func (c *clientInfo) SingleServer() bool { return c.single }

// Wrapped reports whether the user's client is a wrapper.
func (c *clientInfo) Wrapped() bool { return c.wrapped }

// ServerOf returns the client of the server that owns key, or nil if that is not known. It never waits.
func (c *clientInfo) ServerOf(key string) (server *redis.Client) {
	switch inner := c.inner.(type) {
	case *redis.Client:
		server = inner
	case *redis.ClusterClient:
		server, _ = knownMaster(inner, key)
	case *redis.Ring:
		server, _ = inner.GetShardClientForKey(key)
	}
	return server
}

// clientCopyTTL is how long a [clientCopy] is used. A copy lacks the hooks that were added after
// it was made, but making one for each call would slow a lone read by a fifth.
const clientCopyTTL = time.Second

// clientCopy is a result of [withDeadlines].
type clientCopy struct {
	client *redis.Client
	made   time.Time
}

// withDeadlines returns a copy of client whose reads and writes end at the context's deadline,
// which by default those of go-redis do not. The copy shares the client's pools and hooks.
func (c *clientInfo) withDeadlines(client *redis.Client) *redis.Client {
	copied := client.WithTimeout(c.read)
	copied.Options().WriteTimeout = c.write
	copied.Options().ContextTimeoutEnabled = true
	return copied
}

// keepsDeadlines reports whether the user's client can be used through [clientInfo.currentCopy].
func (c *clientInfo) keepsDeadlines() bool { return c.single && !setsNoDeadlines(c.read, c.write) }

func (c *clientInfo) currentCopy(now time.Time) *redis.Client {
	copied := c.copied.Load()
	if copied == nil || now.Sub(copied.made) > clientCopyTTL {
		copied = &clientCopy{c.withDeadlines(c.user.(*redis.Client)), now}
		c.copied.Store(copied)
	}
	return copied.client
}

// processOn sends cmds in one round trip. After an error, their replies mean nothing.
func processOn(ctx context.Context, client redis.UniversalClient, cmds []redis.Cmder) (err error) {
	defer recoverFromHook(&err)
	if len(cmds) == 1 {
		err = client.Process(ctx, cmds[0])
	} else {
		pipe := client.Pipeline()
		_ = pipe.BatchProcess(ctx, cmds...) // This only queues them.
		_, err = pipe.Exec(ctx)
	}
	// A hook or a wrapper can refuse commands without setting their errors, which would look like misses.
	if err == nil || slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Err() != nil }) {
		return nil
	}
	return err
}

// recoverFromHook turns a panic into an error in *err. It must be deferred. The user's hooks often
// run on our goroutines, where a panic would end the process.
func recoverFromHook(err *error) {
	p := recover()
	if p == nil {
		return
	}
	// The panic's value may quote a command, so only the runtime's own messages are shown.
	what := fmt.Sprintf("a %T", p)
	if fault, ok := p.(runtime.Error); ok {
		what = fault.Error()
	}
	*err = fmt.Errorf("%w with %s", errHookPanicked, what)
}

// handOff runs fn on another goroutine, and waits for it until ctx ends. In that case it also
// returns a channel that receives when fn has returned. The client's own read timeout ends such
// an abandoned call, and its pool bounds how many there are.
func handOff(ctx context.Context, fn func() error) (abandoned <-chan error, _ error) {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	select {
	case err := <-done:
		return nil, err
	case <-ctx.Done():
		return done, ctx.Err()
	}
}
