package encrypt_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/codectest"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/codec/encrypt"
)

var (
	oldKey = []byte("secret key number one, 32 bytes.")
	newKey = []byte("secret key number two, 32 bytes.")
)

func TestXChaCha20_KeepsTheContract(t *testing.T) {
	for _, inner := range []codec.Codec{codec.JSON{}, codec.Raw{}, compress.S2(codec.Msgpack{}, 0)} {
		codectest.Run(t, encrypt.XChaCha20(inner, oldKey))
	}
}

// Every later release must read these bytes.
func TestXChaCha20_GoldenBytes(t *testing.T) {
	const golden = "\xc1TCX\x87\xc4\x25\x61" + "a nonce of 24 characters" + "\x20\x7e\xe4\xf3\xda\x01\xad\x78\xdc\x42\x56\x4e\x78\x3a\xbd\x91\x53\x61\x01\x57"
	var got string
	require.NoError(t, encrypt.XChaCha20(codec.JSON{}, newKey, oldKey).Unmarshal([]byte(golden), &got))
	assert.Equal(t, "hi", got)

	written, err := encrypt.XChaCha20(codec.JSON{}, oldKey).Marshal(&got)
	require.NoError(t, err)
	assert.Len(t, written, len(`"hi"`)+48)
	assert.Equal(t, golden[:8], string(written[:8]))
}

func TestXChaCha20_NeverRepeatsANonce(t *testing.T) {
	c, seen := encrypt.XChaCha20(codec.Raw{}, oldKey), map[string]bool{}
	for range 1000 {
		data, err := c.Marshal(new("secret"))
		require.NoError(t, err)
		require.NotContains(t, string(data), "secret")
		seen[string(data[8:32])] = true
	}
	assert.Len(t, seen, 1000)
}

func TestXChaCha20_RefusesAnythingThatDoesNotAuthenticate(t *testing.T) {
	c := encrypt.XChaCha20(codec.Raw{}, oldKey)
	data, err := c.Marshal(new("secret"))
	require.NoError(t, err)
	foreign, err := encrypt.XChaCha20(codec.Raw{}, newKey).Marshal(new("secret"))
	require.NoError(t, err)
	inputs := [][]byte{[]byte("secret"), foreign, append(bytes.Clone(data), 0)}
	for i := range data {
		changed := bytes.Clone(data)
		changed[i] ^= 1
		inputs = append(inputs, changed, data[:i])
	}
	for _, input := range inputs {
		var got string
		err := c.Unmarshal(input, &got)
		require.Error(t, err)
		assert.Empty(t, got)
		for ; err != nil; err = errors.Unwrap(err) {
			assert.NotContains(t, err.Error(), "secret")
		}
	}
}

func TestXChaCha20_IsNotReadAsRawTextInAFallback(t *testing.T) {
	sealed := encrypt.XChaCha20(codec.Raw{}, oldKey)
	data, err := sealed.Marshal(new("secret"))
	require.NoError(t, err)
	var got string
	require.NoError(t, codec.Fallback(codec.Raw{}, sealed).Unmarshal(data, &got))
	assert.Equal(t, "secret", got)
	assert.ErrorContains(t, codec.Fallback(encrypt.XChaCha20(codec.Raw{}, newKey), codec.Raw{}).Unmarshal(data, &got), "does not have")
}

func TestXChaCha20_CopiesItsKeysAndNeverPrintsThem(t *testing.T) {
	key := bytes.Clone(oldKey)
	c := encrypt.XChaCha20(codec.Raw{}, key)
	clear(key)
	data, err := c.Marshal(new("text"))
	require.NoError(t, err)
	require.NoError(t, encrypt.XChaCha20(codec.Raw{}, oldKey).Unmarshal(data, new(string)))
	assert.NotRegexp(t, "secret|0x73, 0x65|115 101", fmt.Sprintf("%v %+v %#v", c, c, c))
}

func TestNew_RefusesInvalidEncryption(t *testing.T) {
	client := cachetest.New(t).Client()
	for cause, c := range map[string]codec.Codec{
		"key number 1 has 0":  encrypt.XChaCha20(codec.JSON{}, nil),
		"key number 1 has 64": compress.S2(encrypt.XChaCha20(codec.JSON{}, bytes.Repeat(oldKey, 2)), 0),
		"key number 3 has 31": codec.Fallback(codec.JSON{}, encrypt.XChaCha20(codec.JSON{}, newKey, oldKey, oldKey[:31])),
		"nil inner codec":     encrypt.XChaCha20(nil, oldKey),
	} {
		_, err := typedcache.New[string](client, typedcache.Options{TTL: time.Hour, Codec: c})
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "secret")
	}
}
