package engine

import (
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// query describes what a read is for.
type query struct {
	run     *loaderRun // The loader that is making the read. It is usually nil.
	purpose readPurpose
	tags    []entry.Tag // The tags of WithTags. An entry that lacks one of them is a miss.
}

func plainQuery(ctx context.Context) query { return query{run: scopeOf(ctx).run} }

// decoded is a reply from Redis together with its decoded value.
type decoded[T any] struct {
	store.ReadReply
	value     T
	decodeErr error
	lacksTags bool
}

// decode decodes a reply. If a loader is making the read, its result comes to depend on the entry.
func (c *Cache[T]) decode(reply store.ReadReply, q query) (d decoded[T]) {
	d.ReadReply = reply
	if reply.MayBeServed() && reply.TagTokens.Lacks(q.tags) {
		d.lacksTags = true
		return d
	}
	switch reply.State {
	case store.Malformed:
		d.decodeErr = errs.ErrMalformed
	case store.Value:
		d.decodeErr = c.checkShape(reply.Shape, q.purpose)
		switch {
		case d.decodeErr == nil:
			d.value, d.decodeErr = c.coder.DecodeStored(reply.Payload)
		case errors.Is(d.decodeErr, errs.ErrMiss):
			d.State, d.decodeErr = store.OtherShape, nil
		}
	}
	if q.run != nil {
		q.run.dependOnEntry(c.store.Tags, &d.Contents)
	}
	return d
}

func (d *decoded[T]) isValue() bool {
	return d.State == store.Value && d.decodeErr == nil && !d.lacksTags
}

// isHit is true for a value and for a cached ErrNotFound.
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

// answer counts d, and returns what Get returns for it.
func (d *decoded[T]) answer(call events.Call, ref Ref) (T, error) {
	d.count(call)
	switch {
	case d.isValue():
		return d.value, nil
	case d.Err != nil:
		return d.value, call.RedisError(ref, d.Err)
	case d.decodeErr != nil:
		return d.value, call.Wrap(ref, d.decodeErr)
	case d.State == store.NotFound:
		return d.value, errs.ErrNotFound
	}
	return d.value, errs.ErrMiss
}
