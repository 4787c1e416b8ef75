package local

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2/proto"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local/tracking"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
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

func TestInvalidation_DropsItsKeysAndAFlushDropsAll(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		r.fill("a", "b", "c")
		r.send(invalidation(proto.Strings("p:a", "p:b")))
		assert.Nil(t, r.lookUp("a"))
		assert.Nil(t, r.lookUp("b"))
		assert.NotNil(t, r.lookUp("c"))
		r.send(invalidation(proto.Nil))
		assert.Nil(t, r.lookUp("c"))
		r.fill("c")
		assert.Empty(t, r.reported())
	})
}

func TestInvalidation_IsNotLostWhereverItPauses(t *testing.T) {
	whole := invalidation(proto.Strings("p:other", "p:k"))
	for _, pause := range []time.Duration{1300 * time.Millisecond, 5 * time.Second} {
		for at := 1; at < len(whole); at++ {
			withRig(t, func(t *testing.T, r *tierRig) {
				r.fill("k")
				r.set(func() { r.mute = true }) // A pong cannot overtake the message.
				r.send(whole[:at])
				time.Sleep(pause)
				r.send(whole[at:] + proto.Strings("pong", ""))
				assert.Nil(t, r.lookUp("k"), "paused after %q", whole[:at])
			})
		}
	}
}

func TestTracking_NeverContinuesAfterAFault(t *testing.T) {
	for name, fault := range map[string]func(r *tierRig){
		"garbage":          func(r *tierRig) { r.send("p:secret\r\n") },
		"an unknown kind":  func(r *tierRig) { r.send(proto.Strings("p:secret", "x")) },
		"an error":         func(r *tierRig) { r.send(proto.Error("ERR p:secret")) },
		"a strange notice": func(r *tierRig) { r.send(invalidation(proto.Int(1))) },
		"a hang-up":        func(r *tierRig) { r.set(func() { _ = r.socket.Close() }) },
		"silence": func(r *tierRig) {
			r.set(func() { r.mute = true })
			time.Sleep(2 * time.Second)
			synctest.Wait()
			r.set(func() { r.mute = false })
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *tierRig) {
				r.fill("k")
				before := r.Version("late")
				fault(r)
				synctest.Wait()
				assert.Nil(t, r.lookUp("k"))
				require.Len(t, r.reported(), 1)
				assert.NotContains(t, r.reported()[0].Error(), "secret")

				time.Sleep(time.Second)
				assert.False(t, r.Version("k").Valid(), "this read starts the next connection")
				synctest.Wait()
				r.fill("k")
				r.add(before, "late", &entryMeta{}, 100, time.Hour)
				assert.Nil(t, r.lookUp("late"), "its version is from the old connection")
			})
		})
	}
}

func TestTracking_ReportsARefusalOnceAndRarelyRetries(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		r.set(func() { r.refuses, r.dials = true, 0; _ = r.socket.Close() })
		for range 150 {
			time.Sleep(100 * time.Millisecond)
			assert.False(t, r.Version("k").Valid())
		}
		assert.Len(t, r.reported(), 1)
		r.set(func() { assert.Equal(t, 2, r.dials) })
	})
}

func TestTier_RefusesAnEntryThatRacesADrop(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		for _, drop := range []func(){func() { r.Drop("k") }, r.DropAll, func() { r.send(invalidation(proto.Strings("p:k"))) }} {
			version := r.Version("k")
			drop()
			r.add(version, "k", &entryMeta{}, 100, time.Hour)
			assert.Nil(t, r.lookUp("k"))
		}
	})
}

func TestTier_UsesTheShorterTTL(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		r.add(r.Version("short"), "short", &entryMeta{}, 100, time.Minute)
		r.add(r.Version("long"), "long", &entryMeta{}, 100, 5*time.Hour)
		time.Sleep(time.Minute)
		assert.Nil(t, r.lookUp("short"))
		assert.NotNil(t, r.lookUp("long"))
		time.Sleep(time.Hour)
		assert.Nil(t, r.lookUp("long"))
	})
}

func TestTier_KeepsToMaxBytes(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		for i := range 100 {
			r.add(r.Version(fmt.Sprint(i)), fmt.Sprint(i), &entryMeta{}, 100<<10, time.Hour)
		}
		r.add(r.Version("huge"), "huge", &entryMeta{}, 2<<20, time.Hour)
		synctest.Wait()
		kept := 0
		for i := range 100 {
			if r.lookUp(fmt.Sprint(i)) != nil {
				kept++
			}
		}
		assert.InDelta(t, 8, kept, 2)
		assert.Nil(t, r.lookUp("huge"))
	})
}

func TestTier_EndsQuietlyWhenTheClientIsClosed(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		r.fill("k")
		require.NoError(t, r.client.Close())
		time.Sleep(2 * time.Second)
		assert.Nil(t, r.lookUp("k"))
		assert.False(t, r.Version("k").Valid())
		synctest.Wait()
		assert.Empty(t, r.reported())
		r.set(func() { assert.Equal(t, 1, r.dials) })
	})
}

func (r *tierRig) values(shared bool) Values[[]int] {
	coder, err := value.New[[]int](value.Config{Codec: codec.JSON{}, MaxSize: 100})
	require.NoError(r.t, err)
	return NewValues(r.Tier, r.Tier, coder, shared)
}

func TestValues_AreCopiedUnlessShared(t *testing.T) {
	for shared, want := range map[bool]int{false: 1, true: 2} {
		withRig(t, func(t *testing.T, r *tierRig) {
			values := r.values(shared)
			values.Store(r.Version("k"), "k", Fetched[[]int]{Value: []int{1}, Payload: "[1]", TTL: time.Minute})
			values.Store(r.Version("gone"), "gone", Fetched[[]int]{NotFound: true, TTL: time.Minute})
			values.Store(r.Version("moved"), "moved", Fetched[[]int]{NotFound: true, TTL: time.Minute, Redirected: true})
			var first, second []int
			require.Equal(t, Hit, values.Lookup("k", nil, &first))
			first[0] = 2
			require.Equal(t, Hit, values.Lookup("k", nil, &second))
			assert.Equal(t, []int{want}, second)
			assert.Equal(t, NotFound, values.Lookup("gone", nil, &first))
			assert.Equal(t, Miss, values.Lookup("moved", nil, &first))
		})
	}
}

func TestValues_EndWithTheTrackingOfTheirTokens(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		another := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: r.dial})
		defer another.Close()
		c, err := conn.New(another, 0)
		require.NoError(t, err)
		tokens, err := New(c, r.Config)
		require.NoError(t, err)
		synctest.Wait()
		coder, err := value.New[int](value.Config{Codec: codec.JSON{}, MaxSize: 100})
		require.NoError(t, err)

		const token = "AAAAAAAAAAAAAAAA"
		values, tag := NewValues(r.Tier, tokens, coder, false), entry.TagOf("x")
		name, tagTokens := tag.Name(), entry.TagTokens(entry.AppendPair(nil, tag, token))
		values.Store(r.Version("k"), "k", Fetched[int]{Value: 1, Payload: "1", TagTokens: tagTokens, TTL: time.Minute})
		tokens.KeepToken(tokens.Version(name), name, token)
		require.Equal(t, Hit, values.Lookup("k", nil, new(int)))
		r.set(func() { _ = r.socket.Close() })
		synctest.Wait()
		require.NotNil(t, r.lookUp("k"), "its own connection is up")
		assert.Equal(t, Miss, values.Lookup("k", nil, new(int)))
	})
}

func TestValues_AreServedOnlyWithTheirTokens(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		const token, newToken = "AAAAAAAAAAAAAAAA", "BBBBBBBBBBBBBBBB"
		values, tag := r.values(false), entry.TagOf("x")
		name, tagTokens := tag.Name(), entry.TagTokens(entry.AppendPair(nil, tag, token))
		kind := func() LookupStatus { return values.Lookup("k", nil, new([]int)) }
		values.Store(r.Version("k"), "k", Fetched[[]int]{Value: []int{1}, Payload: "[1]", TagTokens: tagTokens, TTL: time.Minute})
		assert.Equal(t, Miss, kind())
		r.KeepToken(r.Version(name), name, token)
		assert.Equal(t, Hit, kind())
		r.send(invalidation(proto.Strings("p:" + name)))
		assert.Equal(t, Miss, kind())
		r.KeepToken(r.Version(name), name, newToken)
		assert.Equal(t, Miss, kind())
	})
}

func (r *tierRig) anotherTier(prefix string) *Tier {
	c, err := conn.New(r.client, 0)
	require.NoError(r.t, err)
	config := r.Config
	config.Prefix = prefix
	tier, err := New(c, config)
	require.NoError(r.t, err)
	return tier
}

func TestTracking_ChangesItsPrefixesWithoutAGap(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		r.fill("k", "sub:k")
		nested, other := r.anotherTier("p:sub:"), r.anotherTier("q:")
		assert.False(t, other.Version("k").Valid(), "its keys are not tracked yet")
		time.Sleep(100 * time.Millisecond)
		for _, tier := range []*Tier{nested, other} {
			tier.add(tier.Version("k"), "k", &entryMeta{}, 100, time.Hour)
			require.NotNil(t, tier.lookUp("k"))
		}
		r.set(func() { assert.Equal(t, 2, r.dials) })

		r.send(invalidation(proto.Strings("p:sub:k")))
		assert.Nil(t, r.lookUp("sub:k"))
		assert.Nil(t, nested.lookUp("k"))
		nested.DropAll()
		assert.NotNil(t, other.lookUp("k"))
		other.Close()
		time.Sleep(100 * time.Millisecond)
		assert.NotNil(t, r.lookUp("k"))
		assert.Empty(t, r.reported())
	})
}

func TestTracking_LosesNoMessageOfTheOldSocket(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		r.fill("k", "kept")
		var old net.Conn
		r.set(func() { old, r.mute = r.socket, true })
		other := r.anotherTier("q:")
		defer other.Close()
		time.Sleep(100 * time.Millisecond)
		_, _ = old.Write([]byte(invalidation(proto.Strings("p:k")) + proto.Strings("pong", "")))
		synctest.Wait()
		assert.Nil(t, r.lookUp("k"))
		assert.NotNil(t, r.lookUp("kept"))
	})
}

// A process that thaws may run a caller before the goroutines of the tracking connection. Blocking
// the heartbeat has the same effect, since nothing pings and nothing ends the epoch.
func TestTier_ServesNothingWhileItsLastPingIsOld(t *testing.T) {
	for _, tokensOnly := range []bool{false, true} {
		withRig(t, func(t *testing.T, r *tierRig) {
			tagsClient := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: r.dial})
			defer tagsClient.Close()
			c, err := conn.New(tagsClient, 0)
			require.NoError(t, err)
			tokens, err := New(c, r.Config)
			require.NoError(t, err)
			if !tokensOnly {
				c, err = conn.New(r.client, 0)
				require.NoError(t, err)
			}
			thaw := make(chan struct{})
			freezer := c.Watch(tracking.Listener{Prefix: "p:", Changed: func(string) {}, Lost: func() {}, Tidy: func() { <-thaw }})
			defer freezer.Close()
			synctest.Wait()

			const token = "AAAAAAAAAAAAAAAA"
			values, tag := NewValues(r.Tier, tokens, r.values(false).coder, false), entry.TagOf("x")
			tagTokens := entry.TagTokens(entry.AppendPair(nil, tag, token))
			values.Store(r.Version("k"), "k", Fetched[[]int]{Value: []int{1}, Payload: "[1]", TagTokens: tagTokens, TTL: time.Minute})
			tokens.KeepToken(tokens.Version(tag.Name()), tag.Name(), token)
			require.Equal(t, Hit, values.Lookup("k", nil, new([]int)))

			time.Sleep(5 * time.Second)
			assert.Equal(t, Miss, values.Lookup("k", nil, new([]int)))
			assert.False(t, values.Contains("k"))
			close(thaw)
			time.Sleep(2 * time.Second)
			assert.Equal(t, Hit, values.Lookup("k", nil, new([]int)), "a new pong shows that nothing was missed")
		})
	}
}

func TestTracking_ReportsAPanicOfTheClientsFunctions(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		for _, options := range []redis.Options{
			{Dialer: func(context.Context, string, string) (net.Conn, error) { panic("secret") }},
			{Dialer: r.dial, OnConnect: func(context.Context, *redis.Conn) error { panic("secret") }},
			{Dialer: r.dial, CredentialsProvider: func() (string, string) { panic("secret") }},
		} {
			options.Addr = "127.0.0.1:0"
			client := redis.NewClient(&options)
			defer client.Close()
			c, err := conn.New(client, 0)
			require.NoError(t, err)
			r.set(func() { r.reports = nil })
			tier, err := New(c, r.Config)
			require.NoError(t, err)
			synctest.Wait()
			require.Len(t, r.reported(), 1)
			assert.ErrorContains(t, r.reported()[0], "panicked with a string")
			assert.False(t, tier.Version("k").Valid())
		}
	})
}

func TestTier_FreesExpiredEntries(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		r.add(r.Version("k"), "k", &entryMeta{}, 100, time.Minute)
		require.Equal(t, 1, r.entries.EstimatedSize())
		time.Sleep(3 * time.Minute)
		assert.Zero(t, r.entries.EstimatedSize())
	})
}
