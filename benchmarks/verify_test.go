package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache"
)

func TestMeasure_FailsIfTheCacheDidOtherWork(t *testing.T) {
	var stats typedcache.Stats
	current := func() typedcache.Stats { return stats }
	measure := func(c contender) error { return errOf(scenario{goroutines: 1}.measure(c, time.Millisecond)) }
	idle := contender{op: func(int) error { return nil }, verify: throughRedis(current)}
	local := localOnly(&lab{}, idle, current)
	assert.NoError(t, measure(idle))
	assert.NoError(t, measure(local))

	stats = typedcache.Stats{Hits: 5, LocalHits: 3, RedisErrors: 1}
	assert.ErrorContains(t, measure(idle), "failed in Redis")
	assert.ErrorContains(t, measure(local), "2 hits were not local")
}
