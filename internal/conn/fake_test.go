package conn

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/internal/work"
)

// fakeServer is a server and the network to it, behind a hook of a client that never dials.
// It runs in a synctest bubble, so its times are exact on any machine.
type fakeServer struct {
	*Conn

	mu       sync.Mutex
	values   map[string]string
	latency  time.Duration
	rate     int                // All pipelines share this many bytes a second, and 0 means no limit.
	frozen   bool               // Nothing is answered.
	paused   bool               // No pipeline with a write or a script is answered.
	stall    time.Duration      // The process stands still for so long in the next pipeline.
	refusals map[string][]error // The next commands on a key give these errors.
	poison   string             // The server hangs up on this key.

	trips                    [][]string // This has the name and the key of each command of each pipeline.
	pipelines, peakPipelines int        // These count the pipelines in flight.
	largest                  int        // This is the size of the largest pipeline.
	inFlight, peak           int        // These count the bytes in flight.
}

// refusal is an error reply.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) RedisError()     {}

func withFake(t *testing.T, timeout time.Duration, test func(t *testing.T, f *fakeServer)) {
	withFakeClient(t, redis.Options{PoolSize: 20}, timeout, test)
}

func withFakeClient(t *testing.T, options redis.Options, timeout time.Duration, test func(t *testing.T, f *fakeServer)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeServer{values: map[string]string{}, latency: time.Millisecond}
		options.Addr = "127.0.0.1:0"
		client := redis.NewClient(&options)
		defer client.Close()
		client.AddHook(redistest.Hook(f.roundTrip))
		var err error
		f.Conn, err = NewForCache(client, timeout)
		require.NoError(t, err)
		defer f.Close()
		test(t, f)
		time.Sleep(time.Hour) // This ends the pipelines that nobody waits for.
	})
}

// user returns another Conn of the same client.
func (f *fakeServer) user(t *testing.T, open func(redis.UniversalClient, time.Duration) (*Conn, error), timeout time.Duration) *Conn {
	c, err := open(f.state.user, timeout)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func (f *fakeServer) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeServer) takeTrips() (trips [][]string) {
	f.set(func() { trips, f.trips = f.trips, nil })
	return trips
}

func (f *fakeServer) roundTrip(ctx context.Context, cmds []redis.Cmder, _ func() error) error {
	f.mu.Lock()
	var trip []string
	replies, size, hangsUp := make([]any, len(cmds)), 0, false
	for i, cmd := range cmds {
		args := cmd.Args()
		replies[i] = f.answer(args)
		size += sizeOfAll(args) + sizeOf(replies[i])
		hangsUp = hangsUp || slices.Contains(args, any(f.poison))
		trip = append(trip, fmt.Sprintf("%s %.40s", args[0], args[1]))
	}
	f.trips, f.largest = append(f.trips, trip), max(f.largest, size)
	f.pipelines, f.inFlight = f.pipelines+1, f.inFlight+size
	f.peak, f.peakPipelines = max(f.peak, f.inFlight), max(f.peakPipelines, f.pipelines)
	paused := f.paused && slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool {
		return !slices.Contains([]string{"get", "mget", "pttl", "exists"}, cmd.Name())
	})
	stall := f.stall
	f.stall = 0
	f.mu.Unlock()
	time.Sleep(stall)
	defer f.set(func() { f.pipelines, f.inFlight = f.pipelines-1, f.inFlight-size })

	if paused {
		return f.outwaitPause(ctx)
	}
	if err := f.travel(ctx, size); err != nil {
		return err
	}
	if hangsUp {
		return io.EOF
	}
	for i, cmd := range cmds {
		if err, failed := replies[i].(error); failed {
			cmd.SetErr(err)
		} else {
			cmd.(*wireCmd).SetVal(replies[i])
		}
	}
	return cmds[0].Err()
}

// outwaitPause returns when go-redis would give up, which a client without deadlines does only much later.
func (f *fakeServer) outwaitPause(ctx context.Context) error {
	if !f.state.keepsDeadlines() {
		ctx = context.Background()
	}
	return cmp.Or(work.Sleep(ctx, time.Minute), os.ErrDeadlineExceeded)
}

func (f *fakeServer) travel(ctx context.Context, size int) error {
	const step = time.Millisecond
	for first := true; first || size > 0; first = false {
		f.mu.Lock()
		wait := step
		if first {
			wait = f.latency
		}
		if f.frozen {
			wait = time.Hour
		}
		if f.rate == 0 {
			size = 0
		}
		size -= f.rate / int(time.Second/step) / f.pipelines
		f.mu.Unlock()
		if err := work.Sleep(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

func (f *fakeServer) answer(args []any) any {
	lookUp := func(key any) any {
		if value, ok := f.values[key.(string)]; ok {
			return value
		}
		return nil
	}
	if key := args[1].(string); len(f.refusals[key]) > 0 {
		err := f.refusals[key][0]
		f.refusals[key] = f.refusals[key][1:]
		return err
	}
	switch args[0] {
	case "get":
		return lookUp(args[1])
	case "evalsha", "eval":
		return lookUp(args[3])
	case "mget":
		var values []any
		for _, key := range args[1:] {
			values = append(values, lookUp(key))
			if strings.HasPrefix(key.(string), "unreachable") {
				values[len(values)-1] = refusal("upstream failure")
			}
		}
		return values
	case "exists":
		return int64(len(slices.DeleteFunc(slices.Clone(args[1:]), func(key any) bool { return lookUp(key) == nil })))
	}
	return "OK"
}

func get(key string) Cmd {
	return Cmd{Name: "get", Key: key, Flags: Merge | ReadOnly | ReturnsValues}
}

var readScript = NewScript("return redis.call('GET', KEYS[1])")

func scripted(key string) Cmd {
	return Cmd{Script: readScript, Key: key, Flags: ReadOnly | ReturnsValues}
}

func set(key string, size int) Cmd {
	return Cmd{Name: "set", Key: key, Args: []any{strings.Repeat("x", size)}}
}

// fill stores count values of a size, and returns the key of each caller's number.
func (f *fakeServer) fill(prefix string, count, size int) func(i int) string {
	value, key := strings.Repeat("x", size), func(i int) string { return fmt.Sprint(prefix, i%count) }
	f.set(func() {
		for i := range count {
			f.values[key(i)] = value
		}
	})
	return key
}

func together(n int, fn func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { fn(i) })
	}
	wg.Wait()
}

func within(d time.Duration, f *fakeServer, cmd Cmd) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return f.Do(ctx, cmd).Err
}
