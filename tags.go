package typedcache

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/engine"
	"github.com/typedcache/typedcache/internal/errs"
)

// TagOptions configure [Tags]. Only Prefix is required.
type TagOptions struct {
	// Prefix begins the Redis key of each tag. It must not be a prefix of the Prefix of a cache that
	// uses these Tags, nor the other way round.
	Prefix string
	// Timeout is the longest wait for one round trip to Redis. Zero means 1 second.
	Timeout time.Duration
	// SourceLag is how far the source can be behind a write, as a replica can. For that long after an
	// Invalidate, loads with those tags store nothing. If one of the caches that use these Tags has a
	// longer [Options.SourceLag], that applies instead.
	SourceLag time.Duration
	// OnError is called with the failures that are not returned to a caller. See [Options.OnError].
	OnError func(ctx context.Context, err error)
	// Observer is called around each Invalidate. It may be nil.
	Observer Observer
}

// Tagger is a value that names its own tags. If the type of a cache has this method, or the elements of
// that type if it is a slice or a map, then every load and every write adds the value's tags to its entry.
// A nil pointer has no tags.
//
// Such a cache must have [Options.Tags]. Sessions ignore the method. Entries that were stored before a type
// got the method lack its tags, so change [Options.Schema] when you add it.
type Tagger interface {
	// CacheTags returns the tags. It is called from many goroutines, and must not change the value.
	CacheTags() []string
}

// Tags invalidates groups of entries. Give it to each cache as [Options.Tags], and tag entries with
// [WithTags], [AddTags] or a [Tagger]. An invalidation reaches every cache, in any process, whose Tags
// have the same Prefix.
//
// Create one Tags for each process. It is safe for concurrent use.
type Tags struct{ tags *engine.Tags }

// NewTags returns Tags on client. It sends nothing, so Redis does not need to be up, and it never
// closes client. Use the same client as for the caches, which can then read an entry and its tags in
// one round trip.
func NewTags(client redis.UniversalClient, opts TagOptions) (*Tags, error) {
	if err := opts.check(); err != nil {
		return nil, fmt.Errorf("typedcache: NewTags: %w", err)
	}
	tags, err := engine.NewTags(client, engine.TagsConfig(opts))
	if err != nil {
		return nil, fmt.Errorf("typedcache: NewTags: %w", err)
	}
	return &Tags{tags}, nil
}

func (o TagOptions) check() error {
	if o.Prefix == "" {
		return errors.New("option Prefix is empty")
	}
	units := checkUnits(map[string]time.Duration{"Timeout": o.Timeout, "SourceLag": o.SourceLag})
	return errors.Join(errs.CheckDuration("option SourceLag", o.SourceLag), units)
}

// Invalidate makes every entry that has one of the tags a miss. It also stops running loads from
// storing such an entry, even if they name the tag only later. Its cost does not depend on the number
// of entries.
//
// It is sent even if ctx has ended. If it fails, it returns the error and is retried in the
// background. Until the retry succeeds, the caches that share t treat the entries as misses.
func (t *Tags) Invalidate(ctx context.Context, names ...string) error {
	return t.tags.Invalidate(ctx, names)
}

// Close tries the failed invalidations once more, and returns an error if one of them still fails.
// Later calls of Invalidate return [ErrClosed]. The client and the caches stay open.
func (t *Tags) Close() error { return t.tags.Close() }

// engineFor returns the engine of t for a cache with that Prefix. t may be nil.
func (t *Tags) engineFor(prefix string) (*engine.Tags, error) {
	switch {
	case t == nil:
		return nil, nil
	case t.tags == nil:
		return nil, errors.New("option Tags was not made by NewTags")
	case strings.HasPrefix(prefix, t.tags.Prefix()) || strings.HasPrefix(t.tags.Prefix(), prefix):
		return nil, fmt.Errorf("option Prefix %q and the Prefix of Tags, %q, overlap: neither may be a prefix of the other", prefix, t.tags.Prefix())
	}
	return t.tags, nil
}
