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
	// generationSize is the most buckets in one generation. Each limit needs two buckets, so this
	// is enough for 50,000 subjects with one limit each.
	generationSize = 100_000
	// maxOtherBuckets is the most buckets of other plans that a subject keeps. It applies to shared
	// and own counts separately, like MAX_OTHERS in lua/decide.lua.
	maxOtherBuckets = 64
	// askRedisAgain is how long a caller should wait if only the return of Redis can change a
	// decision.
	askRedisAgain = time.Second
)

// subjectID is the first half of a subject's SHA-256, so that a long subject takes no more memory
// than a short one.
type subjectID [16]byte

func idOf(subject string) subjectID {
	sum := sha256.Sum256([]byte(subject))
	return subjectID(sum[:])
}

// localLimiter is the fallback, which decides in this process while Redis is unavailable.
//
// It bounds its memory by keeping subjects in two generations. Each call moves its subject to the
// young generation. When that is full it becomes the old one, and the subjects that were still in
// the old one are forgotten.
type localLimiter struct {
	share float64
	// idleAt is the time at which all buckets are full again. It is nil if there are no buckets.
	idleAt atomic.Pointer[time.Time]

	mu           sync.Mutex
	young, old   map[subjectID][]bucket
	youngBuckets int
}

// isOutage reports whether err means that the server is unavailable or refuses commands. A caller's
// mistake is not an outage, and neither is a key that contains other data. Servers and proxies word
// their refusals in many ways, so every other error reply counts as one.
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

// decide follows the same rules as lua/decide.lua. It spends from all counts or from none, and a
// call that spends nothing changes no count.
func (f *localLimiter) decide(subject string, c decisionRequest) Result {
	id := idOf(subject)
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	stored := f.getLocked(id)

	spend := c.spend
	buckets := make([]bucket, len(c.charges))
	waits := make([]time.Duration, len(c.charges))
	for i, charge := range c.charges {
		buckets[i] = f.bucketFor(charge, stored, now)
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
		f.putLocked(id, append(buckets, otherBuckets(stored, c.charges, now)...), now)
	} else if c.spend && stored != nil {
		// Keep the subject young. If it were forgotten while it is being denied, it would get full
		// buckets.
		f.putLocked(id, stored, now)
	}
	return tightest
}

// bucketFor returns the stored bucket for c, or a new one. If another plan has used the count, the
// new bucket lacks the tokens that it used.
//
// As in lua/bucket.lua, those tokens are refilled at the new rate, from the last allowed call on. A
// denial stores nothing, so its RetryAfter would be wrong if the old rate still applied.
func (f *localLimiter) bucketFor(c charge, stored []bucket, now time.Time) bucket {
	refill, size := shareOf(c.limit, f.share)
	i := slices.IndexFunc(stored, func(b bucket) bool { return b.count == c.count })
	switch {
	case i < 0 || stored[i].used(now) <= 0:
		return newBucket(c.count, refill, size, 0, now)
	case stored[i].tokens.Limit() != refill || stored[i].tokens.Burst() != size:
		return newBucket(c.count, refill, size, stored[i].used(stored[i].last), stored[i].last)
	}
	return stored[i]
}

// otherBuckets returns the stored buckets that are not full and belong to none of charges.
func otherBuckets(stored []bucket, charges []charge, now time.Time) []bucket {
	var others []bucket
	// The key is whether a count is shared.
	kept := map[bool]int{}
	for _, b := range stored {
		kind := b.count.isShared()
		if kept[kind] < maxOtherBuckets && chargeTo(b.count, charges) == 0 && b.used(now) > 0 {
			others = append(others, b)
			kept[kind]++
		}
	}
	return others
}

// refund gives charges back, and reports whether the subject had used any of their counts.
func (f *localLimiter) refund(subject string, charges []charge) (found bool) {
	if f.empty() {
		return false
	}
	id := idOf(subject)
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	stored := f.getLocked(id)
	for i, b := range stored {
		n := chargeTo(b.count, charges)
		if n > 0 && b.used(now) > roundingSlack {
			stored[i] = newBucket(b.count, b.tokens.Limit(), b.tokens.Burst(), b.used(b.last)-float64(n), b.last)
			found = true
		}
	}
	return found
}

func (f *localLimiter) forget(subject string) {
	if f.empty() {
		return
	}
	id := idOf(subject)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.removeLocked(id)
}

// releaseIfIdle frees the buckets once all of them are full. They are kept until then, because
// otherwise a server that keeps failing and recovering would refill them each time.
func (f *localLimiter) releaseIfIdle() {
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

func (f *localLimiter) empty() bool { return f.idleAt.Load() == nil }

func (f *localLimiter) getLocked(id subjectID) []bucket {
	if buckets, ok := f.young[id]; ok {
		return buckets
	}
	return f.old[id]
}

func (f *localLimiter) putLocked(id subjectID, buckets []bucket, now time.Time) {
	f.removeLocked(id)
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

func (f *localLimiter) removeLocked(id subjectID) {
	f.youngBuckets -= len(f.young[id])
	delete(f.young, id)
	delete(f.old, id)
}
