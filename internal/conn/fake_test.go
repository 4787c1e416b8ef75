package conn

import (
	"context"
	"fmt"
	"io"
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

// fake is a server and the link to it, behind a hook of a client that never dials.
// It lives in a synctest bubble, so its times are exact on any machine.
type fake struct {
	*Conn

	mu       sync.Mutex
	values   map[string]string
	latency  time.Duration
	rate     int                // bytes a second, shared by all exchanges; 0 means no limit
	frozen   bool               // nothing is answered
	stall    time.Duration      // for which the process stands still in the next exchange
	refusals map[string][]error // what the next commands on a key give
	poison   string             // a key on which the server hangs up

	trips          [][]string // "name key…" for each command of each exchange
	exchanges      int        // in flight
	inFlight, peak int        // bytes
}

// refusal is an error reply.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) RedisError()     {}

func withFake(t *testing.T, timeout time.Duration, test func(t *testing.T, f *fake)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{values: map[string]string{}, latency: time.Millisecond}
		client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", PoolSize: 20})
		defer client.Close()
		client.AddHook(redistest.Hook(f.roundTrip))
		var err error
		f.Conn, err = NewForCache(client, timeout)
		require.NoError(t, err)
		defer f.Close()
		test(t, f)
		time.Sleep(time.Hour) // exchanges that nobody waits for
	})
}

// user returns another Conn of the fake's client.
func (f *fake) user(t *testing.T, open func(redis.UniversalClient, time.Duration) (*Conn, error), timeout time.Duration) *Conn {
	c, err := open(f.hub.user, timeout)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func (f *fake) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) takeTrips() (trips [][]string) {
	f.set(func() { trips, f.trips = f.trips, nil })
	return trips
}

func (f *fake) roundTrip(ctx context.Context, cmds []redis.Cmder, _ func() error) error {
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
	f.trips = append(f.trips, trip)
	f.exchanges, f.inFlight = f.exchanges+1, f.inFlight+size
	f.peak = max(f.peak, f.inFlight)
	stall := f.stall
	f.stall = 0
	f.mu.Unlock()
	time.Sleep(stall)
	defer f.set(func() { f.exchanges, f.inFlight = f.exchanges-1, f.inFlight-size })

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
			cmd.(*wire).SetVal(replies[i])
		}
	}
	return cmds[0].Err()
}

func (f *fake) travel(ctx context.Context, size int) error {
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
		size -= f.rate / int(time.Second/step) / f.exchanges
		f.mu.Unlock()
		if err := work.Sleep(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

func (f *fake) answer(args []any) any {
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
	return Cmd{Name: "set", Key: key, Args: []any{strings.Repeat("x", size)}, Flags: IgnoreBreaker}
}

// fill stores count values of a size, and returns the key of each caller's number.
func (f *fake) fill(prefix string, count, size int) func(i int) string {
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

func within(d time.Duration, f *fake, cmd Cmd) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return f.Do(ctx, cmd).Err
}
