package typedcache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

var errLateWish = errors.New("it came after the loader had returned, and so had no effect: make the loader wait for its goroutines")

// loaderRun is one run of a user's loader, with what that has said and read through its context.
type loaderRun struct {
	refs     []store.Ref
	tags     *store.Tags // of its cache, or nil
	events   *events.Recorder
	returned atomic.Bool

	// The lock guards the rest until the loader has returned. From then on nothing changes.
	mu        sync.Mutex
	ttl       *time.Duration
	added     entry.TagSet
	addedFor  map[string]*entry.TagSet // by key; made at the first AddKeyTags
	inherited inheritance
}

// end must follow the loader.
func (r *loaderRun) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.returned.Store(true)
}

// update runs change under the lock, unless the loader has returned.
func (r *loaderRun) update(change func()) (inTime bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.returned.Load() {
		return false
	}
	change()
	return true
}

// wish changes the run of the loader whose context is ctx, if there is one. op names the caller.
func wish(ctx context.Context, op string, change func(*loaderRun)) {
	if ctx == nil {
		return
	}
	s, _ := ctx.Value(scopeKey{}).(scope) // scopeOf would hide a loader that has returned
	if s.run != nil && !s.run.update(func() { change(s.run) }) {
		s.run.events.Named(op).Report(ctx, nowhere, errLateWish)
	}
}

// OverrideTTL sets the exact TTL of the result of the loader whose context it is given. It can
// shorten the life of a not-found but not lengthen it. If d <= 0 the result is private: it is
// not stored, and callers who have joined the load each load for themselves. With any
// other context it does nothing.
func OverrideTTL(ctx context.Context, d time.Duration) {
	wish(ctx, "OverrideTTL", func(r *loaderRun) { r.ttl = &d })
}

// AddTags gives tags to all the results of the loader whose context it is given, even after
// that has read the source. With any other context it does nothing. If the tags are more
// than 1,000, one is empty or the cache has no Tags, the results are returned but not
// stored, and OnError is told. It is also told of a call after the loader has returned.
func AddTags(ctx context.Context, names ...string) {
	wish(ctx, "AddTags", func(r *loaderRun) { r.added.Add(names) })
}

// AddKeyTags is AddTags for one key of a batch. A key that the loader was not asked for is ignored.
func AddKeyTags(ctx context.Context, key string, names ...string) {
	wish(ctx, "AddKeyTags", func(r *loaderRun) {
		if r.addedFor == nil {
			r.addedFor = make(map[string]*entry.TagSet, len(r.refs))
			for _, ref := range r.refs {
				r.addedFor[ref.Key] = new(entry.TagSet)
			}
		}
		if set := r.addedFor[key]; set != nil {
			set.Add(names)
		}
	})
}

// ownTags returns the tags that were given to the call and those that the loader has added for key.
func (r *loaderRun) ownTags(key string, given []entry.Tag) ([]entry.Tag, error) {
	tags, err := r.added.With(given)
	if set := r.addedFor[key]; set != nil && err == nil {
		tags, err = set.With(tags)
	}
	if r.tags == nil && (len(tags) > 0 || err != nil) {
		return nil, errNoTags
	}
	return tags, err
}

func (r *loaderRun) isPrivate() bool { return r.inherited.private || r.ttl != nil && *r.ttl <= 0 }
