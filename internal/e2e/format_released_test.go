package e2e_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/internal/redistest"
)

type releasedLine struct {
	SKU   string `json:"sku"`
	Cents int64
}

type releasedOrder struct {
	ID     uint64
	Placed time.Time
	Note   string `json:",omitempty"`
	Lines  []releasedLine
	Labels map[string]float64
	Parent *releasedOrder
}

// restoreReleased puts on s what testdata/released/main.go stored through the first release.
func restoreReleased(t *testing.T, s *redistest.Server) {
	text, err := os.ReadFile("testdata/released/keys.json")
	require.NoError(t, err)
	var keys map[string]struct {
		Value  []byte
		Fields map[string][]byte
		TTL    time.Duration
	}
	require.NoError(t, json.Unmarshal(text, &keys))
	for name, key := range keys {
		if key.Value != nil {
			s.Do("set", name, key.Value)
		}
		for field, raw := range key.Fields {
			s.Do("hset", name, field, raw)
		}
		if key.TTL > 0 {
			s.Do("pexpire", name, key.TTL.Milliseconds())
		}
	}
}

func TestFormat_WhatTheFirstReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	want := releasedOrder{
		ID: 1 << 60, Placed: time.Unix(1_700_000_000, 5).UTC(), Note: strings.Repeat("é", 100),
		Lines: []releasedLine{{"tea", -2400}}, Labels: map[string]float64{"kg": 0.5},
		Parent: &releasedOrder{ID: 7, Placed: time.Unix(1, 0).UTC()},
	}
	assertWhole := func(t *testing.T, got releasedOrder) {
		t.Helper()
		require.NotNil(t, got.Parent)
		got.Placed, got.Parent.Placed = got.Placed.UTC(), got.Parent.Placed.UTC()
		assert.Equal(t, want, got)
	}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		restoreReleased(t, s)
		for _, o := range []opts{
			{Prefix: "json:"},
			{Prefix: "msgpack:", Codec: codec.Msgpack{}},
			{Prefix: "s2:", Codec: compress.S2(codec.Msgpack{}, 1)},
			{Prefix: "zstd:", Codec: compress.Zstd(codec.JSON{}, 1)},
			{Prefix: "schema:", Schema: "v2"},
			{Prefix: "window:", StaleIfError: time.Hour},
		} {
			c := newTyped[releasedOrder](t, s.Client(), o)
			for _, key := range []string{"set", "forever", "loaded"} {
				got, err := c.GetOrLoad(ctx, key, forbidden[releasedOrder](t))
				require.NoError(t, err)
				assertWhole(t, got)
			}
			assertTTL(t, c, "set", time.Hour)
			assert.Equal(t, ok(typedcache.NoExpiry), is(c.TTL(ctx, "forever")))
			assert.Same(t, typedcache.ErrNotFound, errOf(c.Get(ctx, "gone")))
		}
		for _, prefix := range []string{"native:", "fallback:"} {
			all, err := newHash[releasedOrder](t, s.Client(), typedcache.HashAuto, "f:", opts{Prefix: prefix}).GetAll(ctx, "hash")
			require.NoError(t, err)
			require.Len(t, all, 2)
			assertWhole(t, all["a"])
			assertWhole(t, all["b"])
		}
	})
}
