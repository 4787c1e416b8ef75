package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/codec/encrypt"
	"github.com/typedcache/typedcache/internal/redistest"
)

func reversedBytes(data []byte) ([]byte, error) {
	data = bytes.Clone(data)
	slices.Reverse(data)
	return data, nil
}

// layeredCodecs returns inner inside each pair of the codecs that contain another, in both orders.
func layeredCodecs(inner codec.Codec) map[string]codec.Codec {
	layers := map[string]func(codec.Codec) codec.Codec{
		"Wrap":      func(c codec.Codec) codec.Codec { return codec.Wrap(c, reversedBytes, reversedBytes) },
		"S2":        func(c codec.Codec) codec.Codec { return compress.S2(c, 0) },
		"XChaCha20": func(c codec.Codec) codec.Codec { return encrypt.XChaCha20(c, firstKey) },
		"Fallback":  func(c codec.Codec) codec.Codec { return codec.Fallback(c, codec.Msgpack{}) },
	}
	codecs := map[string]codec.Codec{}
	for outerName, outer := range layers {
		for middleName, middle := range layers {
			codecs[fmt.Sprintf("%s(%s(%T))", outerName, middleName, inner)] = outer(middle(inner))
		}
	}
	return codecs
}

func TestCodecLayers_KeepEveryCheckInAnyOrder(t *testing.T) {
	t.Parallel()
	type cart struct{ Note string }
	type cartWithCoupon struct{ Note, Coupon string }
	type renamed struct{ Text string }
	type hidden struct {
		Note  string
		cents int //nolint:unused // New must refuse it.
	}
	site := valueSite{backend: backend{Server: redistest.Start(t, "")}}
	note := strings.Repeat("long enough to be compressed, ", 100)
	for _, inner := range []codec.Codec{codec.JSON{}, codec.Msgpack{}} {
		for name, c := range layeredCodecs(inner) {
			t.Run(name, func(t *testing.T) {
				newer := accessAs[cartWithCoupon](t, site, c)
				require.NoError(t, newer.set(cartWithCoupon{note, "SALE"}))
				require.NoError(t, accessAs[cart](t, site, c).update(func(c *cart) { c.Note += "!" }))
				assert.Equal(t, ok(cartWithCoupon{note + "!", "SALE"}), is(newer.get()))
				require.ErrorIs(t, errOf(accessAs[renamed](t, site, c).get()), typedcache.ErrCorrupt)
				require.ErrorIs(t, accessAs[oneField[error]](t, site, c).set(oneField[error]{errSource}), typedcache.ErrLossy)

				_, err := typedcache.New[hidden](site.Client(), opts{TTL: time.Hour, Codec: c})
				assert.ErrorContains(t, err, `Unstored: []string{"hidden.cents"},`)
			})
		}
	}
}

func TestWrap_ErrorsOfItsFunctionsQuoteNoValue(t *testing.T) {
	t.Parallel()
	quoting := func(data []byte) ([]byte, error) { return nil, fmt.Errorf("%w on %s", errSource, data) }
	panicking := func(data []byte) ([]byte, error) { panic(string(data)) }
	inCachesAndSessions(t, func(t *testing.T, site valueSite) {
		for _, broken := range []func([]byte) ([]byte, error){quoting, panicking} {
			require.NoError(t, accessAs[user](t, site, codec.JSON{}).set(user{Name: "secret"}))
			access := accessAs[user](t, site, codec.Wrap(codec.JSON{}, broken, broken))
			readErr, writeErr := errOf(access.get()), access.set(user{Name: "secret"})
			require.ErrorIs(t, readErr, typedcache.ErrCorrupt)
			require.Error(t, writeErr)
			assert.NotContains(t, readErr.Error()+writeErr.Error(), "secret")
		}
	})
}

// Every later release must read these bytes.
func TestEncryption_GoldenEntry(t *testing.T) {
	t.Parallel()
	const header = "\xc1\x01v\x00" + "\xc1TCX\x87\xc4\x25\x61"
	const sealed = "a nonce of 24 characters" + "\x20\x7e\xe4\xf3\xda\x01\xad\x78\xdc\x42\x56\x4e\x78\x3a\xbd\x91\x53\x61\x01\x57"
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p := backend{Server: s}
		c := open[string](t, p, opts{Codec: encrypt.XChaCha20(codec.JSON{}, []byte("secret key number one, 32 bytes."))})
		p.plant("old", header+sealed)
		assert.Equal(t, ok("hi"), is(c.Get(ctx, "old")))

		require.NoError(t, c.Set(ctx, "new", "hi"))
		require.Len(t, p.raw("new"), len(header+sealed))
		assert.Equal(t, header, p.raw("new")[:len(header)])
	})
}

func TestChangedKind_IsLoadedAgain(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		for _, c := range checkedCodecs {
			p.remove("k")
			require.NoError(t, errOf(open[oneField[int]](t, p, opts{Codec: c}).GetOrLoad(ctx, "k", returning(oneField[int]{30}))))
			want := oneField[time.Duration]{30 * time.Second}
			assert.Equal(t, ok(want), is(open[oneField[time.Duration]](t, p, opts{Codec: c}).GetOrLoad(ctx, "k", returning(want))))
		}
	})
}

// swappedTransfer has a mutex, and an unmarshaler that swaps two fields. What it writes after a read is
// therefore an anagram of what it wrote before.
type swappedTransfer struct {
	mu       sync.Mutex
	from, to string
}

func (s *swappedTransfer) MarshalJSON() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.Marshal(map[string]string{"from": s.from, "to": s.to})
}

func (s *swappedTransfer) UnmarshalJSON(data []byte) error {
	var read map[string]string
	err := json.Unmarshal(data, &read)
	s.from, s.to = read["to"], read["from"]
	return err
}

func TestSet_RefusesATypeWithAMutexThatSwapsTwoFields(t *testing.T) {
	t.Parallel()
	inCachesAndSessions(t, func(t *testing.T, site valueSite) {
		for _, c := range checkedCodecs {
			access := accessAs[*swappedTransfer](t, site, c)
			require.ErrorIs(t, access.set(&swappedTransfer{from: "ann", to: "bob"}), typedcache.ErrLossy)
			require.NoError(t, access.set(&swappedTransfer{from: "ann", to: "ann"}))
		}
	})
}
