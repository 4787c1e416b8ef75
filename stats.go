package typedcache

import (
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2/stats"
)

// Stats counts what a cache has done since it was made. Reads count once for
// each key or field.
type Stats struct {
	Hits         uint64        // reads answered with a fresh value or a remembered not-found
	LocalHits    uint64        // the Hits that the local tier answered
	StaleHits    uint64        // stale values served; not among the Hits
	Misses       uint64        // reads for which Redis had nothing usable
	Loads        uint64        // calls of a loader
	LoadErrors   uint64        // the Loads that failed; ErrNotFound is no failure
	RedisErrors  uint64        // operations that Redis refused or did not answer, or that were skipped
	DecodeErrors uint64        // stored values that were corrupt or too large
	LoadTime     time.Duration // the sum over all Loads
}

type counters struct {
	localHits *stats.Counter // striped, since cores would queue for a single word

	redisHits, staleHits, misses                 atomic.Uint64
	loads, loadErrors, redisErrors, decodeErrors atomic.Uint64
	loadTime                                     atomic.Int64
}

func (c *counters) snapshot() Stats {
	local := c.localHits.Snapshot().Hits
	return Stats{
		Hits:         c.redisHits.Load() + local,
		LocalHits:    local,
		StaleHits:    c.staleHits.Load(),
		Misses:       c.misses.Load(),
		Loads:        c.loads.Load(),
		LoadErrors:   c.loadErrors.Load(),
		RedisErrors:  c.redisErrors.Load(),
		DecodeErrors: c.decodeErrors.Load(),
		LoadTime:     time.Duration(c.loadTime.Load()),
	}
}
