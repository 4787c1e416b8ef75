package typedcache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// TagOptions configure Tags. The fields that Options has too mean the same here.
type TagOptions struct {
	// Prefix comes before the keys of the tags, and is required. It must not begin
	// the Prefix of a cache that uses the Tags, nor the other way round.
	Prefix   string
	Timeout  time.Duration
	OnError  func(ctx context.Context, err error)
	Observer Observer
}

// Tags invalidates groups of entries, in all the caches that have it, or a Tags with the
// same Prefix in any process, as their Options.Tags. It is safe for concurrent use.
type Tags struct {
	group  *store.Tags
	conn   *conn.Conn
	events *events.Recorder
	closed atomic.Bool
}

// NewTags returns Tags on client, which stays the caller's to close. Redis need not be up.
// Caches on the same client read their entries and tags in shared round trips.
func NewTags(client redis.UniversalClient, opts TagOptions) (*Tags, error) {
	if opts.Prefix == "" {
		return nil, errors.New("typedcache: NewTags: option Prefix is empty")
	}
	c, err := conn.NewPatient(client, opts.Timeout)
	if err != nil {
		return nil, fmt.Errorf("typedcache: NewTags: %w", err)
	}
	return &Tags{group: store.NewTags(c, opts.Prefix), conn: c, events: newRecorder(opts.Prefix, opts.OnError, opts.Observer)}, nil
}

// Invalidate makes every entry that has one of the tags absent, and stops running loads
// from storing such an entry, even those that learn of the tag later. It costs the same
// for any number of entries.
//
// If it fails, also because ctx has ended, it returns the error and keeps trying in the
// background. Until then the caches that share t take the entries for absent.
func (t *Tags) Invalidate(ctx context.Context, names ...string) (err error) {
	ctx, call := t.events.Begin(ctx, "Invalidate", len(names))
	defer call.End(&err)
	hashed, err := entry.TagsOf(names)
	switch {
	case err != nil:
		return call.Wrap(nowhere, err)
	case ctx == nil:
		return call.Wrap(nowhere, errs.ErrNilContext)
	case t.closed.Load():
		return call.Wrap(nowhere, ErrClosed)
	}
	err, unqueued := t.group.Invalidate(ctx, hashed)
	if unqueued != nil {
		call.Report(ctx, nowhere, unqueued)
	}
	if errs.Bare(err) {
		return err
	}
	return call.RedisError(nowhere, err)
}

// Close tries failed invalidations once more, and stops t's goroutines. Later calls of
// Invalidate give ErrClosed. The client and the caches stay open.
func (t *Tags) Close() error {
	t.closed.Store(true)
	if err := t.group.Close(); err != nil {
		t.events.Named("Close").Report(context.Background(), nowhere, err)
	}
	t.conn.Close()
	return nil
}

// checkFor says why t cannot serve a cache with that Prefix, if it cannot.
func (t *Tags) checkFor(prefix string) error {
	switch {
	case t == nil:
		return nil
	case t.group == nil:
		return errors.New("option Tags was not made by NewTags")
	case strings.HasPrefix(prefix, t.group.Prefix()) || strings.HasPrefix(t.group.Prefix(), prefix):
		return fmt.Errorf("option Prefix %q and the Prefix of Tags, %q, overlap: neither may begin the other", prefix, t.group.Prefix())
	}
	return nil
}

// groupOrNil may be called on nil.
func (t *Tags) groupOrNil() *store.Tags {
	if t == nil {
		return nil
	}
	return t.group
}

var errNoTags = errors.New("tags need a Typed with option Tags")

// WithTags gives the entries of a write or a load these tags, at most 1,000. Update adds
// them to those that the entry has. On a hit the entry's own tags decide, and naming them
// saves a round trip.
func WithTags(names ...string) Option {
	return func(s settings) settings {
		if s.has(withTags) {
			s.tags = slices.Concat(s.tags, names)
		} else {
			s.tags = names
		}
		return s.with(withTags)
	}
}

// AddTags gives tags to all the results of the loader whose context it is given, even after
// that has read the source. With any other context it does nothing. If the tags are more
// than 1,000, one is empty or the cache has no Tags, the results are returned but not
// stored, and OnError is told.
func AddTags(ctx context.Context, names ...string) {
	if wishes := wishesOf(ctx); wishes != nil {
		wishes.tags.add(names)
	}
}

// AddKeyTags is AddTags for one key of a batch. A key that the loader was not asked for is ignored.
func AddKeyTags(ctx context.Context, key string, names ...string) {
	if wishes := wishesOf(ctx); wishes != nil {
		wishes.tags.addForKey(key, names)
	}
}

// addedTags is what a loader has given to AddTags and AddKeyTags.
type addedTags struct {
	refs []store.Ref

	mu    sync.Mutex
	all   entry.TagSet
	byKey map[string]*entry.TagSet // made at the first AddKeyTags
}

func (a *addedTags) add(names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.all.Add(names)
}

func (a *addedTags) addForKey(key string, names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byKey == nil {
		a.byKey = make(map[string]*entry.TagSet, len(a.refs))
		for _, ref := range a.refs {
			a.byKey[ref.Key] = new(entry.TagSet)
		}
	}
	if set := a.byKey[key]; set != nil {
		set.Add(names)
	}
}

// of returns all the tags of key, with those that were given to the call.
func (a *addedTags) of(key string, given []entry.Tag) ([]entry.Tag, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	union, err := a.all.With(given)
	if set := a.byKey[key]; set != nil && err == nil {
		return set.With(union)
	}
	return union, err
}
