package redistest

import (
	"bytes"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Proxy passes TCP traffic to a server, and drops, delays or cuts it on cue.
type Proxy struct {
	Addr string

	listener net.Listener
	target   string
	wg       sync.WaitGroup
	delay    atomic.Int64
	silent   atomic.Bool

	forgotten sync.Map // It maps each net.Conn that was open at a call of Forget to the argument.

	mu     sync.Mutex
	conns  map[net.Conn]struct{} // It is nil after HangUp.
	lose   []byte
	toLose int
	pause  []byte
	paused time.Duration
	rate   int       // The rate is in bytes a second, and 0 means no limit.
	freeAt time.Time // The bytes so far will have passed by this time.
}

// NewProxy listens on a free port.
func NewProxy(target string) (*Proxy, error) { return newProxy(target, nil) }

func newProxy(target string, config *tls.Config) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	p := &Proxy{Addr: listener.Addr().String(), listener: listener, target: target, conns: map[net.Conn]struct{}{}}
	p.wg.Go(p.accept)
	return p, nil
}

// Proxy returns a Proxy in front of the server, and a client of it with default options.
func (s *Server) Proxy() (*Proxy, *redis.Client) {
	s.t.Helper()
	p, err := NewProxy(s.Addr)
	require.NoError(s.t, err)
	s.t.Cleanup(p.Close)
	return p, s.ClientWith(redis.Options{Addr: p.Addr})
}

// TLSProxy returns a Proxy that speaks TLS to its clients, and their options.
func (s *Server) TLSProxy() (*Proxy, redis.Options) {
	s.t.Helper()
	// httptest has a certificate for loopback, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	p, err := newProxy(s.Addr, &tls.Config{Certificates: donor.TLS.Certificates})
	require.NoError(s.t, err)
	s.t.Cleanup(p.Close)
	return p, redis.Options{Addr: p.Addr, TLSConfig: donor.Client().Transport.(*http.Transport).TLSClientConfig}
}

// Throttle makes all connections share a bandwidth of rate bytes a second.
func (p *Proxy) Throttle(rate int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rate = rate
}

// PauseBefore stops the next reply that contains text for d, just before that text.
func (p *Proxy) PauseBefore(text string, d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pause, p.paused = []byte(text), d
}

// Delay delays each reply by d, as distance would. Replies do not queue behind each other.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Silence makes the proxy swallow all bytes and close nothing, or pass them again.
// Ending it cuts the connections, since they have lost bytes.
func (p *Proxy) Silence(on bool) {
	if p.silent.Swap(on) && !on {
		p.Cut()
	}
}

// LoseReplies lets the next n requests that contain text reach the server, and
// cuts their connections in place of the replies.
func (p *Proxy) LoseReplies(n int, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.toLose, p.lose = n, []byte(text)
}

// Cut closes all open connections.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.conns {
		_ = c.Close()
	}
}

// Forget does to all open connections what a NAT does to idle ones. Neither end is notified, and
// the client's next bytes are lost. With reset, those bytes also make the proxy close the
// connection. New connections work as usual.
func (p *Proxy) Forget(reset bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.conns {
		p.forgotten.Store(c, reset)
	}
}

// HangUp closes all connections, and every later one. The port stays taken, so
// that no other test's server comes to answer on it.
func (p *Proxy) HangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.conns {
		_ = c.Close()
	}
	p.conns = nil
}

// Close stops the proxy.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.HangUp()
	p.wg.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.wg.Go(func() { p.serve(client) })
	}
}

type chunk struct {
	data []byte
	due  time.Time
}

func (p *Proxy) serve(client net.Conn) {
	defer p.drop(client)
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer p.drop(server)
	if !p.track(client, server) {
		return
	}
	var doomed atomic.Bool
	p.wg.Go(func() {
		defer p.drop(server)
		p.read(client, func(data []byte) bool {
			if p.loses(data) {
				doomed.Store(true)
			}
			_, err := server.Write(data)
			return err == nil
		})
	})
	replies := make(chan chunk, 1024)
	p.wg.Go(func() {
		defer close(replies)
		p.read(server, func(data []byte) bool {
			if doomed.Load() {
				return false
			}
			due := time.Now().Add(time.Duration(p.delay.Load()))
			at, pause := p.pauseIn(data)
			replies <- chunk{bytes.Clone(data[:at]), due}
			if at < len(data) {
				replies <- chunk{bytes.Clone(data[at:]), due.Add(pause)}
			}
			return true
		})
	})
	for reply := range replies {
		time.Sleep(time.Until(reply.due))
		if _, err := client.Write(reply.data); err != nil {
			p.drop(server)
		}
	}
}

func (p *Proxy) read(from net.Conn, pass func([]byte) bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		time.Sleep(p.travelTime(n))
		if reset, forgotten := p.forgotten.Load(from); forgotten && err == nil {
			if reset.(bool) {
				return
			}
			continue
		}
		if err != nil || !p.silent.Load() && !pass(buffer[:n]) {
			return
		}
	}
}

// travelTime reserves bandwidth for size bytes, and returns the time until they have passed.
func (p *Proxy) travelTime(size int) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rate == 0 {
		return 0
	}
	wait := max(time.Until(p.freeAt), 0) + time.Duration(size)*time.Second/time.Duration(p.rate)
	p.freeAt = time.Now().Add(wait)
	return wait
}

// pauseIn returns where in a reply to pause, or its length.
func (p *Proxy) pauseIn(reply []byte) (at int, d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at = bytes.Index(reply, p.pause)
	if p.pause == nil || at < 0 {
		return len(reply), 0
	}
	p.pause = nil
	return at, p.paused
}

func (p *Proxy) loses(request []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	lose := p.toLose > 0 && bytes.Contains(request, p.lose)
	if lose {
		p.toLose--
	}
	return lose
}

func (p *Proxy) track(conns ...net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		return false
	}
	for _, c := range conns {
		p.conns[c] = struct{}{}
	}
	return true
}

func (p *Proxy) drop(c net.Conn) {
	_ = c.Close()
	p.forgotten.Delete(c)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, c)
}
