package local

import (
	"bufio"
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2/proto"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/conn"
)

func init() { logging.Disable() }

// lookUp returns the entry that may be served under key, or nil.
func (t *Tier) lookUp(key string) tierEntry {
	e, _ := t.get(key)
	return e
}

// tierRig is a Tier whose tracking connection leads to a server that sends only what the test
// wants. It runs in a synctest bubble, which also fails a test that leaves a goroutine behind.
type tierRig struct {
	*Tier
	t      *testing.T
	client *redis.Client

	mu      sync.Mutex
	socket  net.Conn // This is the server's end of the latest connection.
	dials   int
	mute    bool // Pings get no answer.
	refuses bool
	reports []error
}

func withRig(t *testing.T, test func(t *testing.T, r *tierRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &tierRig{t: t}
		r.client = redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: r.dial})
		defer r.client.Close()
		c, err := conn.New(r.client, 0)
		require.NoError(t, err)
		r.Tier, err = New(c, Config{Prefix: "p:", MaxBytes: 1 << 20, TTL: time.Hour, Report: func(err error) {
			r.set(func() { r.reports = append(r.reports, err) })
		}})
		require.NoError(t, err)
		synctest.Wait()
		test(t, r)
		// Nobody calls the Tier's Close: closing the client must be enough.
		_ = r.client.Close()
		time.Sleep(3 * time.Second)
	})
}

func (r *tierRig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *tierRig) dial(context.Context, string, string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	r.set(func() { r.socket, r.dials = ours, r.dials+1 })
	// A pipe has no buffer, so replies need a goroutine of their own while a pipeline is still being written.
	replies := make(chan string, 16)
	go func() {
		for reply := range replies {
			_, _ = ours.Write([]byte(reply))
		}
	}()
	go func() {
		defer close(replies)
		for in := bufio.NewReader(ours); ; {
			request, err := proto.Read(in)
			if err != nil {
				return
			}
			if reply := r.answer(request); reply != "" {
				replies <- reply
			}
		}
	}()
	return theirs, nil
}

func (r *tierRig) answer(request string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	words, _ := proto.ReadStrings(request)
	switch command := strings.Join(words, " "); {
	case command == "client id":
		return proto.Int(7)
	case strings.HasPrefix(command, "client tracking on redirect 7 bcast prefix p:") && !r.refuses:
		return proto.Inline("OK")
	case command == "subscribe __redis__:invalidate":
		return proto.Array(proto.String("subscribe"), proto.String(words[1]), proto.Int(1))
	case command == "ping" && r.mute:
		return ""
	case command == "ping":
		return proto.Strings("pong", "")
	}
	return proto.Error("ERR unknown command")
}

func (r *tierRig) send(raw string) {
	var socket net.Conn
	r.set(func() { socket = r.socket })
	_, _ = socket.Write([]byte(raw))
	synctest.Wait()
}

func invalidation(payload string) string {
	return proto.Array(proto.String("message"), proto.String("__redis__:invalidate"), payload)
}

func (r *tierRig) fill(keys ...string) {
	r.t.Helper()
	for _, key := range keys {
		r.add(r.Version(key), key, &entryMeta{}, 100, time.Hour)
		require.NotNil(r.t, r.lookUp(key))
	}
}

func (r *tierRig) reported() (reports []error) {
	r.set(func() { reports = r.reports })
	return reports
}
