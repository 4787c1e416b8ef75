package typedcache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/maypok86/otter/v2/stats"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/clone"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/payload"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/tasks"
)

// maxNameSize bounds a key or a field. One often comes from a request, and travels with every command.
const maxNameSize = 1 << 20

// cache is all that Typed and HashField have in common. They differ in where
// the store keeps an entry.
type cache[T any] struct {
	opts    Options
	coder   *payload.Coder[T]
	conn    *conn.Conn
	store   *store.Store
	tasks   *tasks.Group
	flights *flights
	log     errs.Log

	local  *local.Tier      // nil if off
	copier *clone.Copier[T] // nil if the tier holds bytes
	sizer  clone.Sizer[T]

	stats counters
}

func newCache[T any](client redis.UniversalClient, opts Options, layout store.Layout, fieldPrefix string) (*cache[T], error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	c := &cache[T]{opts: opts, tasks: tasks.New(), flights: newFlights(), stats: counters{localHits: stats.NewCounter()}}
	c.coder, err = payload.New[T](payload.Config{
		Codec:   opts.Codec,
		MaxSize: opts.MaxValueSize,
		Verify:  opts.Verify,
		Report:  func(ctx context.Context, err error) { c.report(ctx, "check", c.wrap("check", err)) },
	})
	if err != nil {
		return nil, err
	}
	if c.conn, err = conn.New(client, opts.Timeout); err != nil {
		return nil, err
	}
	c.store = store.New(c.conn, store.Config{
		Layout:      layout,
		Prefix:      opts.Prefix,
		FieldPrefix: fieldPrefix,
		Schema:      opts.Schema,
		Window:      max(opts.StaleWhileRevalidate, opts.StaleIfError),
	})
	return c, c.startLocal()
}

func (c *cache[T]) close() error {
	c.tasks.Close()
	c.local.Close()
	c.conn.Close()
	return nil
}

// ready makes the checks that begin every call. names are its keys and fields.
func (c *cache[T]) ready(ctx context.Context, op string, names ...string) error {
	for _, name := range names {
		if len(name) > maxNameSize {
			return c.wrap(op, errs.Safef(ErrTooLarge, "a key or field is too large: %d bytes, and the limit is %d", len(name), maxNameSize))
		}
	}
	switch {
	case ctx == nil:
		return c.wrap(op, errors.New("the context is nil"))
	case c.tasks.Context().Err() != nil:
		return c.wrap(op, ErrClosed)
	}
	return ctx.Err()
}

// readyWith is ready for the calls that take options.
func (c *cache[T]) readyWith(ctx context.Context, op string, opts []Option, allowed optionSet, names ...string) (settings, error) {
	if err := c.ready(ctx, op, names...); err != nil || len(opts) == 0 {
		return settings{}, err
	}
	if c.store.Layout != store.Keys {
		allowed |= ifKeyExists
	}
	s, err := applyOptions(opts, allowed)
	return s, c.wrap(op, err)
}

// open decodes e if it is a Value. One that turns out unreadable becomes Corrupt.
func (c *cache[T]) open(e *store.Entry) (value T) {
	switch {
	case e.State == store.Value:
		if e.Err = c.coder.CheckSize(e.Payload); e.Err == nil {
			value, e.Err = c.coder.Decode(e.Payload)
		}
		if e.Err == nil {
			return value
		}
		e.State = store.Corrupt
	case e.State == store.Corrupt && e.Err == nil:
		e.Err = fmt.Errorf("%w: it starts with byte 0xC1 but is no frame", ErrCorrupt)
	default:
		return value
	}
	c.stats.decodeErrors.Add(1)
	return value
}

// openRead is open for the entry that a read finds first, which is what Stats count.
func (c *cache[T]) openRead(e *store.Entry, serveStale bool) T {
	value := c.open(e)
	switch {
	case e.State == store.Value, e.State == store.NotFound:
		c.stats.redisHits.Add(1)
	case e.State == store.Failed, serveStale && c.servesStale(e):
	default:
		c.stats.misses.Add(1)
	}
	return value
}

// explain returns the error for an operation that needed a value and found e.
func (c *cache[T]) explain(op string, e *store.Entry) error {
	switch e.State {
	case store.Value, store.Done:
		return nil
	case store.Failed:
		return c.redisError(op, e.Err)
	case store.Corrupt:
		return c.wrap(op, e.Err)
	default:
		return ErrMiss
	}
}

// explainRead is explain for the reads that tell of a remembered not-found.
func (c *cache[T]) explainRead(op string, e *store.Entry) error {
	if e.State == store.NotFound {
		return ErrNotFound
	}
	return c.explain(op, e)
}

func (c *cache[T]) get(ctx context.Context, ref store.Ref) (value T, err error) {
	if err := c.ready(ctx, "Get", ref.Key, ref.Field); err != nil {
		return value, err
	}
	if ok, err := c.getLocal(ref.Key, &value); ok {
		return value, err
	}
	value, e := c.read(ctx, ref, store.Exact, false)
	return value, c.explainRead("Get", &e)
}

func (c *cache[T]) getEx(ctx context.Context, ref store.Ref, ttl time.Duration) (value T, err error) {
	e, err := c.renew(ctx, "GetEx", ref, ttl, store.AlsoRead)
	if err != nil {
		return value, err
	}
	value = c.openRead(&e, false)
	return value, c.explainRead("GetEx", &e)
}

func (c *cache[T]) getDel(ctx context.Context, ref store.Ref) (value T, err error) {
	defer c.changed(ref)
	if err := c.ready(ctx, "GetDel", ref.Key, ref.Field); err != nil {
		return value, err
	}
	e := c.store.Take(ctx, ref)
	if e.State == store.NotFound {
		e.State = store.Absent
	}
	value = c.openRead(&e, false)
	return value, c.explain("GetDel", &e)
}

func (c *cache[T]) ttl(ctx context.Context, ref store.Ref) (time.Duration, error) {
	if err := c.ready(ctx, "TTL", ref.Key, ref.Field); err != nil {
		return 0, err
	}
	e := c.store.Life(ctx, ref)
	if err := c.explain("TTL", &e); err != nil {
		return 0, err
	}
	return e.Life, nil
}

func (c *cache[T]) expire(ctx context.Context, op string, ref store.Ref, ttl time.Duration, also store.Also) error {
	e, err := c.renew(ctx, op, ref, ttl, also)
	if err != nil {
		return err
	}
	c.flights.forget(ref)
	return c.explain(op, &e)
}

func (c *cache[T]) renew(ctx context.Context, op string, ref store.Ref, ttl time.Duration, also store.Also) (store.Entry, error) {
	if err := c.ready(ctx, op, ref.Key, ref.Field); err != nil {
		return store.Entry{}, err
	}
	if err := checkTTL("ttl", ttl); err != nil {
		return store.Entry{}, c.wrap(op, err)
	}
	defer c.local.Drop(ref.Key)
	return c.store.Expire(ctx, ref, ttl, also), nil
}

// changed follows every write or delete, failed ones too: no later call may
// receive what this process read or began to load before.
func (c *cache[T]) changed(ref store.Ref) {
	c.flights.forget(ref)
	c.local.Drop(ref.Key)
}
