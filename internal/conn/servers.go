package conn

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"
)

var (
	errNoServers   = errors.New("no server is up")
	errChangedBase = errors.New("the MultiDBClient changed its database meanwhile")
)

// EachServer calls fn with a Conn for each master or shard, all at once. It
// fails if the client hides several servers: a SCAN through it would reach one
// of them, and look complete.
func (c *Conn) EachServer(ctx context.Context, fn func(*Conn) error) error {
	switch client := unwrap(c.hub.user).(type) {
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
			return errChangedBase
		}
		return err
	}
	return c.ifOneServer(ctx, fn)
}

type forEach func(context.Context, func(context.Context, *redis.Client) error) error

func (c *Conn) eachListed(ctx context.Context, each forEach, fn func(*Conn) error) error {
	servers, err := inTime(ctx, c, func(ctx context.Context) ([]*redis.Client, error) { return list(ctx, each) })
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

func list(ctx context.Context, each forEach) ([]*redis.Client, error) {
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
	masters, err := inTime(ctx, c, c.countMasters)
	// Any other refusal comes from a server that is in no Cluster: a Cluster client
	// could not work without the right to one of those commands.
	if unavailable(err) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if masters > 1 {
		return fmt.Errorf("a %T hides the %d masters of its Cluster: use the *redis.ClusterClient itself", c.hub.user, masters)
	}
	return fn(c)
}

func (c *Conn) countMasters(ctx context.Context) (int, error) {
	slots, err := c.hub.user.ClusterSlots(ctx).Result()
	if HasCode(err, "NOPERM") {
		shards, err := c.hub.user.ClusterShards(ctx).Result()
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

// inTime bounds a call of the client that is no Cmd, and maps its error.
func inTime[T any](caller context.Context, c *Conn, call func(context.Context) (T, error)) (zero T, _ error) {
	ctx, cancel := context.WithTimeout(caller, c.timeout)
	defer cancel()
	var value T
	err := handOff(ctx, func() (err error) {
		value, err = call(ctx)
		return err
	})
	if err != nil {
		return zero, c.explain(caller, err)
	}
	return value, nil
}
