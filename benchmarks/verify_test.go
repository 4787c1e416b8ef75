package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache"
)

func TestATurnFailsIfTheCacheDidOtherWork(t *testing.T) {
	var stats typedcache.Stats
	current := func() typedcache.Stats { return stats }
	turn := func(c contender) error { return errOf(scenario{goroutines: 1}.measure(c, time.Millisecond)) }
	idle := contender{op: func(int) error { return nil }, verify: throughRedis(current)}
	local := localOnly(&lab{}, idle, current)
	assert.NoError(t, turn(idle))
	assert.NoError(t, turn(local))

	stats = typedcache.Stats{Hits: 5, LocalHits: 3, RedisErrors: 1}
	assert.ErrorContains(t, turn(idle), "failed in Redis")
	assert.ErrorContains(t, turn(local), "2 hits were not local")
}
