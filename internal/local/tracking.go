package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/work"
)

const (
	channel = "__redis__:invalidate"
	// A ping goes out every heartbeat, and a link that is then silent for another is dead.
	heartbeat      = time.Second
	connectTimeout = 5 * time.Second
	// noDeadline makes go-redis leave a connection's deadlines alone.
	noDeadline = -2
)

var (
	errRefused      = errors.New("the server refuses CLIENT TRACKING")
	errSlowStart    = fmt.Errorf("the server did not accept the link within %v", connectTimeout)
	errLost         = errors.New("the connection was lost")
	errUnreadable   = errors.New("the server sent something other than an announcement")
	errSilent       = errors.New("the server does not answer pings")
	errFailover     = errors.New("another server has taken its place, says Sentinel")
	errClientClosed = errors.New("the client is closed")
)

// subscription is one connection of a link.
//
// No read on it has a deadline. One that timed out in mid-message would drop the
// half that it had read, and the rest would pass for other messages. Whoever finds
// fault with the connection calls end instead, which closes it for good.
type subscription struct {
	*link
	ctx context.Context
	end context.CancelCauseFunc

	socket   atomic.Pointer[net.Conn]
	onMaster bool // set while connecting, and only behind Sentinel
	answered atomic.Bool
}

// listen passes on the server's announcements until it can no longer be sure to get them all.
func (l *link) listen(ctx context.Context) error {
	s := &subscription{link: l}
	s.ctx, s.end = context.WithCancelCause(ctx)
	client := redis.NewClient(s.options())
	defer func() { _ = client.Close() }()
	sub := client.Subscribe(s.ctx)
	defer func() { _ = sub.Close() }()

	if err := s.subscribe(sub); err != nil {
		s.end(err)
		return context.Cause(s.ctx)
	}
	l.up()
	var watchers sync.WaitGroup
	watchers.Go(func() { s.end(s.beat(sub)) })
	if s.onMaster {
		watchers.Go(func() { s.end(s.watchMaster()) })
	}
	s.end(s.receive(sub))
	l.down()
	watchers.Wait()
	return context.Cause(s.ctx)
}

func (s *subscription) subscribe(sub *redis.PubSub) error {
	limit := time.AfterFunc(connectTimeout, func() { s.end(errSlowStart) })
	defer limit.Stop()
	err := sub.Subscribe(s.ctx, channel)
	if err == nil {
		_, err = sub.ReceiveTimeout(s.ctx, noDeadline)
	}
	_, refused := errors.AsType[redis.Error](err)
	switch {
	case refused && !conn.HasCode(err, "LOADING", "BUSY", "max number of clients"):
		return fmt.Errorf("%w: %w", errRefused, err)
	case refused, s.socket.Load() == nil:
		return err
	}
	return withoutKeys(err)
}

// receive returns after the first read that fails.
func (s *subscription) receive(sub *redis.PubSub) error {
	for s.ctx.Err() == nil {
		received, err := sub.ReceiveTimeout(s.ctx, noDeadline)
		if conn.IsFlushNotice(err) {
			s.restart()
			s.sweep()
			continue
		}
		if err != nil {
			return withoutKeys(err)
		}
		switch message := received.(type) {
		case *redis.Pong:
			s.answered.Store(true)
		case *redis.Message:
			for _, key := range message.PayloadSlice {
				s.drop(strings.TrimPrefix(key, s.prefix))
			}
		}
	}
	return s.ctx.Err()
}

// withoutKeys keeps only the network's own errors. The others of go-redis quote
// what they could not parse, which here is keys.
func withoutKeys(err error) error {
	if err == nil {
		return nil
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe) || errors.Is(err, errLost) {
		return errLost
	}
	return errUnreadable
}

// beat pings the server until it finds a reason to end the link.
func (s *subscription) beat(sub *redis.PubSub) error {
	s.answered.Store(true)
	for work.Sleep(s.ctx, heartbeat) == nil {
		if conn.IsClosed(s.server) {
			return errClientClosed
		}
		// Announcements do not count as answers: a link that is far behind is as bad as a dead one.
		if !s.answered.Swap(false) {
			return errSilent
		}
		// Writes have no deadline either, and one to a dead tunnel may never return.
		limit := time.AfterFunc(heartbeat, func() { s.end(errSilent) })
		err := sub.Ping(s.ctx)
		limit.Stop()
		if err != nil {
			return withoutKeys(err)
		}
		s.tidy()
	}
	return s.ctx.Err()
}

// watchMaster returns once Sentinel names another master. The old one keeps its
// connections for some seconds, and has nothing to announce.
func (s *subscription) watchMaster() error {
	opts, linked := s.server.Options(), (*s.socket.Load()).RemoteAddr().String()
	for work.Sleep(s.ctx, heartbeat) == nil && !conn.IsClosed(s.server) {
		dialCtx, cancel := context.WithTimeout(s.ctx, heartbeat)
		socket, err := opts.Dialer(dialCtx, opts.Network, opts.Addr)
		cancel()
		if err != nil {
			continue
		}
		_ = socket.Close()
		if socket.RemoteAddr().String() != linked {
			return errFailover
		}
	}
	return errClientClosed
}

// options are those of the user's client, changed to make a single connection
// that receives announcements as messages and is closed when the subscription ends.
func (s *subscription) options() *redis.Options {
	opts := conn.CopyOptions(s.server)
	opts.Protocol, opts.ReadTimeout, opts.WriteTimeout = 2, noDeadline, noDeadline
	opts.MinIdleConns, opts.PipelinePoolSize, opts.MaxRetries = 0, -1, -1
	opts.ClientSideCache, opts.ClientSideCacheConfig, opts.PushNotificationProcessor, opts.Limiter = nil, nil, nil, nil
	opts.ClientSideCacheTrackingMode, opts.ClientSideCacheable = redis.TrackingModePlain, nil
	opts.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	dial, onConnect := opts.Dialer, opts.OnConnect
	opts.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		// go-redis would reconnect before it told us, and hide the gap.
		if s.socket.Load() != nil {
			return nil, errLost
		}
		socket, err := dial(ctx, network, addr)
		if err == nil {
			s.socket.Store(&socket)
			context.AfterFunc(s.ctx, func() { _ = socket.Close() })
		}
		return socket, err
	}
	opts.OnConnect = func(ctx context.Context, c *redis.Conn) error {
		if onConnect != nil {
			if err := onConnect(ctx, c); err != nil {
				return err
			}
		}
		return s.startTracking(ctx, c)
	}
	return &opts
}

func (s *subscription) startTracking(ctx context.Context, c *redis.Conn) error {
	if conn.FollowsSentinel(s.server) {
		// With ReplicaOnly each dial picks any replica, so another address is no sign
		// of a failover. A replica goes on announcing its new master's writes.
		s.onMaster = c.Hello(ctx, 2, "", "", "").Val()["role"] != "replica"
	}
	id, err := c.ClientID(ctx).Result()
	if err != nil {
		return err
	}
	return c.Do(ctx, "client", "tracking", "on", "redirect", id, "bcast", "prefix", s.prefix).Err()
}
