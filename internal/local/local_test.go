package local_test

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
	"github.com/typedcache/typedcache/internal/local"
	frames "github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
)

func init() { logging.Disable() }

type entry struct{ local.Item }

// rig is a Tier whose link leads to a server that says only what the test tells it
// to. It lives in a synctest bubble, which also fails a test that leaves a goroutine.
type rig struct {
	*local.Tier
	t      *testing.T
	client *redis.Client

	mu      sync.Mutex
	socket  net.Conn // the server's end of the latest link
	links   int
	mute    bool // pings get no answer
	refuses bool
	reports []error
}

func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.client = redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: r.dial})
		defer r.client.Close()
		c, err := conn.New(r.client, 0)
		require.NoError(t, err)
		r.Tier, err = local.New(c, local.Config{Prefix: "p:", MaxBytes: 1 << 20, TTL: time.Hour, Report: func(err error) {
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

func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *rig) dial(context.Context, string, string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	r.set(func() { r.socket, r.links = ours, r.links+1 })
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

func (r *rig) answer(request string) string {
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

func (r *rig) send(raw string) {
	var socket net.Conn
	r.set(func() { socket = r.socket })
	_, _ = socket.Write([]byte(raw))
	synctest.Wait()
}

func announcement(payload string) string {
	return proto.Array(proto.String("message"), proto.String("__redis__:invalidate"), payload)
}

func (r *rig) fill(keys ...string) {
	r.t.Helper()
	for _, key := range keys {
		r.Fill(r.Version(key), key, &entry{}, 100, time.Hour)
		require.NotNil(r.t, r.Get(key))
	}
}

func (r *rig) reported() (reports []error) {
	r.set(func() { reports = r.reports })
	return reports
}

func TestAnAnnouncementDropsItsKeysAndAFlushDropsAll(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.fill("a", "b", "c")
		r.send(announcement(proto.Strings("p:a", "p:b")))
		assert.Nil(t, r.Get("a"))
		assert.Nil(t, r.Get("b"))
		assert.NotNil(t, r.Get("c"))
		r.send(announcement(proto.Nil))
		assert.Nil(t, r.Get("c"))
		r.fill("c")
		assert.Empty(t, r.reported())
	})
}

func TestAnAnnouncementIsNotLostWhereverItPauses(t *testing.T) {
	whole := announcement(proto.Strings("p:other", "p:k"))
	for _, pause := range []time.Duration{1300 * time.Millisecond, 5 * time.Second} {
		for at := 1; at < len(whole); at++ {
			withRig(t, func(t *testing.T, r *rig) {
				r.fill("k")
				r.set(func() { r.mute = true }) // a pong cannot overtake the announcement
				r.send(whole[:at])
				time.Sleep(pause)
				r.send(whole[at:] + proto.Strings("pong", ""))
				assert.Nil(t, r.Get("k"), "paused after %q", whole[:at])
			})
		}
	}
}

func TestALinkNeverGoesOnAfterAFault(t *testing.T) {
	for name, fault := range map[string]func(r *rig){
		"garbage":          func(r *rig) { r.send("p:secret\r\n") },
		"an unknown kind":  func(r *rig) { r.send(proto.Strings("p:secret", "x")) },
		"an error":         func(r *rig) { r.send(proto.Error("ERR p:secret")) },
		"a strange notice": func(r *rig) { r.send(announcement(proto.Int(1))) },
		"a hang-up":        func(r *rig) { r.set(func() { _ = r.socket.Close() }) },
		"silence": func(r *rig) {
			r.set(func() { r.mute = true })
			time.Sleep(2 * time.Second)
			synctest.Wait()
			r.set(func() { r.mute = false })
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.fill("k")
				before := r.Version("late")
				fault(r)
				synctest.Wait()
				assert.Nil(t, r.Get("k"))
				require.Len(t, r.reported(), 1)
				assert.NotContains(t, r.reported()[0].Error(), "secret")

				time.Sleep(time.Second)
				assert.False(t, r.Version("k").Valid(), "this read starts the next link")
				synctest.Wait()
				r.fill("k")
				r.Fill(before, "late", &entry{}, 100, time.Hour)
				assert.Nil(t, r.Get("late"), "a ticket of the old link")
			})
		})
	}
}

func TestARefusalIsReportedOnceAndRarelyRetried(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.set(func() { r.refuses, r.links = true, 0; _ = r.socket.Close() })
		for range 150 {
			time.Sleep(100 * time.Millisecond)
			assert.False(t, r.Version("k").Valid())
		}
		assert.Len(t, r.reported(), 1)
		r.set(func() { assert.Equal(t, 2, r.links) })
	})
}

func TestAFillThatRacesADropIsRefused(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, drop := range []func(){func() { r.Drop("k") }, r.DropAll, func() { r.send(announcement(proto.Strings("p:k"))) }} {
			ticket := r.Version("k")
			drop()
			r.Fill(ticket, "k", &entry{}, 100, time.Hour)
			assert.Nil(t, r.Get("k"))
		}
	})
}

func TestAnEntryEndsWithTheShorterOfItsLives(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Fill(r.Version("short"), "short", &entry{}, 100, time.Minute)
		r.Fill(r.Version("long"), "long", &entry{}, 100, 5*time.Hour)
		time.Sleep(time.Minute)
		assert.Nil(t, r.Get("short"))
		assert.NotNil(t, r.Get("long"))
		time.Sleep(time.Hour)
		assert.Nil(t, r.Get("long"))
	})
}

func TestTheTierKeepsToMaxBytes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for i := range 100 {
			r.Fill(r.Version(fmt.Sprint(i)), fmt.Sprint(i), &entry{}, 100<<10, time.Hour)
		}
		r.Fill(r.Version("huge"), "huge", &entry{}, 2<<20, time.Hour)
		synctest.Wait()
		held := 0
		for i := range 100 {
			if r.Get(fmt.Sprint(i)) != nil {
				held++
			}
		}
		assert.InDelta(t, 8, held, 2)
		assert.Nil(t, r.Get("huge"))
	})
}

func TestClosingTheClientEndsTheTierQuietly(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.fill("k")
		require.NoError(t, r.client.Close())
		time.Sleep(2 * time.Second)
		assert.Nil(t, r.Get("k"))
		assert.False(t, r.Version("k").Valid())
		synctest.Wait()
		assert.Empty(t, r.reported())
		r.set(func() { assert.Equal(t, 1, r.links) })
	})
}

func (r *rig) values(shared bool) local.Values[[]int] {
	coder, err := value.New[[]int](value.Config{Codec: codec.JSON{}, MaxSize: 100})
	require.NoError(r.t, err)
	return local.NewValues(r.Tier, r.Tier, coder, shared)
}

func TestEachCallerGetsItsOwnValueUnlessShared(t *testing.T) {
	for shared, want := range map[bool]int{false: 1, true: 2} {
		withRig(t, func(t *testing.T, r *rig) {
			values := r.values(shared)
			values.Store(r.Version("k"), "k", local.Fetched[[]int]{Value: []int{1}, Payload: "[1]", TTL: time.Minute})
			values.Store(r.Version("gone"), "gone", local.Fetched[[]int]{NotFound: true, TTL: time.Minute})
			values.Store(r.Version("moved"), "moved", local.Fetched[[]int]{NotFound: true, TTL: time.Minute, Redirected: true})
			var first, second []int
			require.Equal(t, local.Hit, values.Lookup("k", nil, &first))
			first[0] = 2
			require.Equal(t, local.Hit, values.Lookup("k", nil, &second))
			assert.Equal(t, []int{want}, second)
			assert.Equal(t, local.NotFound, values.Lookup("gone", nil, &first))
			assert.Equal(t, local.Miss, values.Lookup("moved", nil, &first))
		})
	}
}

func TestATaggedValueEndsWithTheLinkOfItsTokens(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		another := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: r.dial})
		defer another.Close()
		c, err := conn.New(another, 0)
		require.NoError(t, err)
		tokens, err := local.New(c, r.Config)
		require.NoError(t, err)
		synctest.Wait()
		coder, err := value.New[int](value.Config{Codec: codec.JSON{}, MaxSize: 100})
		require.NoError(t, err)

		const token = "AAAAAAAAAAAAAAAA"
		values, tag := local.NewValues(r.Tier, tokens, coder, false), frames.TagOf("x")
		name, stamp := tag.Name(), frames.TagTokens(frames.AppendPair(nil, tag, token))
		values.Store(r.Version("k"), "k", local.Fetched[int]{Value: 1, Payload: "1", TagTokens: stamp, TTL: time.Minute})
		tokens.KeepToken(tokens.Version(name), name, token)
		require.Equal(t, local.Hit, values.Lookup("k", nil, new(int)))
		r.set(func() { _ = r.socket.Close() })
		synctest.Wait()
		require.NotNil(t, r.Get("k"), "its own link is up")
		assert.Equal(t, local.Miss, values.Lookup("k", nil, new(int)))
	})
}

func TestATaggedValueIsHeldOnlyWithItsTokens(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const token, newToken = "AAAAAAAAAAAAAAAA", "BBBBBBBBBBBBBBBB"
		values, tag := r.values(false), frames.TagOf("x")
		name, stamp := tag.Name(), frames.TagTokens(frames.AppendPair(nil, tag, token))
		kind := func() local.LookupStatus { return values.Lookup("k", nil, new([]int)) }
		values.Store(r.Version("k"), "k", local.Fetched[[]int]{Value: []int{1}, Payload: "[1]", TagTokens: stamp, TTL: time.Minute})
		assert.Equal(t, local.Miss, kind())
		r.KeepToken(r.Version(name), name, token)
		assert.Equal(t, local.Hit, kind())
		r.send(announcement(proto.Strings("p:" + name)))
		assert.Equal(t, local.Miss, kind())
		r.KeepToken(r.Version(name), name, newToken)
		assert.Equal(t, local.Miss, kind())
	})
}

func (r *rig) anotherTier(prefix string) *local.Tier {
	c, err := conn.New(r.client, 0)
	require.NoError(r.t, err)
	config := r.Config
	config.Prefix = prefix
	tier, err := local.New(c, config)
	require.NoError(r.t, err)
	return tier
}

func TestTiersShareALinkThatChangesWithoutAGap(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.fill("k", "sub:k")
		covered, other := r.anotherTier("p:sub:"), r.anotherTier("q:")
		assert.False(t, other.Version("k").Valid(), "nothing announces its keys yet")
		time.Sleep(100 * time.Millisecond)
		for _, tier := range []*local.Tier{covered, other} {
			tier.Fill(tier.Version("k"), "k", &entry{}, 100, time.Hour)
			require.NotNil(t, tier.Get("k"))
		}
		r.set(func() { assert.Equal(t, 2, r.links) })

		r.send(announcement(proto.Strings("p:sub:k")))
		assert.Nil(t, r.Get("sub:k"))
		assert.Nil(t, covered.Get("k"))
		covered.DropAll()
		assert.NotNil(t, other.Get("k"))
		other.Close()
		time.Sleep(100 * time.Millisecond)
		assert.NotNil(t, r.Get("k"))
		assert.Empty(t, r.reported())
	})
}

func TestWhatTheOldConnectionStillHasToAnnounceIsNotLost(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.fill("k", "kept")
		var old net.Conn
		r.set(func() { old, r.mute = r.socket, true })
		other := r.anotherTier("q:")
		defer other.Close()
		time.Sleep(100 * time.Millisecond)
		_, _ = old.Write([]byte(announcement(proto.Strings("p:k")) + proto.Strings("pong", "")))
		synctest.Wait()
		assert.Nil(t, r.Get("k"))
		assert.NotNil(t, r.Get("kept"))
	})
}
