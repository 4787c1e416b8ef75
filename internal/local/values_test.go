package local

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2/proto"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
)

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
