package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

var errLoaderReturned = errors.New("it came after the loader had returned, and so had no effect: make the loader wait for its goroutines")

// loaderRun is one run of a user's loader. It collects the options that the loader sets through its
// context, and the dependencies of what the loader reads from caches.
type loaderRun struct {
	outer    *loaderRun // The loader that made the call which this one loads for, or nil.
	refs     []Ref
	tags     *tags.Group // The tags of the loader's cache, or nil.
	events   *events.Recorder
	returned atomic.Bool

	// mu guards these fields until the loader has returned. After that they never change.
	mu        sync.Mutex
	ttl       *time.Duration           // From OverrideTTL.
	addedTags entry.TagSet             // From AddTags.
	keyTags   map[string]*entry.TagSet // From AddKeyTags, by key.
	inherited inheritance
}

// end must be called when the loader has returned.
func (r *loaderRun) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.returned.Store(true)
}

// update calls fn under the lock. It reports false, and does nothing, if the loader has returned.
func (r *loaderRun) update(fn func()) (inTime bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.returned.Load() {
		return false
	}
	fn()
	return true
}

// setLoadOption calls set with the run of the loader that was given ctx, if there is one. op is
// the name of the user's call.
func setLoadOption(ctx context.Context, op string, set func(*loaderRun)) {
	if ctx == nil {
		return
	}
	s, _ := ctx.Value(scopeKey{}).(scope) // scopeOf would hide a loader that has returned.
	if s.run != nil && !s.run.update(func() { set(s.run) }) {
		s.run.events.Named(op).Report(ctx, events.NoRef, errLoaderReturned)
	}
}

// OverrideTTL sets the TTL of the results of the loader that was given ctx.
func OverrideTTL(ctx context.Context, ttl time.Duration) {
	setLoadOption(ctx, "OverrideTTL", func(r *loaderRun) { r.ttl = &ttl })
}

// AddTags gives tags to all the results of the loader that was given ctx.
func AddTags(ctx context.Context, names []string) {
	setLoadOption(ctx, "AddTags", func(r *loaderRun) { r.addedTags.Add(names) })
}

// AddKeyTags gives tags to the result for one key of the loader that was given ctx.
func AddKeyTags(ctx context.Context, key string, names []string) {
	setLoadOption(ctx, "AddKeyTags", func(r *loaderRun) {
		if r.keyTags == nil {
			r.keyTags = make(map[string]*entry.TagSet, len(r.refs))
			for _, ref := range r.refs {
				r.keyTags[ref.Key] = new(entry.TagSet)
			}
		}
		if set := r.keyTags[key]; set != nil {
			set.Add(names)
		}
	})
}

// ownTags returns the tags of the result for key, without those that it inherits. They are the
// given tags together with those that the loader has added.
func (r *loaderRun) ownTags(key string, given []entry.Tag) ([]entry.Tag, error) {
	own, err := r.addedTags.With(given)
	if set := r.keyTags[key]; set != nil && err == nil {
		own, err = set.With(own)
	}
	if r.tags == nil && (len(own) > 0 || err != nil) {
		return nil, errNoTags
	}
	return own, err
}

// findLoading returns one of refs that r or a loader above it is loading for the cache with these
// events. r may be nil.
func (r *loaderRun) findLoading(cache *events.Recorder, refs []Ref) (_ Ref, found bool) {
	for ; r != nil; r = r.outer {
		if r.events != cache || r.returned.Load() {
			continue
		}
		loading := make(map[Ref]bool, len(r.refs))
		for _, ref := range r.refs {
			loading[ref] = true
		}
		if i := slices.IndexFunc(refs, func(ref Ref) bool { return loading[ref] }); i >= 0 {
			return refs[i], true
		}
	}
	return Ref{}, false
}

// isPrivate reports whether the loader's results are only for its own caller.
func (r *loaderRun) isPrivate() bool { return r.inherited.private || r.ttl != nil && *r.ttl <= 0 }
