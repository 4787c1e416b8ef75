package typedcache

import (
	"context"
	"errors"
	"time"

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
// keeps an entry. This file makes it and reads; load.go and write.go do the rest.
type core[T any] struct {
	opts    Options
	coder   *value.Coder[T]
	events  *events.Recorder
	conn    *conn.Conn
	store   *store.Store
	loader  *load.Loader
	local   local.Values[T]
	updates work.Turns[store.Ref]
	tasks   *work.Group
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
	c.conn, err = conn.NewPatient(client, opts.Timeout)
	if err != nil {
		return nil, err
	}
	c.store = store.New(c.conn, store.Config{
		Layout:         layout,
		Prefix:         opts.Prefix,
		FieldPrefix:    fieldPrefix,
		Schema:         opts.Schema,
		Window:         max(opts.StaleWhileRevalidate, opts.StaleIfError),
		Tags:           opts.Tags.groupOrNil(),
		LoadTimeout:    opts.LoadTimeout,
		RetriesDeletes: opts.RetryDeletes,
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
	if err := c.store.Close(); err != nil {
		c.events.Named("Close").Report(context.Background(), nowhere, err)
	}
	c.local.Close()
	c.store.CloseLocal()
	c.conn.Close()
	return nil
}

// ready makes the checks that begin every call. names are its keys and fields.
func (c *core[T]) ready(ctx context.Context, call events.Call, names ...string) error {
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
	return ctx.Err()
}

// readyWith is ready for the calls that take options.
func (c *core[T]) readyWith(ctx context.Context, call events.Call, opts []Option, allowed optionSet, names ...string) (settings, error) {
	err := c.ready(ctx, call, names...)
	if err != nil || len(opts) == 0 {
		return settings{}, err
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

// decoded is a reading with its value.
type decoded[T any] struct {
	store.Reading
	value     T
	decodeErr error
}

// decode takes a value of another shape for Reshaped if it is to be a miss.
func (c *core[T]) decode(reading store.Reading, why purpose) (d decoded[T]) {
	d.Reading = reading
	switch reading.Kind {
	case store.Malformed:
		d.decodeErr = store.ErrMalformed
	case store.Value:
		d.decodeErr = c.misfit(reading.Shape, why)
		switch {
		case d.decodeErr == nil:
			d.value, d.decodeErr = c.coder.DecodeStored(reading.Payload)
		case errors.Is(d.decodeErr, ErrMiss):
			d.Kind, d.decodeErr = store.Reshaped, nil
		}
	}
	return d
}

func (d *decoded[T]) isValue() bool { return d.Kind == store.Value && d.decodeErr == nil }

func (d *decoded[T]) isHit() bool { return d.isValue() || d.Kind == store.NotFound }

// count counts d as the read of one key.
func (d *decoded[T]) count(call events.Call) {
	switch {
	case d.isHit():
		call.Count(events.RedisHit)
	case d.Err != nil:
		call.Count(events.Bypassed)
	default:
		call.Count(events.Miss)
	}
	if d.decodeErr != nil {
		call.CountDecodeError()
	}
}

// answer counts d, and returns what Get does.
func (d *decoded[T]) answer(call events.Call, ref store.Ref) (T, error) {
	d.count(call)
	switch {
	case d.isValue():
		return d.value, nil
	case d.Err != nil:
		return d.value, call.RedisError(at(ref), d.Err)
	case d.decodeErr != nil:
		return d.value, call.Wrap(at(ref), d.decodeErr)
	case d.Kind == store.NotFound:
		return d.value, ErrNotFound
	}
	return d.value, ErrMiss
}

// getLocal reports whether the local tier has an answer: *value, or ErrNotFound.
func (c *core[T]) getLocal(call events.Call, key string, value *T) (ok bool, err error) {
	switch c.local.Lookup(key, value) {
	case local.Nothing:
		return false, nil
	case local.NotFound:
		err = ErrNotFound
	}
	call.Count(events.LocalHit)
	return true, err
}

// read asks Redis for one entry, and fills the local tier. hints are tags that it probably has.
func (c *core[T]) read(ctx context.Context, ref store.Ref, detail store.Detail, why purpose, hints []entry.Tag) decoded[T] {
	ticket := c.local.Begin(ref.Key)
	if ticket.Valid() {
		detail |= store.ForKeeping
	}
	d := c.decode(c.store.Read(ctx, ref, detail, hints...), why)
	if d.isHit() {
		c.keepLocal(ticket, ref.Key, &d)
	}
	return d
}

func (c *core[T]) keepLocal(ticket local.Ticket, key string, d *decoded[T]) {
	// The tier answers GetOrLoad too, to which this may be a miss.
	if ticket.Valid() && c.misfit(d.Shape, toLoad) == nil {
		c.local.Keep(ticket, key, local.Found[T]{
			NotFound: d.Kind == store.NotFound, Value: d.value, Payload: d.Payload, Stamp: d.Stamp, Life: d.Life, Redirected: d.Redirected,
		})
	}
}

// readMany counts the hits among keys and returns their values. It passes the others to missed.
func (c *core[T]) readMany(
	ctx context.Context, call events.Call, keys []string, why purpose, hints []entry.Tag, missed func(store.Ref, decoded[T]),
) map[string]T {
	values := make(map[string]T, len(keys))
	refs := c.readManyLocal(call, keys, values)
	tickets := make([]local.Ticket, len(refs))
	detail := store.Loose
	for i, ref := range refs {
		tickets[i] = c.local.Begin(ref.Key)
		if tickets[i].Valid() {
			detail = store.ForKeeping
		}
	}
	for i, reading := range c.store.ReadMany(ctx, refs, detail, hints...) {
		d := c.decode(reading, why)
		if !d.isHit() {
			missed(refs[i], d)
			continue
		}
		call.Count(events.RedisHit)
		c.keepLocal(tickets[i], refs[i].Key, &d)
		if d.isValue() {
			values[refs[i].Key] = d.value
		}
	}
	return values
}

// readManyLocal puts the local tier's values in values, and returns the other keys, each once.
func (c *core[T]) readManyLocal(call events.Call, keys []string, values map[string]T) []store.Ref {
	refs := make([]store.Ref, 0, len(keys))
	seen := make(map[string]bool, len(keys))
	var value T
	for _, key := range keys {
		if seen[key] {
			continue
		}
		seen[key] = true
		value = *new(T)
		switch ok, err := c.getLocal(call, key, &value); {
		case !ok:
			refs = append(refs, store.Ref{Key: key})
		case err == nil:
			values[key] = value
		}
	}
	return refs
}

func (c *core[T]) get(ctx context.Context, ref store.Ref) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "Get", 1)
	defer call.End(&err)
	if err := c.ready(ctx, call, ref.Key, ref.Field); err != nil {
		return value, err
	}
	if ok, err := c.getLocal(call, ref.Key, &value); ok {
		return value, err
	}
	d := c.read(ctx, ref, store.Exact, toRead, nil)
	return d.answer(call, ref)
}

func (c *core[T]) getMany(ctx context.Context, keys []string) (values map[string]T, err error) {
	ctx, call := c.events.Begin(ctx, "GetMany", len(keys))
	defer call.End(&err)
	if err := c.ready(ctx, call, keys...); err != nil {
		return nil, err
	}
	failures := events.Failures{Call: call}
	values = c.readMany(ctx, call, keys, toRead, nil, func(ref store.Ref, d decoded[T]) {
		d.count(call)
		switch {
		case d.decodeErr != nil:
			failures.OfKey(ctx, at(ref), d.decodeErr)
		case store.WrongType(d.Err):
			failures.OfRedis(ctx, at(ref), d.Err)
		case d.Err != nil && err == nil:
			err = call.RedisError(at(ref), d.Err)
		}
	})
	return complete(ctx, values, err)
}

// complete makes a batch fail as a whole, also if it was cancelled, however far it got.
func complete[T any](ctx context.Context, values map[string]T, err error) (map[string]T, error) {
	switch {
	case err != nil:
		return nil, err
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	}
	return values, nil
}

func (c *core[T]) ttl(ctx context.Context, ref store.Ref) (life time.Duration, err error) {
	ctx, call := c.events.Begin(ctx, "TTL", 1)
	defer call.End(&err)
	if err := c.ready(ctx, call, ref.Key, ref.Field); err != nil {
		return 0, err
	}
	switch reading := c.store.Read(ctx, ref, store.Brief); {
	case reading.Err != nil:
		return 0, call.RedisError(at(ref), reading.Err)
	case reading.Kind == store.Value:
		return reading.Life, nil
	}
	return 0, ErrMiss
}
