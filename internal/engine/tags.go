package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
	"github.com/typedcache/typedcache/internal/work"
	"github.com/typedcache/typedcache/observe"
)

// TagsConfig has the same fields as typedcache.TagOptions, which documents them.
type TagsConfig struct {
	Prefix             string
	Timeout, SourceLag time.Duration
	OnError            func(ctx context.Context, err error)
	Observer           observe.Observer
}

// Tags invalidates groups of entries. It is the engine behind typedcache.Tags.
type Tags struct {
	group   *tags.Group
	conn    *conn.Conn
	events  *events.Recorder
	remover *remover[entry.Tag]
	tasks   *work.Group
}

// NewTags returns Tags on client, and sends nothing.
func NewTags(client redis.UniversalClient, config TagsConfig) (*Tags, error) {
	c, err := conn.NewForCache(client, config.Timeout)
	if err != nil {
		return nil, err
	}
	c.RegisterPrefix(config.Prefix)
	t := &Tags{group: tags.NewGroup(c, config.Prefix, config.SourceLag), conn: c, tasks: work.NewGroup()}
	t.events = events.New(events.Config{Prefix: config.Prefix, OnError: config.OnError, Observer: config.Observer})
	t.remover = &remover[entry.Tag]{target: tagTarget{t.group}, events: t.events, tasks: t.tasks, leavesHolds: true, retries: true}
	t.remover.afterLinger = t.remover.newRepeater(minHoldTTL+config.SourceLag, func(entry.Tag) int { return entry.TagSize })
	return t, nil
}

// Prefix returns the text that begins the keys of the tags.
func (t *Tags) Prefix() string { return t.group.Prefix() }

// Invalidate makes every entry that has one of the tags a miss.
func (t *Tags) Invalidate(ctx context.Context, names []string) (err error) {
	ctx, call := t.events.Begin(ctx, "Invalidate", len(names))
	defer call.End(&err)
	hashed, err := entry.TagsOf(names)
	if err := cmp.Or(call.Wrap(events.NoRef, err), checkUsable(ctx, call, t.tasks)); err != nil {
		return err
	}
	return t.remover.remove(ctx, call, hashed)
}

// Close tries the queued invalidations once more.
func (t *Tags) Close() error {
	t.tasks.Close()
	defer t.conn.Close()
	return t.events.Named("Close").Wrap(events.NoRef, t.group.Close())
}

// groupOrNil may be called on nil.
func (t *Tags) groupOrNil() *tags.Group {
	if t == nil {
		return nil
	}
	return t.group
}

// tagTarget is the [removalTarget] for tags.
type tagTarget struct{ group *tags.Group }

// Send implements [removalTarget].
func (t tagTarget) Send(ctx context.Context, tags []entry.Tag, hold store.Hold) (Ref, error) {
	return events.NoRef, t.group.Invalidate(ctx, tags, hold)
}

// Skips implements [removalTarget].
func (t tagTarget) Skips(ctx context.Context, tags []entry.Tag) bool { return t.group.Skips(ctx, tags) }

// Reserve implements [removalTarget].
func (t tagTarget) Reserve(tags []entry.Tag) (done func()) { return t.group.Reserve(tags) }

// CountChanging implements [removalTarget].
func (t tagTarget) CountChanging(delta int, tags []entry.Tag) { t.group.CountChanging(delta, tags) }
