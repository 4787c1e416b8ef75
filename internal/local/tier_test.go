package local

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2/proto"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local/tracking"
	"github.com/typedcache/typedcache/internal/store/entry"
)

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

func TestTier_FreesExpiredEntries(t *testing.T) {
	withRig(t, func(t *testing.T, r *tierRig) {
		r.add(r.Version("k"), "k", &entryMeta{}, 100, time.Minute)
		require.Equal(t, 1, r.entries.EstimatedSize())
		time.Sleep(3 * time.Minute)
		assert.Zero(t, r.entries.EstimatedSize())
	})
}
