package ratelimit

import (
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
)

const (
	// generationSize is how many buckets a generation takes: those of 50,000 limits.
	// Two generations are kept.
	generationSize = 100_000
	// maxOthers bounds the buckets of each kind that a subject keeps from other plans,
	// as lua/decide.lua bounds its records.
	maxOthers = 64
	// askRedisAgain is how long to wait for what only Redis's return can change.
	askRedisAgain = time.Second
)

// subjectID is part of a subject's SHA-256, so that a long subject takes no more
// memory than a short one.
type subjectID [16]byte

func idOf(subject string) subjectID {
	sum := sha256.Sum256([]byte(subject))
	return subjectID(sum[:])
}

// fallback decides in this process while Redis cannot.
//
// A subject that asks moves to the young generation. When that is full it becomes
// the old one, and the subjects that were still in the old one are forgotten.
type fallback struct {
	share float64
	// idleAt is when all buckets are full again; nil if there are none.
	idleAt atomic.Pointer[time.Time]

	mu           sync.Mutex
	young, old   map[subjectID][]bucket
	youngBuckets int
}

// isOutage reports whether err is that of a server which is away or refuses, and not
// of the caller's mistake or a key that holds something else. Servers and proxies word
// their refusals freely, so any other error reply is one.
func isOutage(err error) bool {
	if err == nil {
		return false
	}
	if errors.Is(err, errs.ErrUnavailable) || errors.Is(err, conn.ErrUnknownCommand) {
		return true
	}
	_, replied := errors.AsType[redis.Error](err)
	return replied && !conn.HasCode(err, "BADSTATE", "WRONGTYPE")
}

// decide follows the rules of lua/decide.lua: all counts are spent or none, and a
// call that spends nothing changes nothing.
func (f *fallback) decide(subject string, c call) Result {
	id := idOf(subject)
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	held := f.get(id)

	spend := c.spend
	buckets := make([]bucket, len(c.charges))
	waits := make([]time.Duration, len(c.charges))
	for i, charge := range c.charges {
		buckets[i] = f.bucketFor(charge, held, now)
		waits[i] = buckets[i].wait(charge.n, now)
		spend = spend && waits[i] == 0
	}

	var tightest Result
	for i, b := range buckets {
		if spend {
			b.tokens.ReserveN(now, c.charges[i].n)
			buckets[i].last = now
		}
		r := Result{
			Allowed:    waits[i] == 0,
			Limit:      c.charges[i].limit,
			Remaining:  b.remaining(now),
			RetryAfter: waits[i],
			ResetAfter: b.timeFor(b.used(now)),
			Degraded:   true,
		}
		if i == 0 || r.tighterThan(tightest) {
			tightest = r
		}
	}

	if spend {
		f.put(id, append(buckets, otherBuckets(held, c.charges, now)...), now)
	} else if c.spend && held != nil {
		// A subject that keeps being denied must not age out, and so start afresh.
		f.put(id, held, now)
	}
	return tightest
}

// bucketFor returns the bucket of held that serves c, or a new one that lacks
// what another plan has used in the same period. As in lua/bucket.lua, that comes
// back at the new rate since the last grant: a denial stores nothing, so its
// RetryAfter would not hold if the old rate went on.
func (f *fallback) bucketFor(c charge, held []bucket, now time.Time) bucket {
	refill, size := shareOf(c.limit, f.share)
	i := slices.IndexFunc(held, func(b bucket) bool { return b.count == c.count })
	switch {
	case i < 0 || held[i].used(now) <= 0:
		return newBucket(c.count, refill, size, 0, now)
	case held[i].tokens.Limit() != refill || held[i].tokens.Burst() != size:
		return newBucket(c.count, refill, size, held[i].used(held[i].last), held[i].last)
	}
	return held[i]
}

// otherBuckets returns the buckets of held that are in use, and serve none of charges.
func otherBuckets(held []bucket, charges []charge, now time.Time) []bucket {
	var others []bucket
	kept := map[bool]int{} // by isShared
	for _, b := range held {
		kind := b.count.isShared()
		if kept[kind] < maxOthers && chargeTo(b.count, charges) == 0 && b.used(now) > 0 {
			others = append(others, b)
			kept[kind]++
		}
	}
	return others
}

// refund takes charges back, and reports whether there was any use to take back.
func (f *fallback) refund(subject string, charges []charge) (found bool) {
	if f.empty() {
		return false
	}
	id := idOf(subject)
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	held := f.get(id)
	for i, b := range held {
		n := chargeTo(b.count, charges)
		if n > 0 && b.used(now) > slack {
			held[i] = newBucket(b.count, b.tokens.Limit(), b.tokens.Burst(), b.used(b.last)-float64(n), b.last)
			found = true
		}
	}
	return found
}

func (f *fallback) forget(subject string) {
	if f.empty() {
		return
	}
	id := idOf(subject)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.remove(id)
}

// releaseIfIdle frees the memory of an outage once nothing of it counts any more.
// Until then it is kept, so that a Redis that comes and goes refills no bucket.
func (f *fallback) releaseIfIdle() {
	idleAt := f.idleAt.Load()
	if idleAt == nil || time.Now().Before(*idleAt) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idleAt.Load() == idleAt {
		f.young, f.old, f.youngBuckets = nil, nil, 0
		f.idleAt.Store(nil)
	}
}

func (f *fallback) empty() bool { return f.idleAt.Load() == nil }

// get, put and remove need the lock.

func (f *fallback) get(id subjectID) []bucket {
	if buckets, ok := f.young[id]; ok {
		return buckets
	}
	return f.old[id]
}

func (f *fallback) put(id subjectID, buckets []bucket, now time.Time) {
	f.remove(id)
	if f.young == nil || f.youngBuckets >= generationSize {
		f.young, f.old, f.youngBuckets = map[subjectID][]bucket{}, f.young, 0
	}
	f.young[id] = buckets
	f.youngBuckets += len(buckets)

	for _, b := range buckets {
		fullAt := now.Add(b.timeFor(b.used(now)))
		idleAt := f.idleAt.Load()
		if idleAt == nil || fullAt.After(*idleAt) {
			f.idleAt.Store(&fullAt)
		}
	}
}

func (f *fallback) remove(id subjectID) {
	f.youngBuckets -= len(f.young[id])
	delete(f.young, id)
	delete(f.old, id)
}
