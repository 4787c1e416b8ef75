package compress_test

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/codectest"
	"github.com/typedcache/typedcache/codec/compress"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var methods = map[string]func(codec.Codec, int) codec.Codec{"S2": compress.S2, "Zstd": compress.Zstd}

func TestCompress_KeepsTheContract(t *testing.T) {
	for name, wrap := range methods {
		for _, inner := range []codec.Codec{codec.JSON{}, codec.Msgpack{}, codec.Raw{}, compress.S2(codec.JSON{}, 0)} {
			t.Run(name, func(t *testing.T) { codectest.Run(t, wrap(inner, 0)) })
		}
	}
}

func TestCompress_EachMethodReadsTheOthers(t *testing.T) {
	noise := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, wrap := range methods {
		write := func(value string) string {
			data, err := wrap(codec.Raw{}, 100).Marshal(&value)
			require.NoError(t, err)
			for _, other := range methods {
				var got string
				require.NoError(t, other(codec.Raw{}, 1<<20).Unmarshal(data, &got))
				require.Equal(t, value, got)
			}
			return string(data)
		}
		for _, plain := range []string{"", strings.Repeat("a", 99), string(noise), "\xc1", "\x28\xb5\x2f\xfd"} {
			assert.Equal(t, plain, write(plain))
		}
		packed := write(strings.Repeat("a", 100))
		assert.Less(t, len(packed), 40)
		for end := range len(packed) + 1 {
			write(packed[:end])
		}
	}
}

// These bytes are format version 1. Every later release must read them.
func TestCompress_GoldenBytes(t *testing.T) {
	for raw, want := range map[string]string{
		"\xc1TCZ0\xc1TCZ":                               "\xc1TCZ",
		"\xc1TCZs\x64\x00a\x11\x01\x15\x00\x53":         strings.Repeat("a", 100),
		"\xc1TCZz\x28\xb5\x2f\xfd\x20\x64\x23\x03\x00a": strings.Repeat("a", 100),
	} {
		var got string
		require.NoError(t, compress.S2(codec.Raw{}, 0).Unmarshal([]byte(raw), &got))
		assert.Equal(t, want, got)
	}
}

func TestCompress_RefusesBombsBeforeAllocating(t *testing.T) {
	huge := make([]byte, 64<<20+1)
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	honest := encoder.EncodeAll(huge, nil)
	small := encoder.EncodeAll(huge[:1000], nil)
	c := compress.Zstd(codec.Raw{}, 0)
	require.NoError(t, c.Unmarshal(append([]byte("\xc1TCZz"), small...), new([]byte)))
	for bomb, tooLarge := range map[string]bool{
		"s" + string(binary.AppendUvarint(nil, 64<<20+1)):                           true,
		"z" + string(honest):                                                        true,
		"z" + string(small) + string(honest):                                        false,
		"z\x28\xb5\x2f\xfd\x00\x58" + strings.Repeat("\x02\x00\x10a", 1000):         false, // It states no size.
		"z\x28\xb5\x2f\xfd\x40\x58\x00\x00" + strings.Repeat("\x02\x00\x10a", 1000): false, // It states a small size.
		"?": false,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := c.Unmarshal([]byte("\xc1TCZ"+bomb), new([]byte))
		runtime.ReadMemStats(&after)
		require.Error(t, err)
		if tooLarge {
			require.ErrorIs(t, err, typedcache.ErrTooLarge)
		}
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2<<20))
	}
	_, err = c.Marshal(&huge)
	assert.ErrorIs(t, err, typedcache.ErrTooLarge, "what could not be read is not written")
}

func TestCompress_CanBeTurnedOnOverExistingEntries(t *testing.T) {
	client, long := cachetest.New(t).Client(), strings.Repeat("text ", 1000)
	for _, c := range []codec.Codec{codec.JSON{}, compress.S2(codec.JSON{}, 0), compress.Zstd(codec.JSON{}, 0), compress.S2(codec.JSON{}, 0)} {
		cache, err := typedcache.New[string](client, typedcache.Options{TTL: time.Hour, Codec: c})
		require.NoError(t, err)
		_, err = cache.Update(t.Context(), "k", func(old string, found bool) (string, error) {
			assert.Equal(t, c != codec.JSON{}, found && old == long)
			return long, nil
		})
		require.NoError(t, err)
	}
	assert.Less(t, client.StrLen(t.Context(), "k").Val(), int64(100))
	_, err := compress.S2(nil, 0).Marshal(&long)
	assert.ErrorContains(t, err, "nil inner codec")
}
