package typedcache

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
	"github.com/typedcache/typedcache/internal/work"
)

// maxNameSize bounds a key or a field. One often comes from a request, and travels with every command.
const maxNameSize = 1 << 20

// core is all that Typed and HashField have in common. They differ in where the store
// keeps an entry. This file makes it; read.go, load.go, write.go and remove.go do the rest.
type core[T any] struct {
	opts      Options
	coder     *value.Coder[T]
	events    *events.Recorder
	conn      *conn.Conn
	store     *store.Store
	loader    *load.Loader
	local     local.Values[T]
	updates   work.KeyLocks[store.Ref]
	tasks     *work.Group
	removers  removers
	hasLoader atomic.Bool // GetOrLoad has been called, so no value is the only copy
}

func newCore[T any](client redis.UniversalClient, opts Options, layout entry.Layout, fieldPrefix string) (*core[T], error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	c := &core[T]{opts: opts, tasks: work.NewGroup(), events: newRecorder(opts.Prefix, opts.OnError, opts.Observer)}
	c.coder, err = value.New[T](value.Config{
		Codec:    opts.Codec,
		MaxSize:  opts.MaxValueSize,
		Verify:   opts.Verify,
		Plain:    opts.Plain,
		Unstored: opts.Unstored,
		Report:   func(ctx context.Context, err error) { c.events.Named("check").Report(ctx, nowhere, err) },
	})
	if err != nil {
		return nil, err
	}
	c.conn, err = conn.NewForCache(client, opts.Timeout)
	if err != nil {
		return nil, err
	}
	c.conn.RegisterPrefix(opts.Prefix)
	c.store = store.New(c.conn, store.Config{
		Layout:      layout,
		Prefix:      opts.Prefix,
		FieldPrefix: fieldPrefix,
		Schema:      opts.Schema,
		StaleWindow: max(opts.StaleWhileRevalidate, opts.StaleIfError),
		Tags:        opts.Tags.groupOrNil(),
		LoadTimeout: opts.LoadTimeout,
		SourceLag:   opts.SourceLag,
	})
	c.loader = load.New(load.Config{
		Store:       c.store,
		Events:      c.events,
		Tags:        opts.Tags.groupOrNil(),
		Tasks:       c.tasks,
		CheckSize:   c.coder.CheckSize,
		Misfit:      func(shape entry.Shape) error { return c.misfit(shape, toLoad) },
		PanicError:  func(value any, stack []byte) error { return &PanicError{Value: value, Stack: stack} },
		Timeout:     c.conn.Timeout(),
		LoadTimeout: opts.LoadTimeout,
		Windows:     load.Windows{WhileRevalidate: opts.StaleWhileRevalidate, IfError: opts.StaleIfError},
		StaleAfter:  opts.StaleAfter,
		MaxLoads:    opts.MaxLoads,
	})
	c.removers = c.newRemovers()
	return c, c.startLocal()
}

func (c *core[T]) startLocal() (err error) {
	if c.opts.Local.MaxBytes == 0 {
		return nil
	}
	config := local.Config{
		Prefix:   c.opts.Prefix,
		MaxBytes: c.opts.Local.MaxBytes,
		TTL:      c.opts.Local.TTL,
		Report:   func(err error) { c.events.Named("local tier").Report(context.Background(), nowhere, err) },
	}
	var tokens *local.Tier
	if c.opts.Tags != nil {
		forTokens := config
		forTokens.MaxBytes = max(config.MaxBytes/4, 1)
		config.MaxBytes = max(config.MaxBytes-forTokens.MaxBytes, 1)
		tokens, err = c.store.StartLocal(forTokens)
		if err != nil {
			return err
		}
	}
	tier, err := local.New(c.conn, config)
	c.local = local.NewValues(tier, tokens, c.coder, c.opts.Local.Shared)
	return err
}

func (c *core[T]) close() error {
	c.tasks.Close()
	c.loader.Close()
	err := c.store.Close()
	c.local.Close()
	c.store.CloseLocal()
	c.conn.Close()
	return c.events.Named("Close").Wrap(nowhere, err)
}

// ready makes the checks that begin a call. names are its keys and fields.
func (c *core[T]) ready(ctx context.Context, call events.Call, names ...string) error {
	if err := c.readyToRemove(ctx, call, names...); err != nil {
		return err
	}
	return ctx.Err()
}

// readyToRemove is ready for the calls that go on after their context has ended.
func (c *core[T]) readyToRemove(ctx context.Context, call events.Call, names ...string) error {
	for _, name := range names {
		if len(name) > maxNameSize {
			return call.Wrap(nowhere, errs.Safef(ErrTooLarge, "a key or field is too large: %d bytes, and the limit is %d", len(name), maxNameSize))
		}
	}
	switch {
	case ctx == nil:
		return call.Wrap(nowhere, errs.ErrNilContext)
	case c.tasks.Context().Err() != nil:
		return call.Wrap(nowhere, ErrClosed)
	}
	return nil
}

// settingsOf checks and applies the options of a call.
func (c *core[T]) settingsOf(call events.Call, opts []Option, allowed optionSet) (settings, error) {
	if len(opts) == 0 {
		return settings{}, nil
	}
	if c.store.Layout != entry.Keys {
		allowed |= ifKeyExists
	}
	if c.opts.Tags != nil {
		allowed |= withTags
	}
	s, err := applyOptions(opts, allowed)
	return s, call.Wrap(nowhere, err)
}
