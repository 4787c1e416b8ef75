package e2e_test

import (
	"encoding/json"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

// The test is serial, because it counts the process's allocations.
func TestGet_AllocatesLittleMoreThanGoRedis(t *testing.T) {
	if redistest.Race {
		t.Skip("the race detector makes a sync.Pool drop items")
	}
	s := redistest.Start(t, redistest.Newest(t))
	client := redis.NewClient(&redis.Options{Addr: s.Addr}) // The clients of redistest have hooks that allocate.
	defer client.Close()
	c, key := newTyped[row](t, client, opts{}), names(1)[0]
	require.NoError(t, c.Set(ctx, key, row{"key", 1}))
	s.Do("set", "plain:"+key, `{"Key":"key","Version":1}`)

	var got row
	plain := testing.AllocsPerRun(500, func() {
		var value row
		data, _ := client.Get(ctx, "plain:"+key).Bytes()
		_ = json.Unmarshal(data, &value)
		got = value
	})
	require.Equal(t, row{"key", 1}, got)
	ours := testing.AllocsPerRun(500, func() { got, _ = c.Get(ctx, key) })
	require.Equal(t, row{"key", 1}, got)
	t.Logf("a lone hit makes %v allocations, and GET with decoding makes %v", ours, plain)
	assert.LessOrEqual(t, ours, plain+3)
}
