package conn

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"
)

var (
	errNoServers       = errors.New("no server is up")
	errDatabaseChanged = errors.New("the MultiDBClient changed its database meanwhile")
)

// EachServer calls fn with a Conn for each master or shard, all at once. It
// fails if the client hides several servers, because a SCAN through it would reach only one
// of them and still look complete.
func (c *Conn) EachServer(ctx context.Context, fn func(*Conn) error) error {
	switch client := c.state.inner.(type) {
	case *redis.Client:
		return fn(c)
	case *redis.ClusterClient:
		return c.eachListed(ctx, client.ForEachMaster, fn)
	case *redis.Ring:
		return c.eachListed(ctx, client.ForEachShard, fn)
	case *redis.MultiDBClient:
		active := client.ActiveDatabaseID()
		err := c.ifOneServer(ctx, fn)
		if err == nil && client.ActiveDatabaseID() != active {
			return errDatabaseChanged
		}
		return err
	}
	return c.ifOneServer(ctx, fn)
}

type forEachServer func(context.Context, func(context.Context, *redis.Client) error) error

func (c *Conn) eachListed(ctx context.Context, each forEachServer, fn func(*Conn) error) error {
	servers, err := withinTimeout(ctx, c, func(ctx context.Context) ([]*redis.Client, error) { return listServers(ctx, each) })
	if err != nil {
		return err
	}
	failures := make([]error, len(servers))
	var wg sync.WaitGroup
	for i, client := range servers {
		wg.Go(func() {
			server, err := NewForCache(client, c.timeout)
			if err == nil {
				defer server.Close()
				err = fn(server)
			}
			failures[i] = err
		})
	}
	wg.Wait()
	return errors.Join(failures...)
}

func listServers(ctx context.Context, each forEachServer) ([]*redis.Client, error) {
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
}

// ifOneServer calls fn unless the server says that it is one of several masters.
func (c *Conn) ifOneServer(ctx context.Context, fn func(*Conn) error) error {
	masters, err := withinTimeout(ctx, c, c.countMasters)
	// Any other refusal comes from a server that is in no Cluster, because a Cluster client
	// could not work without the right to one of those commands.
	if unavailable(err) || errors.Is(err, errHookPanicked) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if masters > 1 {
		return fmt.Errorf("a %T hides the %d masters of its Cluster: use the *redis.ClusterClient itself", c.state.user, masters)
	}
	return fn(c)
}

func (c *Conn) countMasters(ctx context.Context) (int, error) {
	slots, err := c.state.user.ClusterSlots(ctx).Result()
	if HasCode(err, "NOPERM") {
		shards, err := c.state.user.ClusterShards(ctx).Result()
		return len(shards), err
	}
	masters := map[string]bool{}
	for _, slot := range slots {
		if len(slot.Nodes) > 0 {
			masters[slot.Nodes[0].Addr] = true
		}
	}
	return len(masters), err
}

// withinTimeout gives c's Timeout to a call of the client that is not a [Cmd], and converts its error.
func withinTimeout[T any](caller context.Context, c *Conn, call func(context.Context) (T, error)) (zero T, _ error) {
	ctx, cancel := context.WithTimeout(caller, c.timeout)
	defer cancel()
	var value T
	_, err := handOff(ctx, func() (err error) {
		defer recoverFromHook(&err)
		value, err = call(ctx)
		return err
	})
	if err != nil {
		return zero, c.publicError(caller, err)
	}
	return value, nil
}
