package e2e_test

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
)

// The bytes in this file are format version 1. Every later release must read them.

func TestFormat_GoldenEntries(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p := backend{Server: s}
		for _, golden := range []struct {
			o     opts
			value answer[string]
			raw   string
		}{
			{opts{}, ok("hi"), `"hi"`},
			{opts{Codec: codec.Msgpack{}}, ok("hi"), "\xa2hi"},
			{opts{Codec: codec.Raw{}}, ok("\xc1hi"), "\xc1\x01v\x00\xc1hi"},
			{opts{Schema: "v2"}, ok("hi"), "\xc1\x01vs\x00\x02v2\x00\"hi\""},
			{opts{StaleIfError: time.Minute}, ok("hi"), "\xc1\x01vw\x00\x0560000\x00\"hi\""},
			{opts{Schema: "v2", StaleWhileRevalidate: time.Second}, ok("hi"), "\xc1\x01vs\x00\x02v2w\x00\x041000\x00\"hi\""},
			{opts{NotFoundTTL: time.Hour}, is("", typedcache.ErrNotFound), "\xc1\x01n\x00"},
			{opts{NotFoundTTL: time.Hour, Schema: "v2"}, is("", typedcache.ErrNotFound), "\xc1\x01ns\x00\x02v2\x00"},
		} {
			s.Do("flushall")
			c := open[string](t, p, golden.o)
			_, _ = c.GetOrLoad(ctx, "new", func(context.Context) (string, error) { return golden.value.value, golden.value.err })
			assert.Equal(t, golden.raw, p.raw("new"))
			s.Do("set", "p:old", golden.raw, "ex", 3600)
			assert.Equal(t, golden.value, is(c.Get(ctx, "old")))
			assert.Equal(t, golden.value, is(c.GetEx(ctx, "old", time.Hour)))
			assert.Equal(t, golden.raw, p.raw("old"))
		}
	})
}

func TestFormat_GoldenHeadersWithTokensAndDeadlines(t *testing.T) {
	t.Parallel()
	token := regexp.MustCompile(`[A-Z2-7]{16}[0-9a-z]`)
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		now := func() int64 {
			seconds, err := s.Client().Eval(ctx, "return tonumber(redis.call('TIME')[1])", nil).Int64()
			require.NoError(t, err)
			return seconds * 1000
		}
		p, hash := backend{Server: s}, backend{s, typedcache.HashFallback}
		masked := func(p backend, key string) string { return token.ReplaceAllLiteralString(p.raw(key), "TOKEN") }

		c := staleCache(t, s, opts{StaleIfError: time.Hour, OnError: expect(t, errSource)}, "stale")
		finish := startLoad(t, c, "stale")
		assert.Equal(t, fmt.Sprintf("\xc1\x01vr\x00\x0d%dt\x00\x11TOKENw\x00\x073600000\x00\"old\"", now()+3000), masked(p, "stale"))
		finish("", errSource)
		assert.Equal(t, fmt.Sprintf("\xc1\x01vr\x00\x0d%dw\x00\x073600000\x00\"old\"", now()+1000), p.raw("stale"))

		finish = startLoad(t, c, "leased")
		assert.Equal(t, "\xc1\x01lt\x00\x11TOKEN\x00", masked(p, "leased"))
		finish("", errSource)

		h := open[string](t, hash, opts{Schema: "v2"})
		finish = startLoad(t, h, "f")
		assert.Equal(t, fmt.Sprintf("\xc1\x01ld\x00\x0d%dt\x00\x11TOKEN\x00", now()+3000), masked(hash, "f"))
		finish("hi", nil)
		assert.Equal(t, fmt.Sprintf("\xc1\x01vd\x00\x0d%ds\x00\x02v2\x00\"hi\"", now()+3600_000), hash.raw("f"))

		hash.plant("until 2100", "\xc1\x01vd\x00\x0d4102444800000s\x00\x02v2\x00\"hi\"")
		hash.plant("until 2001", "\xc1\x01vd\x00\x0d1000000000000s\x00\x02v2\x00\"hi\"")
		assert.Equal(t, ok("hi"), is(h.Get(ctx, "until 2100")))
		assert.Same(t, miss, errOf(h.Get(ctx, "until 2001")))
	})
}

func TestFormat_LaterAttributesAreSkippedAndKept(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{StaleIfError: time.Minute})
		p.plant("k", "\xc1\x01vg\x00\x03tag\x007")
		assert.Equal(t, ok(7), is(c.GetEx(ctx, "k", time.Hour)))
		assert.Equal(t, ok(7), is(c.Get(ctx, "k")))
		assert.Contains(t, p.raw("k"), "g\x00\x03tag")
	})
}
