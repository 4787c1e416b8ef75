package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/typedcache/typedcache/internal/tasks"
)

const (
	channel = "__redis__:invalidate"
	// A ping goes out every heartbeat, and a link that is then silent for another is dead.
	heartbeat      = time.Second
	connectTimeout = 5 * time.Second
)

var (
	errRefused  = errors.New("the server refuses CLIENT TRACKING")
	errLost     = errors.New("the connection was lost")
	errSilent   = errors.New("the server does not answer pings")
	errFailover = errors.New("the master has changed")
)

// listen passes on the server's announcements until it can no longer be sure to get them all.
func (l *link) listen(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var socket atomic.Pointer[net.Conn]
	client := redis.NewClient(l.options(ctx, &socket))
	defer func() { _ = client.Close() }()
	sub := client.Subscribe(ctx)
	defer func() { _ = sub.Close() }()

	connectCtx, stop := context.WithTimeout(ctx, connectTimeout)
	defer stop()
	err := sub.Subscribe(connectCtx, channel)
	if err == nil {
		_, err = sub.Receive(connectCtx)
	}
	if _, refused := errors.AsType[redis.Error](err); refused && !redis.IsLoadingError(err) {
		return fmt.Errorf("%w: %w", errRefused, err)
	} else if err != nil {
		return err
	}
	l.up()

	var moved atomic.Bool
	if l.server.Options().Addr == "FailoverClient" {
		addr := (*socket.Load()).RemoteAddr().String()
		l.tasks.Go(func() { moved.Store(l.masterLeaves(ctx, addr)); cancel() })
	}
	if err = l.receive(ctx, sub); moved.Load() {
		return errFailover
	}
	return err
}

func (l *link) receive(ctx context.Context, sub *redis.PubSub) error {
	nextBeat, answered := time.Now().Add(heartbeat), true
	for {
		// Announcements do not count as answers: a link that is far behind is as bad as a dead one.
		if !time.Now().Before(nextBeat) {
			if !answered {
				return errSilent
			}
			if err := sub.Ping(ctx); err != nil {
				return err
			}
			nextBeat, answered = time.Now().Add(heartbeat), false
		}
		received, err := sub.ReceiveTimeout(ctx, max(time.Until(nextBeat), time.Millisecond))
		switch message := received.(type) {
		case *redis.Pong:
			answered = true
		case *redis.Message:
			for _, key := range message.PayloadSlice {
				l.drop(strings.TrimPrefix(key, l.prefix))
			}
		}
		switch {
		case err == nil, errors.Is(err, os.ErrDeadlineExceeded):
		case strings.Contains(err.Error(), "unsupported pubsub message payload"):
			// This is how go-redis passes on a FLUSHALL or FLUSHDB.
			l.restart()
			l.sweep()
		default:
			return err
		}
	}
}

// masterLeaves reports true once Sentinel names another master than addr. The old
// one keeps its connections for some seconds, and has nothing to announce.
func (l *link) masterLeaves(ctx context.Context, addr string) bool {
	opts := l.server.Options()
	for tasks.Sleep(ctx, heartbeat) == nil {
		dialCtx, cancel := context.WithTimeout(ctx, heartbeat)
		socket, err := opts.Dialer(dialCtx, opts.Network, opts.Addr)
		cancel()
		if err == nil {
			_ = socket.Close()
			if socket.RemoteAddr().String() != addr {
				return true
			}
		}
	}
	return false
}

// options are those of the user's client, changed to make a single connection
// that receives announcements as messages and is closed when ctx ends.
func (l *link) options(ctx context.Context, socket *atomic.Pointer[net.Conn]) *redis.Options {
	opts := *l.server.WithTimeout(heartbeat).Options() // a copy made under the client's lock
	opts.Protocol, opts.ContextTimeoutEnabled = 2, true
	opts.MinIdleConns, opts.PipelinePoolSize, opts.MaxRetries = 0, -1, -1
	opts.ClientSideCache, opts.ClientSideCacheConfig, opts.PushNotificationProcessor, opts.Limiter = nil, nil, nil, nil
	opts.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	dial, onConnect := opts.Dialer, opts.OnConnect
	opts.Dialer = func(dialCtx context.Context, network, addr string) (net.Conn, error) {
		// go-redis would reconnect before it told us, and hide the gap.
		if socket.Load() != nil {
			return nil, errLost
		}
		c, err := dial(dialCtx, network, addr)
		if err == nil {
			socket.Store(&c)
			context.AfterFunc(ctx, func() { _ = c.Close() })
		}
		return c, err
	}
	opts.OnConnect = func(ctx context.Context, c *redis.Conn) error {
		if onConnect != nil {
			if err := onConnect(ctx, c); err != nil {
				return err
			}
		}
		id, err := c.ClientID(ctx).Result()
		if err != nil {
			return err
		}
		return c.Do(ctx, "client", "tracking", "on", "redirect", id, "bcast", "prefix", l.prefix).Err()
	}
	return &opts
}
