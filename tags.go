package typedcache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// TagOptions configure Tags. The fields that Options has too mean the same here. A cache
// with a longer SourceLag raises that of its Tags.
type TagOptions struct {
	// Prefix comes before the keys of the tags, and is required. It must not begin
	// the Prefix of a cache that uses the Tags, nor the other way round.
	Prefix    string
	Timeout   time.Duration
	SourceLag time.Duration
	OnError   func(ctx context.Context, err error)
	Observer  Observer
}

// Tags invalidates groups of entries, in all the caches that have it, or a Tags with the
// same Prefix in any process, as their Options.Tags. It is safe for concurrent use.
type Tags struct {
	group   *store.Tags
	conn    *conn.Conn
	events  *events.Recorder
	remover *remover[entry.Tag]
	closed  atomic.Bool
}

// NewTags returns Tags on client, which stays the caller's to close. Redis need not be up.
// Caches on the same client read their entries and tags in shared round trips.
func NewTags(client redis.UniversalClient, opts TagOptions) (*Tags, error) {
	if opts.Prefix == "" {
		return nil, errors.New("typedcache: NewTags: option Prefix is empty")
	}
	if err := errs.CheckDuration("option SourceLag", opts.SourceLag); err != nil {
		return nil, fmt.Errorf("typedcache: NewTags: %w", err)
	}
	c, err := conn.NewForCache(client, opts.Timeout)
	if err != nil {
		return nil, fmt.Errorf("typedcache: NewTags: %w", err)
	}
	c.RegisterPrefix(opts.Prefix)
	t := &Tags{group: store.NewTags(c, opts.Prefix, opts.SourceLag), conn: c, events: newRecorder(opts.Prefix, opts.OnError, opts.Observer)}
	t.remover = &remover[entry.Tag]{events: t.events, send: t.send, holds: true}
	return t, nil
}

// Invalidate makes every entry that has one of the tags absent, and stops running loads
// from storing such an entry, even those that learn of the tag later. It costs the same
// for any number of entries.
//
// It is sent even if ctx has ended, within Timeout. If it fails it returns the error and keeps
// trying in the background. Until then the caches that share t take the entries for absent.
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
	return t.remover.remove(ctx, call, hashed)
}

func (t *Tags) send(ctx context.Context, tags []entry.Tag, hold store.Hold) (events.Ref, error) {
	return nowhere, t.group.Invalidate(ctx, tags, hold)
}

// Close tries failed invalidations once more, returns an error if it leaves one undone, and
// stops t's goroutines. Later calls of Invalidate give ErrClosed. The client and the caches stay open.
func (t *Tags) Close() error {
	t.closed.Store(true)
	defer t.conn.Close()
	return t.events.Named("Close").Wrap(nowhere, t.group.Close())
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
// them to those that the entry has. To a load it is also a condition: an entry that
// lacks one of them is a miss, and its replacement has the tags of both.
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
