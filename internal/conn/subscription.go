package conn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	channel = "__redis__:invalidate"
	// noDeadline makes go-redis leave a connection's deadlines alone.
	noDeadline = -2
)

var (
	errRefused    = errors.New("the server refuses CLIENT TRACKING")
	errSlowStart  = errors.New("the server did not accept the link in time")
	errLost       = errors.New("the connection was lost")
	errUnreadable = errors.New("the server sent something other than an announcement")
	errSilent     = errors.New("the server does not answer pings")
	errFailover   = errors.New("another server has taken its place, says Sentinel")
)

// subscription is one connection of a link.
//
// No read on it has a deadline. One that timed out in mid-message would drop the
// half that it had read, and the rest would pass for other messages. Whoever finds
// fault with the connection calls end instead, which closes it for good.
type subscription struct {
	*link
	prefixes []string
	ctx      context.Context
	end      context.CancelCauseFunc

	client    *redis.Client
	pubSub    *redis.PubSub
	socket    atomic.Pointer[net.Conn]
	receiving sync.WaitGroup
	pongs     signal

	onMaster      bool // set while connecting, and only behind Sentinel
	masterChecked time.Time
}

// subscribe returns a subscription that passes on the server's announcements.
func (l *link) subscribe(ctx context.Context, prefixes []string, limit time.Duration) (*subscription, error) {
	s := &subscription{link: l, prefixes: prefixes, pongs: make(signal, 1), masterChecked: time.Now()}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.client = redis.NewClient(s.options())
	s.pubSub = s.client.Subscribe(s.ctx)
	tooSlow := time.AfterFunc(limit, func() { s.end(errSlowStart) })
	defer tooSlow.Stop()
	if err := s.connect(); err != nil {
		s.end(err)
		s.close()
		return nil, context.Cause(s.ctx)
	}
	s.receiving.Go(func() { s.end(s.receive()) })
	return s, nil
}

func (s *subscription) connect() error {
	err := s.pubSub.Subscribe(s.ctx, channel)
	if err == nil {
		_, err = s.pubSub.ReceiveTimeout(s.ctx, noDeadline)
	}
	_, refused := errors.AsType[redis.Error](err)
	switch {
	case refused && !HasCode(err, notServing...):
		return fmt.Errorf("%w: %w", errRefused, err)
	case refused, s.socket.Load() == nil:
		return err
	}
	return withoutKeys(err)
}

// close may be called on nil.
func (s *subscription) close() {
	if s == nil {
		return
	}
	s.end(nil)
	s.receiving.Wait()
	_ = s.pubSub.Close()
	_ = s.client.Close()
}

// receive returns after the first read that fails.
func (s *subscription) receive() error {
	for s.ctx.Err() == nil {
		received, err := s.pubSub.ReceiveTimeout(s.ctx, noDeadline)
		if isFlushNotice(err) {
			s.replaceEpoch(&Epoch{server: s.server})
			continue
		}
		if err != nil {
			return withoutKeys(err)
		}
		switch message := received.(type) {
		case *redis.Pong:
			if !s.pongs.raise() {
				return errUnreadable // nobody has asked for it
			}
		case *redis.Message:
			for _, key := range message.PayloadSlice {
				s.hub.tracking.announce(key)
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
	if hungUp(err) || errors.Is(err, errLost) {
		return errLost
	}
	return errUnreadable
}

// check returns a reason to end the link, if there is one.
func (s *subscription) check() error {
	if err := s.ping(); err != nil {
		return err
	}
	// Heartbeats are not exactly apart, and a whole masterCheck could be just missed.
	if !s.onMaster || time.Since(s.masterChecked) < masterCheck-heartbeat/2 {
		return nil
	}
	s.masterChecked = time.Now()
	return s.checkMaster()
}

// ping waits for the pong. Announcements do not count as answers: a link that is far
// behind is as bad as a dead one.
func (s *subscription) ping() error {
	// Writes have no deadline either, and one to a dead tunnel may never return.
	limit := time.AfterFunc(heartbeat, func() { s.end(errSilent) })
	defer limit.Stop()
	if err := s.pubSub.Ping(s.ctx); err != nil {
		s.end(withoutKeys(err))
	}
	select {
	case <-s.pongs:
	case <-s.ctx.Done():
	}
	return context.Cause(s.ctx)
}

// checkMaster dials, which asks Sentinel where the master is. An old one keeps its
// connections for some seconds, and has nothing to announce.
func (s *subscription) checkMaster() error {
	ctx, cancel := context.WithTimeout(s.ctx, heartbeat)
	defer cancel()
	opts := s.server.Options()
	socket, err := opts.Dialer(ctx, opts.Network, opts.Addr)
	if err != nil {
		return nil // no other master is known, and the next check asks again
	}
	defer socket.Close()
	return s.leadsTo(socket)
}

func (s *subscription) sameServerAs(next *subscription) error { return s.leadsTo(*next.socket.Load()) }

// leadsTo gives errFailover if s was on a master, and socket is connected to another.
func (s *subscription) leadsTo(socket net.Conn) error {
	if s.onMaster && socket.RemoteAddr().String() != (*s.socket.Load()).RemoteAddr().String() {
		return errFailover
	}
	return nil
}

// options are those of the user's client, changed to make a single connection
// that receives announcements as messages and is closed when the subscription ends.
func (s *subscription) options() *redis.Options {
	opts := copyOptions(s.server)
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
	if followsSentinel(s.server) {
		// With ReplicaOnly each dial picks any replica, so another address is no sign
		// of a failover. A replica goes on announcing its new master's writes.
		s.onMaster = c.Hello(ctx, 2, "", "", "").Val()["role"] != "replica"
	}
	id, err := c.ClientID(ctx).Result()
	if err != nil {
		return err
	}
	args := []any{"client", "tracking", "on", "redirect", id, "bcast"}
	for _, prefix := range s.prefixes {
		args = append(args, "prefix", prefix)
	}
	return c.Do(ctx, args...).Err()
}
