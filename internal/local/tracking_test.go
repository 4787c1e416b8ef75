package local

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2/proto"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/conn"
)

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
