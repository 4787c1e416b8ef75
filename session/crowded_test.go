package session_test

import (
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

// logInTimes returns the tokens of n new sessions of ann.
func logInTimes(t *testing.T, m *session.Manager, n int) []string {
	tokens := make([]string, n)
	for i := range tokens {
		s := m.Open("")
		require.NoError(t, s.Login(ctx, "ann", noOptions))
		tokens[i] = s.Token()
	}
	return tokens
}

func TestLogin_AtMaxPerUserSendsFewCommands(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		size := 100
		if s.Real() {
			size = 1100 // That is too many for one EXISTS.
		}
		client := s.Client()
		m, tap := newManager(t, client, session.Options{MaxPerUser: size}), redistest.NewTap(client)
		commandsOfALogin := func() int {
			tap.Take()
			logInTimes(t, m, 1)
			return len(slices.Concat(tap.Take()...))
		}
		tokens := logInTimes(t, m, size)
		assert.LessOrEqual(t, commandsOfALogin(), 5)

		for _, expired := range tokens[:size/3] {
			s.Do("del", hashKey(expired))
		}
		assert.LessOrEqual(t, commandsOfALogin(), 24)
		assert.EqualValues(t, size-size/3+2, client.ZCard(ctx, indexKey(tokens[0])).Val())
	})
}

func TestLogin_AtMaxPerUserFindsExpiredSessionsInAnyOrder(t *testing.T) {
	check := func(t *testing.T, client redis.UniversalClient) {
		m := newManager(t, client, session.Options{MaxPerUser: 11})
		var live []string
		for i, token := range logInTimes(t, m, 11) {
			if slices.Contains([]int{0, 3, 4, 10}, i) {
				require.NoError(t, client.Del(ctx, hashKey(token)).Err())
			} else {
				live = append(live, token)
			}
		}
		for _, token := range append(live, logInTimes(t, m, 4)...) {
			assert.Equal(t, "ann", outcome(m.Open(token).User(ctx)))
		}
	}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) { check(t, s.Client()) })
	t.Run("a Cluster client that reads from replicas", func(t *testing.T) {
		check(t, redistest.StartCluster(t).ClientWith(redis.ClusterOptions{ReadOnly: true}))
	})
}
