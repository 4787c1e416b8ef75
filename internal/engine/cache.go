// Package engine is the generic cache behind Typed and HashField. The two differ only in where
// package store keeps an entry, and the root package's methods are one-line calls into this one.
//
// The engine checks arguments, encodes and decodes values, and counts and reports what happens.
// read.go, write.go, update.go and remove.go have the plain operations. load.go begins a GetOrLoad,
// and hands a miss to package load. change.go has transactions.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
	"github.com/typedcache/typedcache/internal/work"
	"github.com/typedcache/typedcache/observe"
)

// maxNameSize limits a key or a field. Those often come from a request, and are sent with every command.
const maxNameSize = 1 << 20

// defaultOutageBytes limits the memory of OutageTTL in a cache that has no local tier.
const defaultOutageBytes = 32 << 20

// Ref names an entry by its key and, in a hash, its field.
type Ref = store.Ref

// Config has the options of a cache, already checked and with their defaults filled in. The root
// package documents them.
type Config struct {
	Layout              entry.Layout
	Prefix, FieldPrefix string
	TTL, NotFoundTTL    time.Duration
	Jitter              float64

	Codec         codec.Codec
	Schema        string
	Plain, Verify bool
	Unstored      []string
	MaxValueSize  int

	Timeout, LoadTimeout, SourceLag                time.Duration
	StaleWhileRevalidate, StaleIfError, StaleAfter time.Duration
	MaxLoads                                       int

	Tags  *Tags
	Local LocalConfig

	OutageTTL time.Duration
	Disabled  func() bool
	Audit     float64

	OnError  func(ctx context.Context, err error)
	Observer observe.Observer
	// NewPanicError makes a typedcache.PanicError, which this package cannot import.
	NewPanicError func(value any, stack []byte) error
}

// LocalConfig has the same fields as typedcache.LocalOptions.
type LocalConfig struct {
	MaxBytes int64
	TTL      time.Duration
	Shared   bool
}

// Cache caches values of type T.
type Cache[T any] struct {
	config      Config
	coder       *value.Coder[T]
	events      *events.Recorder
	conn        *conn.Conn
	store       *store.Store
	loads       *load.Coordinator
	local       local.Values[T]
	updateLocks work.KeyLocks[Ref]
	tasks       *work.Group
	removers    removers
	collectTags tagCollector             // It is nil unless T or its elements name their own tags.
	audit       atomic.Pointer[audit[T]] // The audit that is running, or nil.
	// hasLoader is set once a loading call has been made. From then on we assume that every value
	// can be loaded again, so none is the only copy.
	hasLoader atomic.Bool
	// otherTagsReported is set once a loader of this cache has been reported for reading tags that it cannot inherit.
	otherTagsReported atomic.Bool
}

// New returns a Cache on client. It sends nothing, except to start tracking for a local tier.
func New[T any](client redis.UniversalClient, config Config) (_ *Cache[T], err error) {
	c := &Cache[T]{config: config, tasks: work.NewGroup()}
	c.events = events.New(events.Config{Prefix: config.Prefix, OnError: config.OnError, Observer: config.Observer, Health: c})
	c.collectTags = tagCollectorFor(reflect.TypeFor[T](), nil)
	if c.collectTags != nil && config.Tags == nil {
		return nil, fmt.Errorf("values of %v name their tags with a method CacheTags, but %w", reflect.TypeFor[T](), errNoTags)
	}
	var outageMemory *local.Untracked[load.Kept]
	if config.OutageTTL > 0 {
		outageMemory, err = local.NewUntracked[load.Kept](cmp.Or(config.Local.MaxBytes, defaultOutageBytes), config.OutageTTL)
		if err != nil {
			return nil, err
		}
	}
	c.coder, err = value.New[T](value.Config{
		Codec:    config.Codec,
		MaxSize:  config.MaxValueSize,
		Verify:   config.Verify,
		Plain:    config.Plain,
		Unstored: config.Unstored,
		Report: func(ctx context.Context, err error) {
			c.events.Named("storing a loaded value").Report(ctx, events.NoRef, err)
		},
	})
	if err != nil {
		return nil, err
	}
	c.conn, err = conn.NewForCache(client, config.Timeout)
	if err != nil {
		return nil, err
	}
	if err := c.conn.RegisterCache(config.Prefix, config.FieldPrefix, reflect.TypeFor[T]()); err != nil {
		c.conn.Close()
		return nil, err
	}
	c.store = store.New(c.conn, store.Config{
		Layout:      config.Layout,
		Prefix:      config.Prefix,
		FieldPrefix: config.FieldPrefix,
		Schema:      config.Schema,
		StaleWindow: max(config.StaleWhileRevalidate, config.StaleIfError),
		Tags:        config.Tags.groupOrNil(),
		LoadTimeout: config.LoadTimeout,
		SourceLag:   config.SourceLag,
	})
	c.loads = load.New(load.Config{
		Store:        c.store,
		Events:       c.events,
		Tags:         c.store.Tags,
		Tasks:        c.tasks,
		OutageMemory: outageMemory,
		Timeout:      c.conn.Timeout(),
		LoadTimeout:  config.LoadTimeout,
		StaleWindows: load.StaleWindows{WhileRevalidate: config.StaleWhileRevalidate, IfError: config.StaleIfError},
		StaleAfter:   config.StaleAfter,
		MaxLoads:     config.MaxLoads,
	})
	c.removers = c.newRemovers()
	return c, c.startLocalTier()
}

func (c *Cache[T]) startLocalTier() (err error) {
	if c.config.Local.MaxBytes == 0 {
		return nil
	}
	config := local.Config{
		Prefix:   c.config.Prefix,
		MaxBytes: c.config.Local.MaxBytes,
		TTL:      c.config.Local.TTL,
		Report:   func(err error) { c.events.Named("local tier").Report(context.Background(), events.NoRef, err) },
	}
	var tokens *local.Tier
	if c.config.Tags != nil {
		// The tokens of tags get a quarter of the memory.
		forTokens := config
		forTokens.MaxBytes = max(config.MaxBytes/4, 1)
		config.MaxBytes = max(config.MaxBytes-forTokens.MaxBytes, 1)
		tokens, err = c.store.StartTokenTier(forTokens)
		if err != nil {
			return err
		}
	}
	tier, err := local.New(c.conn, config)
	c.local = local.NewValues(tier, tokens, c.coder, c.config.Local.Shared)
	return err
}

// Counts returns the counters for Stats.
func (c *Cache[T]) Counts() events.Counts { return c.events.Counts() }

// Health implements [events.HealthSource].
func (c *Cache[T]) Health() (_ events.Health, open bool) {
	return events.Health{PendingRemovals: c.store.PendingRemovals(), Unavailable: c.conn.BreakerOpen()}, c.tasks.Context().Err() == nil
}

// Close cancels the running loads, and tries the queued removals once more.
func (c *Cache[T]) Close() error {
	c.tasks.Close()
	c.loads.Close()
	err := c.store.Close()
	c.local.Close()
	c.conn.Close()
	return c.events.Named("Close").Wrap(events.NoRef, err)
}

// Refuse returns the error of a call that the root package has refused, and lets the Observer see
// that call.
func (c *Cache[T]) Refuse(ctx context.Context, op, key string, cause error) (err error) {
	_, call := c.events.Begin(ctx, op, 0)
	defer call.End(&err)
	return call.Wrap(Ref{Key: key}, cause)
}

// checkCall makes the checks that begin most calls. names are the call's keys or, in a hash, its key
// and then its fields.
func (c *Cache[T]) checkCall(ctx context.Context, call events.Call, names ...string) error {
	if err := c.checkOwnKeys(ctx, call, names...); err != nil {
		return err
	}
	return ctx.Err()
}

// checkOwnKeys is [Cache.checkArgs], and also refuses a key that belongs to another user of the client.
func (c *Cache[T]) checkOwnKeys(ctx context.Context, call events.Call, names ...string) error {
	keys := names
	if !c.conn.HasLongerPrefixes() {
		keys = nil
	} else if c.config.Layout != entry.Keys {
		keys = names[:min(1, len(names))]
	}
	for _, key := range keys {
		if err := c.conn.CheckKey(key); err != nil {
			return call.Wrap(Ref{Key: key}, err)
		}
	}
	return c.checkArgs(ctx, call, names...)
}

// checkArgs makes the checks that even a removal needs. A removal continues after its context has
// ended, and may name any key.
func (c *Cache[T]) checkArgs(ctx context.Context, call events.Call, names ...string) error {
	for _, name := range names {
		if len(name) > maxNameSize {
			return call.Wrap(events.NoRef, errs.Safef(errs.ErrTooLarge, "a key or field is too large: %d bytes, and the limit is %d", len(name), maxNameSize))
		}
	}
	return checkUsable(ctx, call, c.tasks)
}

// checkUsable returns an error if ctx is nil, or if the owner of tasks has been closed.
func checkUsable(ctx context.Context, call events.Call, tasks *work.Group) error {
	switch {
	case ctx == nil:
		return call.Wrap(events.NoRef, errs.ErrNilContext)
	case tasks.Context().Err() != nil:
		return call.Wrap(events.NoRef, errs.ErrClosed)
	}
	return nil
}

// KeyRef returns the Ref of a whole key.
func KeyRef(key string) Ref { return Ref{Key: key} }

// FieldRefs returns a function that gives the Ref of a field in the hash under key.
func FieldRefs(key string) func(field string) Ref {
	return func(field string) Ref { return Ref{Key: key, Field: field} }
}
