package session_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/session"
)

// The bytes in this file are those of docs/format.md. Every later release must read them.
const annsBucket = "49915e0d7d4b402e3017d010bc1c0e83"

func digestOf(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token[66:]))) }

func atGoldenTime(t *testing.T) (*redis.Client, *session.Manager) {
	server := miniredis.RunT(t)
	server.SetTime(time.UnixMilli(1_800_000_000_000))
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { _ = client.Close() })
	return client, newManager(t, client, session.Options{})
}

func TestFormat_WritesGoldenBytes(t *testing.T) {
	client, m := atGoldenTime(t)
	m.ForceFallback()
	anonymous := begin(t, m, "")
	assert.Regexp(t, `^[0-9a-f]{32}\.[0-9a-f]{32}\.[0-9a-f]{32}$`, anonymous)
	assert.Equal(t, map[string]string{
		"record": "1,1800000000000,1800043200000,1800000,0", "secrets": digestOf(anonymous), "weight": "1024", "f:cart": `"tea"`,
	}, client.HGetAll(ctx, hashKey(anonymous)).Val())

	s := m.Open(anonymous)
	require.NoError(t, code.Set(ctx, s, "1234"))
	require.NoError(t, s.Login(ctx, "ann", session.LoginOptions{Device: "phone", Remember: true, Idle: 30 * time.Minute}))
	first := s.Token()
	require.NoError(t, s.Rotate(ctx))
	key, index := "s:{"+annsBucket+"}:"+idOf(first), "s:{"+annsBucket+"}:index"
	assert.Equal(t, map[string]string{
		"record": "1,1800000000000,1800043200000,1800000,1", "user": "ann", "device": "phone", "weight": "2048",
		"secrets": digestOf(s.Token()), "rotated": digestOf(first) + ":1800000030000",
		"f:cart": `"tea"`, "f:code": "\xc1\x01vd\x00\x0d1800000300000\x00\"1234\"",
	}, client.HGetAll(ctx, key).Val())
	assert.Equal(t, map[string]string{
		"record": "1,1800000000000,1800043200000,1800000,0", "secrets": digestOf(anonymous), "rotated": "",
		"successor": "sealed,1800000030000," + annsBucket + "," + idOf(first),
	}, client.HGetAll(ctx, hashKey(anonymous)).Val())
	assert.Equal(t, []redis.Z{{Score: 1_800_000_000_000_000, Member: idOf(first)}}, client.ZRangeWithScores(ctx, index, 0, -1).Val())

	ttls := map[string]time.Duration{}
	for _, key := range client.Keys(ctx, "*").Val() {
		ttls[key] = client.TTL(ctx, key).Val()
	}
	assert.Equal(t, map[string]time.Duration{
		key: 30 * time.Minute, index: 12 * time.Hour, key + ":started": 30 * time.Second, hashKey(anonymous): 30 * time.Second,
	}, ttls)
}

func TestFormat_ReadsGoldenBytes(t *testing.T) {
	client, m := atGoldenTime(t)
	id := strings.Repeat("1", 32)
	token := annsBucket + "." + id + "." + strings.Repeat("2", 32)
	require.NoError(t, client.ZAdd(ctx, indexKey(token), redis.Z{Score: 1_799_999_999_000_000, Member: id}).Err())
	require.NoError(t, client.HSet(ctx, hashKey(token), map[string]string{
		"record": "1,1799999999000,1800000060000,1800000,0", "user": "ann", "device": "phone", "secrets": digestOf(token),
		"f:cart": `"tea"`, "f:code": "\xc1\x01vd\x00\x0d1800000000000\x00\"expired\"",
		"f:count": "\xc1\x02 a later format", "f:broken": "\xc1\x01v", "unknown": "is skipped",
	}).Err())

	s := m.Open(token)
	assert.Equal(t, session.Info{
		ID: id, User: "ann", Device: "phone",
		Started: time.UnixMilli(1_799_999_999_000), LastUsed: time.UnixMilli(1_800_000_000_000), Ends: time.UnixMilli(1_800_000_060_000),
	}, outcome(s.Info(ctx)))
	assert.Equal(t, "tea", outcome(cart.Get(ctx, s)))
	assert.Equal(t, typedcache.ErrMiss, outcome(code.Get(ctx, s)))
	assert.Equal(t, 1, outcome(count.Update(ctx, s, addOne)))
	assert.ErrorIs(t, errOf(session.Field[int]{Name: "broken"}.Get(ctx, s)), typedcache.ErrCorrupt)
}
