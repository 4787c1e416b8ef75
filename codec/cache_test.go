package codec_test

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/internal/redistest"
)

type box[T any] struct{ Value T }

var generalCodecs = []codec.Codec{
	codec.JSON{},
	codec.Msgpack{},
	compress.Zstd(codec.Msgpack{ArrayStructs: true}, 0),
	codec.Fallback(compress.S2(codec.Msgpack{}, 0), codec.JSON{}),
}

func newCache[T any](t *testing.T, client *redis.Client, opts typedcache.Options) *typedcache.Typed[T] {
	t.Helper()
	opts.TTL, opts.Timeout = time.Hour, redistest.Patience
	cache, err := typedcache.New[T](client, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

func newFields[T any](t *testing.T, client *redis.Client, opts typedcache.HashOptions) *typedcache.HashField[T] {
	t.Helper()
	opts.TTL, opts.Timeout = time.Hour, redistest.Patience
	fields, err := typedcache.NewHashField[T](client, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = fields.Close() })
	return fields
}

func errOf[T any](_ T, err error) error { return err }

func returning[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

// throughCache stores value under Verify, and returns what a Get gives.
func throughCache[T any](t *testing.T, client *redis.Client, c codec.Codec, value T, unstored ...string) T {
	t.Helper()
	cache := newCache[T](t, client, typedcache.Options{Codec: c, Verify: true, Unstored: unstored, Schema: typedcache.SchemaOf[T]()})
	defer cache.Close() // The next cache on this client may have another type.
	require.NoError(t, cache.Set(t.Context(), "k", value), "%T with %T", value, c)
	got, err := cache.Get(t.Context(), "k")
	require.NoError(t, err)
	return got
}

func TestCache_KeepsNestedAwkwardValues(t *testing.T) {
	type Row struct{ ID, Age int }
	type awkward struct {
		Row
		ID    string
		Addr  netip.Addr `json:",omitempty"`
		Big   *big.Int   `json:",omitempty"`
		Zero  *money     `json:",omitempty"`
		Total money
	}
	inner := awkward{Row{Age: 40}, "u7", netip.MustParseAddr("2001:db8::7"), big.NewInt(5000), &money{}, money{5}}
	value := map[netip.Addr][]*box[[1]awkward]{inner.Addr: {nil, {[1]awkward{inner}}}}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		for _, c := range generalCodecs {
			assert.Equal(t, value, throughCache(t, client, c, value, "Row.ID"))
			assert.Equal(t, money{5}, throughCache(t, client, c, money{5}))
			assert.Nil(t, throughCache[*Row](t, client, c, nil), "a stored null is a hit")
		}
	})
}

func TestCache_AcceptsValuesThatComeBackIntact(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		for _, c := range generalCodecs {
			set := new(lockedSet).add(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)
			var user sync.WaitGroup
			user.Go(func() { set.add(1) })
			assert.Len(t, throughCache(t, client, c, box[*lockedSet]{set}).Value.members, 12)
			user.Wait()
			assert.Len(t, throughCache(t, client, c, newClique(100)).nodes, 100)
			assert.Equal(t, "Ann", throughCache(t, client, c, member{"Ann", time.Now(), "secret"}, "member.Password").Name)
		}
	})
}

func TestMsgpack_KeepsAsMuchAsJSONOfALossyValue(t *testing.T) {
	for _, c := range generalCodecs {
		data, err := c.Marshal(&box[seconds]{seconds(time.Unix(1_700_000_000, 5))})
		require.NoError(t, err)
		var got box[seconds]
		require.NoError(t, c.Unmarshal(data, &got))
		assert.Equal(t, int64(1_700_000_000), time.Time(got.Value).Unix(), "%T", c)
	}
}

// assertLossy checks that no call stores value, and that the loss at path is reported.
func assertLossy[T any](t *testing.T, client *redis.Client, c codec.Codec, value T, path string) {
	t.Helper()
	ctx := t.Context()
	var reported []error
	cache := newCache[T](t, client, typedcache.Options{Codec: c, OnError: func(_ context.Context, err error) { reported = append(reported, err) }})
	defer cache.Close() // The next cache on this client may have another type.
	for range 2 {
		got, err := cache.GetOrLoad(ctx, "k", returning(value))
		require.NoError(t, err)
		assert.Equal(t, value, got)
	}
	require.Len(t, reported, 1, path)

	strict := newCache[T](t, client, typedcache.Options{Codec: c, Verify: true})
	fields := newFields[T](t, client, typedcache.HashOptions{Codec: c, Verify: true})
	defer strict.Close()
	defer fields.Close()
	for i, err := range []error{
		reported[0],
		cache.Set(ctx, "k", value),
		cache.SetMany(ctx, map[string]T{"k": value}),
		errOf(cache.Update(ctx, "k", func(T, bool) (T, error) { return value, nil })),
		errOf(strict.GetOrLoad(ctx, "k", returning(value))),
		fields.Set(ctx, "hash", "f", value),
		errOf(fields.GetOrLoad(ctx, "hash", "f", returning(value))),
	} {
		require.ErrorIs(t, err, typedcache.ErrLossy, "%s, call %d", path, i)
		assert.ErrorContains(t, err, path)
		assert.NotContains(t, err.Error(), "secret")
	}
	assert.ErrorIs(t, errOf(cache.Get(ctx, "k")), typedcache.ErrMiss)
	assert.ErrorIs(t, errOf(fields.Get(ctx, "hash", "f")), typedcache.ErrMiss)
}

func TestCache_DoesNotStoreValueThatWouldChange(t *testing.T) {
	type nullTime struct {
		time.Time
		Valid bool
	}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		for _, c := range generalCodecs {
			assertLossy(t, client, c, nullTime{time.Now(), true}, "nullTime.Valid")
			assertLossy(t, client, c, box[any]{errors.New("secret")}, "box.Value")
			assertLossy(t, client, c, box[fmt.Stringer]{time.March}, "box.Value")
		}
		assertLossy(t, client, codec.JSON{}, public{7, "secret"}, "public.ID")
		assertLossy(t, client, codec.JSON{}, box[string]{"secret caf\xe9"}, "box.Value")
		assertLossy(t, client, codec.JSON{}, box[any]{int64(1<<53 + 1)}, "box.Value")
	})
}

func TestSchemaOf_MakesRenamedFieldAMiss(t *testing.T) {
	type before struct{ Name string }
	type after struct{ Title string }
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ctx := t.Context()
		old := newFields[before](t, s.Client(), typedcache.HashOptions{Schema: typedcache.SchemaOf[before]()})
		renamed := newFields[after](t, s.Client(), typedcache.HashOptions{Schema: typedcache.SchemaOf[after]()})
		require.NoError(t, old.Set(ctx, "hash", "f", before{"Ann"}))
		require.ErrorIs(t, errOf(renamed.Get(ctx, "hash", "f")), typedcache.ErrMiss)
		assert.NoError(t, errOf(old.Get(ctx, "hash", "f")), "the field is hidden, not deleted")
	})
}

func TestFallback_ChangesCodecWhileTwoVersionsRun(t *testing.T) {
	steps := []codec.Codec{
		codec.JSON{},
		codec.Fallback(codec.JSON{}, codec.Msgpack{}),
		codec.Fallback(codec.Msgpack{}, codec.JSON{}),
	}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ctx, client := t.Context(), s.Client()
		for i := 1; i < len(steps); i++ {
			earlier := newFields[box[money]](t, client, typedcache.HashOptions{Codec: steps[i-1]})
			later := newFields[box[money]](t, client, typedcache.HashOptions{Codec: steps[i]})
			for _, pair := range [][2]*typedcache.HashField[box[money]]{{earlier, later}, {later, earlier}} {
				require.NoError(t, pair[0].Set(ctx, "logins", "ann", box[money]{money{5}}))
				got, err := pair[1].Get(ctx, "logins", "ann")
				require.NoError(t, err)
				assert.Equal(t, money{5}, got.Value)
			}
		}
	})
}

func TestFor_ServesOneTypeAndMayWriteNoBytes(t *testing.T) {
	c := codec.For(
		func(b *box[string]) ([]byte, error) { return []byte(b.Value), nil },
		func(data []byte) (*box[string], error) { return &box[string]{string(data)}, nil })
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		for _, wrapped := range []codec.Codec{c, compress.S2(c, 0), codec.Fallback(codec.JSON{}, c)} {
			assert.Equal(t, &box[string]{}, throughCache(t, client, wrapped, &box[string]{}))
			_, err := typedcache.New[box[string]](client, typedcache.Options{TTL: time.Hour, Codec: wrapped})
			assert.ErrorContains(t, err, "codec.For")
		}
	})
}

func TestCache_ErrorsUnwrapToTheCodecsMessage(t *testing.T) {
	fails := codec.For(
		func(text string) ([]byte, error) { return []byte(text), nil },
		func([]byte) (string, error) { return "", errors.New("secret") })
	panics := codec.Funcs(codec.Raw{}.Marshal, func([]byte, any) error { panic("secret") })
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ctx, client := t.Context(), s.Client()
		for _, c := range []codec.Codec{fails, panics, compress.Zstd(codec.Fallback(panics, fails), 0)} {
			cache := newCache[string](t, client, typedcache.Options{Codec: c})
			require.NoError(t, client.Set(ctx, "k", "text", 0).Err())
			for _, err := range []error{errOf(cache.Get(ctx, "k")), cache.Set(ctx, "other", "text")} {
				require.ErrorIs(t, err, typedcache.ErrCorrupt)
				assert.NotContains(t, err.Error(), "secret")
				for errors.Unwrap(err) != nil {
					err = errors.Unwrap(err)
				}
				assert.EqualError(t, err, "secret")
			}
		}
	})
}
