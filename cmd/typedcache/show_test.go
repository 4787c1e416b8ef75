package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/codec/encrypt"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// slackMillis allows for the real time that passes during a test.
const slackMillis = 60_000

func TestShow_AgreesWithExplain(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		tags := s.newTags()
		c := newCache[product](s, typedcache.Options{Tags: tags, Schema: "v2", NotFoundTTL: time.Hour, StaleIfError: time.Hour})
		agree := func(state string) shown {
			want, err := c.Explain(ctx, "k")
			require.NoError(t, err)
			got := s.show("p:k")
			assert.Equal(t, state, want.State)
			assert.Equal(t, []any{want.State, want.Reason, want.Key, want.Size, want.Tags}, []any{got.State, got.Reason, got.Key, got.Size, len(got.Tags)})
			assert.InDelta(t, want.TTL.Milliseconds(), *got.TTL, slackMillis)
			return got
		}
		agree("absent")
		require.NoError(t, errOf(c.GetOrLoad(ctx, "k", during(func() { agree("loading") }), typedcache.WithTags("a", "b"))))
		assert.Equal(t, "v2", agree("hit").Schema)
		s.Advance(70 * time.Minute)
		agree("stale")

		require.NoError(t, tags.Invalidate(ctx, "b"))
		invalidated := agree("invalidated")
		assert.JSONEq(t, `{"Name": "tea", "Price": 5}`, string(invalidated.Value))
		assert.ElementsMatch(t, []struct{ Hash, State string }{{entry.TagOf("a").Name(), "valid"}, {entry.TagOf("b").Name(), "invalidated"}}, invalidated.Tags)
		assert.Regexp(t, `state +unchecked\n.*add -tags`, s.run("show", "p:k").done(t))

		require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
			require.NoError(t, tags.Invalidate(ctx, "a"))
			assert.NotEmpty(t, agree("held").Value)
			require.NoError(t, c.Delete(ctx, "k"))
			assert.Empty(t, agree("held").Value)
			return nil
		}))
		require.Error(t, errOf(c.GetOrLoad(ctx, "k", func(context.Context) (product, error) { return product{}, typedcache.ErrNotFound })))
		agree("not found")
	})
}

func TestShow_PrintsAnEntryForPeople(t *testing.T) {
	s := onMiniredis(t)
	require.NoError(t, newCache[product](s, typedcache.Options{Schema: "v2"}).Set(ctx, "7", product{"tea & <cake>", 5}))
	assert.Regexp(t, `^key     p:7
state   hit
reason  A fresh value is stored.
ttl     1h0m0s
size    \d+ B
schema  v2
value   JSON
{
  "Name": "tea .+",
  "Price": 5
}
$`, s.run("show", "p:7").done(t))
}

func TestShow_ReadsThroughEveryCodec(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		long := product{strings.Repeat("tea ", 100_000), math.MaxInt32}
		want, err := json.Marshal(long)
		require.NoError(t, err)
		for name, inner := range map[string]codec.Codec{"JSON": codec.JSON{}, "Msgpack": codec.Msgpack{}} {
			for _, c := range []codec.Codec{inner, compress.S2(inner, 0), compress.Zstd(inner, 0)} {
				require.NoError(t, newCache[product](s, typedcache.Options{Codec: c, Plain: name == "JSON"}).Set(ctx, "k", long))
				got := s.show("p:k")
				assert.True(t, string(want) == string(got.Value), got.Encoding)
				assert.Contains(t, got.Encoding, name)
				assert.Equal(t, c != inner, strings.Contains(got.Encoding, "compressed"))
			}
		}
		require.NoError(t, newCache[string](s, typedcache.Options{Codec: codec.Raw{}}).Set(ctx, "k", "<p>tea</p>"))
		assert.Equal(t, `"<p>tea</p>"`, string(s.show("p:k").Value))
	})
}

func TestShow_SaysThatAValueIsEncrypted(t *testing.T) {
	s := onMiniredis(t)
	sealed := encrypt.XChaCha20(compress.S2(codec.JSON{}, 0), make([]byte, 32))
	require.NoError(t, newCache[product](s, typedcache.Options{Codec: sealed}).Set(ctx, "7", product{"tea", 5}))
	assert.Contains(t, s.run("show", "p:7").done(t), "value   encrypted")
	got := s.show("p:7")
	assert.Equal(t, []string{"hit", "encrypted", ""}, []string{got.State, got.Encoding, string(got.Value)})
}

// cents is kept only by its JSON, in Msgpack too.
type cents struct{ n int64 }

func (c cents) MarshalJSON() ([]byte, error)     { return json.Marshal(c.n) }
func (c *cents) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &c.n) }

func TestShow_ChangesNothingOfAMsgpackValue(t *testing.T) {
	s := onMiniredis(t)
	type awkward struct {
		At    time.Time
		Big   uint64
		Bytes []byte
		Cents cents
		ID    map[int]string
		Inf   float64
		IP    *netip.Addr
	}
	value := awkward{time.Unix(1, 0).In(time.FixedZone("", 3600)), math.MaxUint64, []byte{0, 255}, cents{1<<53 + 1}, map[int]string{7: "\xff"}, math.Inf(1), nil}
	require.NoError(t, newCache[awkward](s, typedcache.Options{Codec: codec.Msgpack{}}).Set(ctx, "k", value))
	assert.Equal(t, `{"At":"1970-01-01T00:00:01Z","Big":18446744073709551615,"Bytes":"0x00ff","Cents":9007199254740993,`+
		`"ID":{"7":"\"\\xff\""},"IP":null,"Inf":"+Inf"}`, string(s.show("p:k").Value))
}

func TestShow_ListsAndReadsTheFieldsOfAHash(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		for _, mode := range []typedcache.HashMode{typedcache.HashAuto, typedcache.HashFallback} {
			s.Flush()
			h := s.newHash(mode)
			require.NoError(t, h.Set(ctx, "h", "a", product{"tea", 5}))
			require.NoError(t, h.Set(ctx, "h", "b", product{}, typedcache.WithTTL(typedcache.NoExpiry)))
			s.do("hset", "p:h", "c", entry.Entry{Kind: entry.Value, Deadline: 1, Payload: "1"}.Encode())

			listed := s.show("p:h").Fields
			require.Len(t, listed, 2)
			for _, field := range listed {
				alone := s.show("p:h", field.Field)
				assert.Equal(t, []any{"hit", "hit", field.Size}, []any{field.State, alone.State, alone.Size})
			}
			assert.Equal(t, "absent", s.show("p:h", "c").State)
			assert.InDelta(t, time.Hour.Milliseconds(), *listed[0].TTL, slackMillis)
			assert.Nil(t, listed[1].TTL)
			assert.JSONEq(t, `{"Name": "tea", "Price": 5}`, string(s.show("p:h", "a").Value))
			assert.Equal(t, "absent", s.show("p:h", "z").State)
			assert.Equal(t, "absent", s.show("p:nothing", "z").State)
		}
	})
}

func TestShow_ListsOnlySoManyFields(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		hset := []any{"hset", "h"}
		for i := range maxListed + 7 {
			hset = append(hset, i, i)
		}
		s.do(hset...)
		out := s.run("show", "h").done(t)
		assert.Equal(t, maxListed+2, strings.Count(out, "\n"))
		assert.Contains(t, out, "and 7 more fields")
	})
}

func TestShow_SaysInOneLineWhatItCannotRead(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		listed := func(list, payload string) string {
			return entry.Entry{Kind: entry.Value, Shape: entry.ShapeOf(entry.FromSet, list), Payload: payload}.Encode()
		}
		for _, bad := range []struct{ raw, state, words string }{
			{"\xc1\x01vs\xff\xff", "corrupt", "malformed entry header"},
			{"\xc1\x02v\x00", "other schema", "later format"},
			{"\xc1\x01v\x00\xc1TCZzjunk", "corrupt", "compressed bytes are damaged"},
			{"\xc1\x01v\x00\xc1TCZs\xff\xff\xff\x7f", "hit", "over 64 MiB"},
			{listed("jabc", `{"Name":`), "corrupt", "written as JSON"},
			{listed("mabc", "\xdd\xff\xff\xff\xff"), "corrupt", "cut short"},
			{listed("mabc", strings.Repeat("\x91", 20_000)+"\x01"), "corrupt", "deep"},
			{listed("J\x01abc", `{"Name":`), "corrupt", "written as JSON"},
			{listed("J\x01abc", "eyJOYW1lIjoidGVhIn0="), "hit", "codec.Wrap"},
			{listed("M\x01abc", "\xdd\xff\xff\xff\xff"), "hit", "codec.Wrap"},
			{listed("mabc", "\xd4\x05\x00"), "hit", "without its Go type"},
			{"\xff\xfe\x00", "hit", "another codec"},
		} {
			s.do("set", "k", bad.raw)
			o := s.run("-json", "show", "k")
			o.failed(t, bad.words)
			assert.Equal(t, bad.state, parsed[shown](t, o.stdout).State, bad.words)
		}
		s.run("show", "k", "field").failed(t, "not a hash")
		s.do("rpush", "list", 1)
		s.run("show", "list").failed(t, "is a list")
	})
}

func TestShow_DoesNotFetchAHugeValue(t *testing.T) {
	s := onMiniredis(t)
	huge := strings.Repeat("x", maxValueSize+maxHeader+1)
	s.do("set", "k", huge)
	s.run("show", "k").failed(t, "64.0 MiB at most")
	s.do("hset", "h", "f", huge)
	s.run("show", "h", "f").failed(t, "64.0 MiB at most")
}

func TestShow_DoesNotIndentWhatWouldBecomeHuge(t *testing.T) {
	s := onMiniredis(t)
	deep := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)
	s.do("set", "k", deep)
	assert.True(t, strings.HasSuffix(s.run("show", "k").done(t), "\n"+deep+"\n"))
}

// runAt checks that only printable characters come out.
func TestOutput_EscapesWhatIsStored(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}} {
			value := map[string]string{hostile: hostile + "\U000e0041"}
			require.NoError(t, newCache[map[string]string](s, typedcache.Options{Codec: c, Schema: hostile}).Set(ctx, hostile, value))
			assert.Contains(t, s.run("show", "p:"+hostile).done(t), fmt.Sprintf("%q", "p:"+hostile))
			got := s.show("p:" + hostile)
			assert.Equal(t, []string{"p:" + hostile, hostile}, []string{got.Key, got.Schema})
			assert.Equal(t, value, parsed[map[string]string](t, string(got.Value)))
		}
		s.do("hset", "p:\xff", hostile+"\xff", hostile)
		assert.Contains(t, s.run("show", "p:\xff").done(t), `z\xff"`)
		assert.Equal(t, `"p:\xff"`, s.show("p:\xff", hostile+"\xff").Key)
		assert.Contains(t, s.run("scan", "p:").done(t), `\u202e`)
		assert.Contains(t, s.run("del", "p:"+hostile).done(t), `\x1b`)
		s.do("rpush", hostile, 1)
		s.run("show", hostile).failed(t, `\u009b`)
	})
}
