package tracking

// Each test here checks something that goredis.go assumes of go-redis. If one fails after an
// upgrade, the assumption needs a new mechanism.

import (
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGoRedis_SaysThatItIsClosedBeforeItLooksAtAnAutoPipelinersOptions(t *testing.T) {
	for _, client := range []*redis.Client{redis.NewClient(&redis.Options{}), redis.NewFailoverClient(&redis.FailoverOptions{})} {
		view := client.WithTimeout(time.Second)
		assert.False(t, isClosed(client))
		_, err := view.AutoPipelineWithOptions(&redis.AutoPipelineOptions{MaxBatchSize: -1})
		require.Error(t, err, "or each question would start one")
		require.NoError(t, client.Close())
		assert.True(t, isClosed(client))
		assert.True(t, isClosed(view))
	}
}

func TestGoRedis_MarksAFailoverClientByItsAddress(t *testing.T) {
	failover, plain := redis.NewFailoverClient(&redis.FailoverOptions{}), redis.NewClient(&redis.Options{})
	defer failover.Close()
	defer plain.Close()
	assert.True(t, followsSentinel(failover))
	assert.False(t, followsSentinel(plain))
}

func TestGoRedis_CopiesOptionsForWithTimeout(t *testing.T) {
	client := redis.NewClient(&redis.Options{DB: 3, ReadTimeout: time.Hour})
	defer client.Close()
	assert.Equal(t, 3, copyOptions(client).DB)
	assert.Equal(t, time.Hour, client.Options().ReadTimeout)
}

func TestGoRedis_PassesOnAFlushAsThisError(t *testing.T) {
	ctx, mini := t.Context(), miniredis.RunT(t)
	mini.Server().SetPreHook(func(peer *server.Peer, name string, _ ...string) bool {
		if name == "SUBSCRIBE" {
			peer.WriteRaw("*3\r\n$7\r\nmessage\r\n$1\r\nc\r\n$-1\r\n*2\r\n$4\r\npong\r\n$0\r\n\r\n")
		}
		return name == "SUBSCRIBE"
	})
	client := redis.NewClient(&redis.Options{Addr: mini.Addr(), Protocol: 2})
	defer client.Close()
	sub := client.Subscribe(ctx, "c")
	defer sub.Close()
	_, err := sub.Receive(ctx)
	assert.True(t, isFlushNotice(err), "%v", err)
	next, err := sub.Receive(ctx)
	require.NoError(t, err)
	assert.IsType(t, &redis.Pong{}, next, "the connection is still in step")
}
