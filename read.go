package typedcache

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// query is what a read is for.
type query struct {
	run  *loaderRun // that reads, and builds on what it finds; usually nil
	why  purpose
	tags []entry.Tag // of WithTags: an entry that lacks one is a miss
}

func plainQuery(ctx context.Context) query { return query{run: scopeOf(ctx).run} }

// decoded is a reading with its value.
type decoded[T any] struct {
	store.ReadReply
	value     T
	decodeErr error
	lacksTags bool
}

// decode takes a value of another shape for Reshaped if it is to be a miss.
func (c *core[T]) decode(reading store.ReadReply, q query) (d decoded[T]) {
	d.ReadReply = reading
	if reading.MayBeServed() && reading.TagTokens.Lacks(q.tags) {
		d.lacksTags = true
		return d
	}
	switch reading.State {
	case store.Malformed:
		d.decodeErr = store.ErrMalformed
	case store.Value:
		d.decodeErr = c.misfit(reading.Shape, q.why)
		switch {
		case d.decodeErr == nil:
			d.value, d.decodeErr = c.coder.DecodeStored(reading.Payload)
		case errors.Is(d.decodeErr, ErrMiss):
			d.State, d.decodeErr = store.OtherShape, nil
		}
	}
	if q.run != nil {
		q.run.buildOnEntry(c.store.Tags, &d.Contents)
	}
	return d
}

func (d *decoded[T]) isValue() bool {
	return d.State == store.Value && d.decodeErr == nil && !d.lacksTags
}

func (d *decoded[T]) isHit() bool { return d.isValue() || d.State == store.NotFound && !d.lacksTags }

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
	case d.State == store.NotFound:
		return d.value, ErrNotFound
	}
	return d.value, ErrMiss
}

// getLocal reports whether the local tier has an answer: *value, or ErrNotFound. A loader's reads
// skip it, since its lag of milliseconds would otherwise be stored for a whole TTL.
func (c *core[T]) getLocal(call events.Call, skip bool, key string, tags []string, value *T) (ok bool, err error) {
	if skip {
		return false, nil
	}
	switch c.local.Lookup(key, tags, value) {
	case local.Miss:
		return false, nil
	case local.NotFound:
		err = ErrNotFound
	}
	call.Count(events.LocalHit)
	return true, err
}

// read asks Redis for one entry, and fills the local tier.
func (c *core[T]) read(ctx context.Context, ref store.Ref, detail store.ReadMode, q query) decoded[T] {
	ticket := c.local.Version(ref.Key)
	if ticket.Valid() {
		detail |= store.ReadForLocalTier
	}
	d := c.decode(c.store.Read(ctx, ref, detail, q.tags...), q)
	if d.isHit() {
		c.keepLocal(ticket, ref.Key, &d)
	}
	return d
}

func (c *core[T]) keepLocal(ticket local.Version, key string, d *decoded[T]) {
	// The tier answers GetOrLoad too, to which this may be a miss.
	if ticket.Valid() && c.misfit(d.Shape, toLoad) == nil {
		c.local.Store(ticket, key, local.Fetched[T]{
			NotFound: d.State == store.NotFound, Value: d.value, Payload: d.Payload, TagTokens: d.TagTokens, TTL: d.TTL, Redirected: d.Redirected,
		})
	}
}

// readMany counts the hits among keys and returns their values. It passes the others to missed.
func (c *core[T]) readMany(
	ctx context.Context, call events.Call, keys, tagNames []string, q query, missed func(store.Ref, decoded[T]),
) map[string]T {
	values := make(map[string]T, len(keys))
	refs := make([]store.Ref, 0, len(keys))
	var value T
	for _, key := range distinct(keys) {
		value = *new(T)
		switch ok, err := c.getLocal(call, q.run != nil, key, tagNames, &value); {
		case !ok:
			refs = append(refs, store.Ref{Key: key})
		case err == nil:
			values[key] = value
		}
	}
	tickets := make([]local.Version, len(refs))
	detail := store.ReadBasic
	for i, ref := range refs {
		tickets[i] = c.local.Version(ref.Key)
		if tickets[i].Valid() {
			detail = store.ReadForLocalTier
		}
	}
	for i, reading := range c.store.ReadMany(ctx, refs, detail, q.tags...) {
		d := c.decode(reading, q)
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

// distinct returns each of names once, in their order.
func distinct(names []string) []string {
	seen := make(map[string]bool, len(names))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

func (c *core[T]) get(ctx context.Context, ref store.Ref) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "Get", 1)
	defer call.End(&err)
	if err := c.ready(ctx, call, ref.Key, ref.Field); err != nil {
		return value, err
	}
	q := plainQuery(ctx)
	if ok, err := c.getLocal(call, q.run != nil, ref.Key, nil, &value); ok {
		return value, err
	}
	d := c.read(ctx, ref, store.ReadCheckType, q)
	return d.answer(call, ref)
}

func (c *core[T]) getMany(ctx context.Context, keys []string) (values map[string]T, err error) {
	ctx, call := c.events.Begin(ctx, "GetMany", len(keys))
	defer call.End(&err)
	if err := c.ready(ctx, call, keys...); err != nil {
		return nil, err
	}
	failures := events.BatchReporter{Call: call}
	values = c.readMany(ctx, call, keys, nil, plainQuery(ctx), func(ref store.Ref, d decoded[T]) {
		d.count(call)
		switch {
		case d.decodeErr != nil:
			failures.KeyFailed(ctx, at(ref), d.decodeErr)
		case store.WrongType(d.Err):
			failures.RedisFailed(ctx, at(ref), d.Err)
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
	switch reading := c.store.Read(ctx, ref, store.ReadHeader); {
	case reading.Err != nil:
		return 0, call.RedisError(at(ref), reading.Err)
	case reading.State == store.Value:
		return reading.TTL, nil
	}
	return 0, ErrMiss
}
