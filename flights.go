package typedcache

import (
	"context"
	"crypto/rand"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/store"
)

// flights keeps track of the loads of one cache.
//
// A flight is named after its token, never after a key. By key, this could happen:
//  1. A starts a flight, and reads v1 from the source.
//  2. B writes v2 to the source, and deletes the key.
//  3. C misses, joins A's flight and receives v1.
//
// By token, C can only join A while A's lease is still in Redis.
type flights struct {
	group     singleflight.Group
	id        string // begins each of our tokens
	count     atomic.Uint64
	refreshes chan struct{}

	mu     sync.Mutex
	claims map[claim]string // to the token of the flight that holds it
}

// claim stands in for a lease, within this process, for a load that has none.
type claim struct {
	store.Ref
	// after is empty if Redis gave no lease. Otherwise it is the lease that the
	// callers outlived: they all began before this load, so it is new enough for them.
	after string
}

func newFlights() *flights {
	return &flights{id: rand.Text()[:16], refreshes: make(chan struct{}, maxRefreshes), claims: map[claim]string{}}
}

func (f *flights) newToken() string { return f.id + strconv.FormatUint(f.count.Add(1), 36) }

func (f *flights) owns(token string) bool { return strings.HasPrefix(token, f.id) }

// do joins the flight of that name, or starts it with fn, which must not panic.
func (f *flights) do(name string, fn func() *landing) <-chan singleflight.Result {
	return f.group.DoChan(name, func() (any, error) { return fn(), nil })
}

// claim returns the token that holds k, which is token if k was free.
func (f *flights) claim(k claim, token string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if holder, ok := f.claims[k]; ok {
		return holder
	}
	f.claims[k] = token
	return token
}

func (f *flights) unclaim(claims []claim, token string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, k := range claims {
		if f.claims[k] == token {
			delete(f.claims, k)
		}
	}
}

// forget keeps later callers out of a load of ref that has no lease to lose.
func (f *flights) forget(ref store.Ref) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.claims, claim{Ref: ref})
}

func (f *flights) forgetWhere(match func(store.Ref) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.claims, func(k claim, _ string) bool { return match(k.Ref) })
}

// loading is what a loader's context knows of its load.
type loading struct {
	outer    *loading // the load whose loader started this one
	owner    *flights
	token    string
	outcomes map[store.Ref]*outcome
	override atomic.Pointer[time.Duration]
	over     atomic.Bool
}

type loadingKey struct{}

func loadingOf(ctx context.Context) *loading {
	l, _ := ctx.Value(loadingKey{}).(*loading)
	return l
}

// isLoading reports whether ctx is that of a loader of ref, or of the holder of
// token, who would wait for itself.
func (f *flights) isLoading(ctx context.Context, ref store.Ref, token string) bool {
	for l := loadingOf(ctx); l != nil; l = l.outer {
		o := l.outcomes[ref]
		if !l.over.Load() && (l.token == token || l.owner == f && o != nil && o.won) {
			return true
		}
	}
	return false
}

// OverrideTTL sets the exact TTL of the result of the loader whose context it is
// given; if d <= 0, nothing is stored. It can shorten the life of a
// not-found but not lengthen it. With any other context it does nothing.
func OverrideTTL(ctx context.Context, d time.Duration) {
	if ctx == nil {
		return
	}
	if l := loadingOf(ctx); l != nil {
		l.override.Store(&d)
	}
}
