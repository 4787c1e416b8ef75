package codec_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/codectest"
)

var general = map[string]codec.Codec{"JSON": codec.JSON{}, "Msgpack": codec.Msgpack{}, "ArrayStructs": codec.Msgpack{ArrayStructs: true}}

func each(t *testing.T, test func(*testing.T, codec.Codec)) {
	for name, c := range general {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

func roundTrip[T any](t *testing.T, c codec.Codec, value T) (got T, data []byte) {
	t.Helper()
	data, err := c.Marshal(&value)
	require.NoError(t, err)
	require.NoError(t, c.Unmarshal(data, &got))
	return got, data
}

func TestCodecs_KeepTheContract(t *testing.T) {
	each(t, codectest.Run)
	t.Run("Raw", func(t *testing.T) { codectest.Run(t, codec.Raw{}) })
	t.Run("JSONFuncs", func(t *testing.T) { codectest.Run(t, codec.JSONFuncs(json.Marshal, json.Unmarshal)) })
	t.Run("Wrap", func(t *testing.T) {
		same := func(data []byte) ([]byte, error) { return data, nil }
		codectest.Run(t, codec.Wrap(codec.Msgpack{}, same, same))
	})
	t.Run("Funcs", func(t *testing.T) { codectest.Run(t, codec.Funcs(json.Marshal, json.Unmarshal)) })
}

func TestCodecs_FollowJSONTags(t *testing.T) {
	type Inner struct {
		Token string `json:"-"`
	}
	type account struct {
		Inner
		Name     string `json:"n,omitempty"`
		Password string `json:"-"`
		Others   []Inner
		Balance  big.Int
		Since    time.Time
	}
	since := time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC)
	each(t, func(t *testing.T, c codec.Codec) {
		got, data := roundTrip(t, c, account{Inner{"secret"}, "x", "secret", []Inner{{"secret"}}, *big.NewInt(7), since})
		assert.NotContains(t, string(data), "secret")
		assert.NotContains(t, string(data), "Name")
		assert.Equal(t, "x 7", fmt.Sprint(got.Name, " ", &got.Balance))
		assert.True(t, since.Equal(got.Since))
	})
}

type node struct{ Next *node }

func TestCodecs_RefuseCyclesAndDeepNesting(t *testing.T) {
	ring, table, list := &node{}, map[string]any{}, []any{nil}
	var self any
	ring.Next, table["t"], list[0], self = ring, table, list, &self
	nested := func(depth int) *any {
		var v any = []any{}
		for range depth - 1 {
			v = []any{v}
		}
		return &v
	}
	type endless *endless
	var pointer endless
	pointer = &pointer
	each(t, func(t *testing.T, c codec.Codec) {
		for i, value := range []any{&ring, &table, &list, &self, &pointer, nested(10_001)} {
			_, err := c.Marshal(value)
			require.ErrorContains(t, err, "cyclic", i)
		}
		roundTrip(t, c, *nested(10_000))
	})
}

func TestCodecs_AllocateLittleForHostileInput(t *testing.T) {
	inputs := []string{
		"", "\xdd\xff\xff\xff\xff", "\xdf\xff\xff\xff\xff", "\xdb\xff\xff\xff\xff", "\xc6\xff\xff\xff\xff", "\xc9\xff\xff\xff\xff\x01",
		"\x81\xa1a\xdd\x7f\xff\xff\xff", "\x90\x90", "\xc1", "\xc7\x05\x01\xdf\xff\xff\xff\xff",
		strings.Repeat("\x91", 5e6) + "\x90", strings.Repeat("\x81\xa0", 2e6) + "\xc0", strings.Repeat("[", 5e6),
		strings.Repeat("\xdc\x10\x00", 4000) + strings.Repeat("\xc0", 4096),
	}
	each(t, func(t *testing.T, c codec.Codec) {
		for i, input := range inputs {
			data := []byte(input)
			for _, target := range []any{new(any), new([]int), new(map[string]any), new(map[string]string), new(string), new(node)} {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				require.Error(t, c.Unmarshal(data, target), "input %d into %T", i, target)
				runtime.ReadMemStats(&after)
				require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2<<20), "input %d into %T", i, target)
			}
		}
	})
}

func TestCodecs_RefuseEachOthersBytes(t *testing.T) {
	for n := -200; n < 200; n++ {
		_, asJSON := roundTrip(t, codec.JSON{}, n)
		got, asMsgpack := roundTrip(t, codec.Msgpack{}, n)
		require.Equal(t, n, got)
		require.Error(t, codec.Msgpack{}.Unmarshal(asJSON, new(int)), n)
		require.Error(t, codec.JSON{}.Unmarshal(asMsgpack, new(int)), n)
	}
}

func TestCodecs_QuoteNoValueInErrors(t *testing.T) {
	type target struct {
		N  int8
		At time.Time
	}
	each(t, func(t *testing.T, c codec.Codec) {
		for _, value := range []any{"secret", map[string]string{"N": "secret"}, map[string]string{"At": "secret"}, map[string]float64{"N": 5312.5}} {
			_, data := roundTrip(t, c, value)
			err := c.Unmarshal(data, new(target))
			require.Error(t, err)
			assert.NotRegexp(t, "secret|5312", err.Error())
		}
	})
}

func TestCodecs_ReturnErrorsForMisuse(t *testing.T) {
	for _, c := range []codec.Codec{
		codec.JSON{}, codec.Msgpack{}, codec.Raw{}, codec.Funcs(nil, nil),
		codec.For[string](nil, nil), codec.Fallback(nil), codec.JSONFuncs(json.Marshal, nil), codec.Wrap(nil, nil, nil), codec.Wrap(codec.JSON{}, nil, nil),
		codec.Fallback(codec.JSON{}, nil), codec.Fallback(codec.JSON{}, codec.Msgpack{}),
	} {
		_, err := c.Marshal(new(make(chan int)))
		require.Error(t, err)
		for _, target := range []any{nil, 1, (*string)(nil), new(chan int)} {
			require.Error(t, c.Unmarshal([]byte("\xa1x"), target))
		}
	}
}

// The msgpack package's own Skip is the second opinion on what is one whole value.
func FuzzMsgpack(f *testing.F) {
	for _, seed := range []string{"\x82\xa1a\x92\x01\xc0\xa1b\xd6\xff\x00\x00\x00\x01", "\xdd\xff\xff\xff\xff", "\xc7\x01\x01\x80", "\x81\xa4Next\x80", "1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, target := range []any{new(any), new(node), new(map[string][]int), new([]map[int]string), new(time.Time)} {
			if (codec.Msgpack{}).Unmarshal(data, target) == nil {
				rest := bytes.NewReader(data)
				require.NoError(t, msgpack.NewDecoder(rest).Skip())
				require.Zero(t, rest.Len())
				require.False(t, json.Valid(data))
			}
		}
	})
}
