package tracking

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/typedcache/typedcache/internal/work"
)

const (
	invalidationChannel = "__redis__:invalidate"
	// noDeadline makes go-redis leave a socket's deadlines alone.
	noDeadline = -2
)

var (
	errRefused    = errors.New("the server refuses CLIENT TRACKING")
	errSlowStart  = errors.New("the server did not accept the connection in time")
	errLost       = errors.New("the connection was lost")
	errUnreadable = errors.New("the server sent something other than an invalidation message")
	errSilent     = errors.New("the server does not answer pings")
	errFailover   = errors.New("another server is now the master, according to Sentinel")
)

// subscription is one socket of a tracking connection, with a fixed set of prefixes.
//
// No read on it has a deadline. A read that timed out in the middle of a message would drop the
// part that it had read, and the rest would be mistaken for other messages. Whoever finds a
// fault calls end instead, which closes the socket.
type subscription struct {
	connection *connection
	prefixes   []string
	ctx        context.Context
	end        context.CancelCauseFunc

	client    *redis.Client
	pubSub    *redis.PubSub
	socket    atomic.Pointer[net.Conn]
	receiving sync.WaitGroup
	pongs     chan struct{}

	onMaster      bool // It is set while connecting, and only behind Sentinel.
	masterChecked time.Time
}

// subscribe returns a subscription that passes on the server's invalidation messages.
func (c *connection) subscribe(ctx context.Context, prefixes []string, limit time.Duration) (*subscription, error) {
	s := &subscription{connection: c, prefixes: prefixes, pongs: make(chan struct{}, 1), masterChecked: time.Now()}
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

func (s *subscription) connect() (err error) {
	defer recoverFromClient(&err)
	err = s.pubSub.Subscribe(s.ctx, invalidationChannel)
	if err == nil {
		_, err = s.pubSub.ReceiveTimeout(s.ctx, noDeadline)
	}
	_, refused := errors.AsType[redis.Error](err)
	switch {
	case refused && !isTemporary(err):
		return fmt.Errorf("%w: %w", errRefused, err)
	case refused, s.socket.Load() == nil:
		return err
	}
	return withoutKeys(err)
}

// isTemporary reports whether err is the reply of a server that serves nobody for the moment.
func isTemporary(err error) bool {
	return redis.IsLoadingError(err) || redis.IsClusterDownError(err) || redis.IsMasterDownError(err) ||
		redis.IsMaxClientsError(err) || redis.HasErrorPrefix(err, "BUSY ")
}

// recoverFromClient turns a panic into an error in *err. It must be deferred. The client's Dialer,
// OnConnect and credentials run on our goroutine, where a panic would end the process.
func recoverFromClient(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("a function in the client's options panicked with a %T", p)
	}
}

// close ends the subscription and waits for its goroutine. It may be called on nil.
func (s *subscription) close() {
	if s == nil {
		return
	}
	s.end(nil)
	s.receiving.Wait()
	_ = s.pubSub.Close()
	_ = s.client.Close()
}

// receive passes messages on until a read fails.
func (s *subscription) receive() error {
	for s.ctx.Err() == nil {
		received, err := s.pubSub.ReceiveTimeout(s.ctx, noDeadline)
		if isFlushNotice(err) {
			s.connection.endEpoch(true)
			continue
		}
		if err != nil {
			return withoutKeys(err)
		}
		switch message := received.(type) {
		case *redis.Pong:
			if !work.Notify(s.pongs) {
				return errUnreadable // No ping has asked for it.
			}
		case *redis.Message:
			for _, key := range message.PayloadSlice {
				s.connection.tracker.invalidate(key)
			}
		}
	}
	return s.ctx.Err()
}

// withoutKeys keeps only the network's own errors. The other errors of go-redis quote the bytes
// that it could not parse, which on this connection are keys.
func withoutKeys(err error) error {
	if err == nil {
		return nil
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op
	}
	for _, lost := range []error{io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, errLost} {
		if errors.Is(err, lost) {
			return errLost
		}
	}
	return errUnreadable
}

// check runs at each heartbeat, and returns an error if the subscription can no longer be trusted.
func (s *subscription) check() error {
	if err := s.ping(); err != nil {
		return err
	}
	// Heartbeats are not evenly spaced, so without the margin a check could come one heartbeat late.
	if !s.onMaster || time.Since(s.masterChecked) < masterCheckInterval-heartbeat/2 {
		return nil
	}
	s.masterChecked = time.Now()
	return s.checkMaster()
}

// ping waits for a pong. Invalidation messages do not count as an answer, because a connection
// that is far behind is as bad as a dead one.
func (s *subscription) ping() error {
	// Writes have no deadline either, and a write to a dead tunnel may never return.
	limit := time.AfterFunc(heartbeat, func() { s.end(errSilent) })
	defer limit.Stop()
	sentAt := time.Now()
	if err := s.pubSub.Ping(s.ctx); err != nil {
		s.end(withoutKeys(err))
	}
	select {
	case <-s.pongs:
		s.connection.markPinged(sentAt)
	case <-s.ctx.Done():
	}
	return context.Cause(s.ctx)
}

// checkMaster dials, which makes go-redis ask Sentinel where the master is. A former master keeps
// its connections for some seconds, and has no changes to report.
func (s *subscription) checkMaster() error {
	ctx, cancel := context.WithTimeout(s.ctx, heartbeat)
	defer cancel()
	opts := s.connection.server.Options()
	socket, err := opts.Dialer(ctx, opts.Network, opts.Addr)
	if err != nil {
		return nil // No other master is known, and the next check asks again.
	}
	defer socket.Close()
	return s.checkSameServer(socket)
}

// checkSameServer returns errFailover if s was on a master and socket is connected to another server.
func (s *subscription) checkSameServer(socket net.Conn) error {
	if s.onMaster && socket.RemoteAddr().String() != (*s.socket.Load()).RemoteAddr().String() {
		return errFailover
	}
	return nil
}

// options returns the options of the user's client, changed to make a single socket that receives
// invalidations as Pub/Sub messages and is closed when the subscription ends.
func (s *subscription) options() *redis.Options {
	opts := copyOptions(s.connection.server)
	opts.Protocol, opts.ReadTimeout, opts.WriteTimeout = 2, noDeadline, noDeadline
	opts.MinIdleConns, opts.PipelinePoolSize, opts.MaxRetries = 0, -1, -1
	opts.ClientSideCache, opts.ClientSideCacheConfig, opts.PushNotificationProcessor, opts.Limiter = nil, nil, nil, nil
	opts.ClientSideCacheTrackingMode, opts.ClientSideCacheable = redis.TrackingModePlain, nil
	opts.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	dial, onConnect := opts.Dialer, opts.OnConnect
	opts.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		// go-redis would reconnect before it returned an error, which would hide the missed messages.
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
	if followsSentinel(s.connection.server) {
		// With ReplicaOnly each dial picks any replica, so another address is no sign of a
		// failover. A replica goes on to report the writes of its new master.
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
