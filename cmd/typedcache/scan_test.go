package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// scanned is the JSON of scan, as a script would read it.
type scanned struct {
	Keys, Entries, Bytes int
	OtherKeys            int `json:"other_keys"`
	States               map[string]struct{ Entries int }
	TTLs                 []struct{ Entries int }
	Largest              []shown
	Zstd                 saving
}

func (s site) scan(args ...string) scanned {
	s.t.Helper()
	return parsed[scanned](s.t, s.run(append([]string{"-json", "scan"}, args...)...).done(s.t))
}

func numbered[T any](n int, value T) map[string]T {
	values := map[string]T{}
	for i := range n {
		values[fmt.Sprint(i)] = value
	}
	return values
}

func TestScan_CountsEveryEntryOnEveryNode(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		tags := s.newTags()
		c := newCache[string](s, typedcache.Options{Tags: tags, StaleIfError: time.Hour})
		require.NoError(t, c.Set(ctx, "stale", "", typedcache.WithTTL(time.Minute)))
		s.Advance(2 * time.Minute)
		require.NoError(t, c.SetMany(ctx, numbered(1200, "tea")))
		// These have the longest headers, and together more tags than a batch takes.
		many := make([]string, entry.MaxTags)
		for i := range many {
			many[i] = fmt.Sprint(i)
		}
		long := map[string]string{}
		for i := range 11 {
			long[fmt.Sprint("{long}", i)] = strings.Repeat("x", i)
		}
		require.NoError(t, c.SetMany(ctx, long, typedcache.WithTags(many...), typedcache.WithTTL(5*time.Hour)))
		require.NoError(t, c.Set(ctx, "valid", "", typedcache.WithTags("1")))
		require.NoError(t, tags.Invalidate(ctx, "500"))
		require.NoError(t, s.newHash(typedcache.HashAuto).SetMany(ctx, "h", numbered(600, product{}), typedcache.WithTTL(5*time.Minute)))
		s.do("set", "p:torn", "\xc1\x01vs\xff\xff"+strings.Repeat("x", 1000))
		s.do("rpush", "p:list", 1)
		s.do("set", "elsewhere", 1)

		got := s.scan("p:", "-tags", "tag:")
		assert.Equal(t, []int{1216, 1, 1814}, []int{got.Keys, got.OtherKeys, got.Entries})
		assert.Equal(t, map[string]struct{ Entries int }{"hit": {1801}, "stale": {1}, "invalidated": {11}, "corrupt": {1}}, got.States)
		assert.Equal(t, []struct{ Entries int }{{1}, {0}, {600}, {1201}, {11}, {0}, {1}}, got.TTLs)
		require.Len(t, got.Largest, maxLargest)
		assert.Equal(t, []string{"p:{long}10", "p:{long}1"}, []string{got.Largest[0].Key, got.Largest[9].Key})
		assert.EqualValues(t, s.client.StrLen(ctx, "p:{long}10").Val(), got.Largest[0].Size)
		assert.Equal(t, maxSampled, got.Zstd.Sampled)
		assert.Regexp(t, `unchecked +1 .*\nAdd -tags`, s.run("scan", "p:v").done(t))
	})
}

func TestScan_TakesItsPrefixAsText(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		prefixes := []string{"a", "*", "?", "[a]", `\E`, `\a`, "\xff"}
		for _, prefix := range prefixes {
			s.do("set", prefix+"1", "12345")
		}
		for _, prefix := range prefixes {
			got := s.scan(prefix)
			assert.Equal(t, []int{1, 5}, []int{got.Keys, got.Bytes}, "%q", prefix)
		}
		assert.Regexp(t, `^keys +0\n`, s.run("scan", "nothing").done(t))
	})
}

func TestScan_SaysWhatZstdWouldSave(t *testing.T) {
	s := onMiniredis(t)
	values := numbered(5, product{Name: strings.Repeat("tea ", 1000)})
	require.NoError(t, newCache[product](s, typedcache.Options{}).SetMany(ctx, values))
	promised := s.scan("p:").Zstd.After
	require.NoError(t, newCache[product](s, typedcache.Options{Codec: compress.Zstd(codec.JSON{}, 0)}).SetMany(ctx, values))
	assert.Equal(t, saving{Sampled: 5, Before: promised, After: promised}, s.scan("p:").Zstd)
}

func TestTally_IsBounded(t *testing.T) {
	t.Parallel()
	tally := newTally()
	for i := range 20_000 {
		e := storedAt(location{Key: text(fmt.Sprint(i))}, "1", i, 1000)
		tally.add(&e)
	}
	assert.Len(t, tally.Largest, maxLargest)
	assert.Len(t, tally.sample, maxSampled)
	assert.Contains(t, fmt.Sprint(tally.sample), " 19", "late entries are sampled too")
}

func TestScan_ShowsItsProgressAndClearsIt(t *testing.T) {
	s := onMiniredis(t)
	s.do("set", "p:k", 1)
	var progress, stderr strings.Builder
	p := environment{args: []string{"scan", "p:"}, redisURL: "redis://" + s.Servers[0].Addr, stdout: io.Discard, stderr: &stderr, progress: &progress}
	require.Equal(t, statusDone, p.run(ctx))
	assert.Contains(t, progress.String(), "scanning: 1 keys")
	assert.True(t, strings.HasSuffix(progress.String(), clearLine))

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	assert.Equal(t, statusFailed, p.run(cancelled))
	assert.Equal(t, "typedcache: interrupted\n", stderr.String())
}
