package e2e_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/codec/encrypt"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

var (
	firstKey, secondKey = bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)

	// checkedCodecs are codecs for which a cache knows which fields are stored.
	checkedCodecs = []codec.Codec{
		codec.JSON{},
		codec.Msgpack{},
		codec.JSONFuncs(json.Marshal, json.Unmarshal),
		codec.Wrap(codec.JSON{},
			func(data []byte) ([]byte, error) { return base64.StdEncoding.AppendEncode(nil, data), nil },
			func(data []byte) ([]byte, error) { return base64.StdEncoding.AppendDecode(nil, data) }),
		codec.Fallback(encrypt.XChaCha20(compress.S2(codec.Msgpack{}, 0), firstKey), codec.JSON{}),
	}
)

// valueSite is one stored value in a Typed, a HashField or a session.
type valueSite struct {
	backend
	token string // This is the session's token, or "" for a cache.
}

func inCachesAndSessions(t *testing.T, test func(*testing.T, valueSite)) {
	everywhere(t, func(t *testing.T, p backend) { test(t, valueSite{backend: p}) })
	t.Run("session", func(t *testing.T) {
		redistest.Each(t, func(t *testing.T, s *redistest.Server) {
			test(t, valueSite{backend{Server: s}, loggedIn(t, newSessions(t, s.Client()), "").Token()})
		})
	})
}

// valueAccess is how one version of a program reaches a valueSite.
type valueAccess[T any] struct {
	get    func() (T, error)
	set    func(T) error
	update func(change func(*T)) error
}

func accessAs[T any](t *testing.T, site valueSite, c codec.Codec) valueAccess[T] {
	inPlace := func(change func(*T)) func(T, bool) (T, error) {
		return func(old T, _ bool) (T, error) { change(&old); return old, nil }
	}
	if site.token == "" {
		cache := open[T](t, site.backend, opts{Codec: c})
		return valueAccess[T]{
			get:    func() (T, error) { return cache.Get(ctx, "k") },
			set:    func(v T) error { return cache.Set(ctx, "k", v) },
			update: func(change func(*T)) error { return errOf(cache.Update(ctx, "k", inPlace(change))) },
		}
	}
	m, err := session.New(site.Client(), session.Options{Prefix: "s:", Timeout: redistest.Patience, Codec: c, OnError: expect(t)})
	require.NoError(t, err)
	field := session.Field[T]{Name: "k"}
	return valueAccess[T]{
		get:    func() (T, error) { return field.Get(ctx, m.Open(site.token)) },
		set:    func(v T) error { return field.Set(ctx, m.Open(site.token), v) },
		update: func(change func(*T)) error { return errOf(field.Update(ctx, m.Open(site.token), inPlace(change))) },
	}
}

type oneField[T any] struct{ Field T }

func TestChangedKind_IsTreatedLikeARename(t *testing.T) {
	t.Parallel()
	inCachesAndSessions(t, func(t *testing.T, site valueSite) {
		for _, c := range checkedCodecs {
			require.NoError(t, accessAs[oneField[[]byte]](t, site, c).set(oneField[[]byte]{[]byte("hello")}))
			require.ErrorIs(t, errOf(accessAs[oneField[string]](t, site, c).get()), typedcache.ErrCorrupt)

			require.NoError(t, accessAs[oneField[int]](t, site, c).set(oneField[int]{30}))
			err := errOf(accessAs[oneField[time.Duration]](t, site, c).get())
			require.ErrorIs(t, err, typedcache.ErrCorrupt)
			assert.ErrorContains(t, err, "oneField.Field")
		}
	})
}

func TestAddedField_IsNoticedBesideOneOfTheSameName(t *testing.T) {
	t.Parallel()
	type withZip struct{ Address struct{ City, Zip string } }
	type before struct {
		Billing  struct{ Address struct{ City string } }
		Shipping withZip
	}
	type after struct{ Billing, Shipping withZip }
	var want after
	want.Billing.Address.Zip = "1012"
	everywhere(t, func(t *testing.T, p backend) {
		for _, c := range checkedCodecs {
			p.remove("k")
			require.NoError(t, errOf(open[before](t, p, opts{Codec: c}).GetOrLoad(ctx, "k", returning(before{}))))
			assert.Equal(t, ok(want), is(open[after](t, p, opts{Codec: c}).GetOrLoad(ctx, "k", returning(want))))
		}
	})
}

// ownJSON is a codec whose rules a cache cannot know.
type ownJSON struct{ codec.JSON }

func TestSet_RefusesErrorsAndHiddenFieldsWithAnyCodec(t *testing.T) {
	t.Parallel()
	type invoice struct {
		Currency string
		cents    int
	}
	inCachesAndSessions(t, func(t *testing.T, site valueSite) {
		for _, c := range checkedCodecs {
			require.ErrorIs(t, accessAs[oneField[error]](t, site, c).set(oneField[error]{io.EOF}), typedcache.ErrLossy)
		}
		err := accessAs[invoice](t, site, ownJSON{}).set(invoice{"EUR", 5})
		require.ErrorIs(t, err, typedcache.ErrLossy)
		assert.ErrorContains(t, err, `Unstored: []string{"invoice.cents"},`)
	})
}

// assertRollsOut checks that each codec reads what the one before it writes, and the other way round.
func assertRollsOut(t *testing.T, site valueSite, steps ...codec.Codec) {
	t.Helper()
	for i := 1; i < len(steps); i++ {
		earlier, later := accessAs[user](t, site, steps[i-1]), accessAs[user](t, site, steps[i])
		require.NoError(t, earlier.set(user{"secret", i}))
		require.NoError(t, later.update(func(u *user) { u.Age += 10 }))
		assert.Equal(t, ok(user{"secret", i + 10}), is(earlier.get()), "step %d", i)
	}
}

func TestEncryption_IsTurnedOnWhileTwoVersionsRun(t *testing.T) {
	t.Parallel()
	plain, sealed := codec.JSON{}, encrypt.XChaCha20(codec.JSON{}, firstKey)
	inCachesAndSessions(t, func(t *testing.T, site valueSite) {
		assertRollsOut(t, site, plain, codec.Fallback(plain, sealed), codec.Fallback(sealed, plain), sealed)
		require.ErrorIs(t, errOf(accessAs[user](t, site, plain).get()), typedcache.ErrCorrupt)
		if site.token == "" {
			assert.Contains(t, site.raw("k"), "\xc1TCX")
			assert.NotContains(t, site.raw("k"), "secret")
		}

		require.NoError(t, accessAs[user](t, site, plain).set(user{Name: "secret"}))
		err := errOf(accessAs[user](t, site, sealed).get())
		require.ErrorIs(t, err, typedcache.ErrCorrupt, "plain text does not authenticate")
		assert.NotContains(t, err.Error(), "secret")
	})
}

func TestEncryption_KeyIsRotatedWhileTwoVersionsRun(t *testing.T) {
	t.Parallel()
	withKeys := func(key []byte, older ...[]byte) codec.Codec {
		return encrypt.XChaCha20(codec.Msgpack{}, key, older...)
	}
	inCachesAndSessions(t, func(t *testing.T, site valueSite) {
		assertRollsOut(t, site, withKeys(firstKey), withKeys(firstKey, secondKey), withKeys(secondKey, firstKey), withKeys(secondKey))
		err := errOf(accessAs[user](t, site, withKeys(firstKey)).get())
		require.ErrorIs(t, err, typedcache.ErrCorrupt)
		assert.ErrorContains(t, err, "a key that this program does not have")
	})
}

func TestEncryption_LoaderReplacesAChangedValue(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[string](t, p, opts{Codec: encrypt.XChaCha20(codec.Raw{}, firstKey), OnError: expect(t, typedcache.ErrCorrupt)})
		require.NoError(t, c.Set(ctx, "k", strings.Repeat("secret", 10)))
		raw := []byte(p.raw("k"))
		raw[len(raw)-20] ^= 1
		p.plant("k", string(raw))
		require.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrCorrupt)
		assert.Equal(t, ok("new"), is(c.GetOrLoad(ctx, "k", returning("new"))))
		assert.Equal(t, ok("new"), is(c.Get(ctx, "k")))
	})
}
