package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

// Update replaces a value with what fn makes of it. It starts again whenever another write comes
// between its read and its write.
func (c *Cache[T]) Update(ctx context.Context, ref Ref, fn func(T, bool) (T, error), opts CallOptions) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "Update", 1)
	defer call.End(&err)
	defer c.forget(ref)
	if err := c.checkWrite(ctx, call, ref, opts, setOptions); err != nil {
		return value, err
	}
	if fn == nil {
		return value, call.Wrap(events.NoRef, errors.New("fn is nil"))
	}
	err = c.updateLocks.Retry(ctx, ref, func() (err error) {
		value, err = c.tryUpdate(ctx, call, ref, fn, opts)
		return err
	})
	return value, err
}

// tryUpdate makes one attempt at a compare-and-set. It returns [work.ErrConflict] if the entry has
// changed since it was read.
func (c *Cache[T]) tryUpdate(ctx context.Context, call events.Call, ref Ref, fn func(T, bool) (T, error), opts CallOptions) (zero T, _ error) {
	if err := c.checkCall(ctx, call); err != nil {
		return zero, err
	}
	write := store.WriteOptions{If: store.IfAbsent, IfKeyExists: opts.has(IfKeyExists), KeepTTL: !opts.has(WithTTL)}
	read := c.store.ReadForUpdate(ctx, ref, write.IfKeyExists)
	switch {
	case read.Err != nil, read.Status == store.HashMissing:
		return zero, writeError(call, ref, &read)
	case read.State == store.Held:
		return zero, call.Wrap(ref, errs.ErrHeld)
	case read.State == store.OtherSchema:
		return zero, call.Wrap(ref, fmt.Errorf("%w: it has another Schema or a later format", errs.ErrCorrupt))
	}
	old := c.decode(read.ReadReply, plainQuery(ctx))
	switch {
	case old.decodeErr != nil:
		call.CountDecodeError()
		return zero, call.Wrap(ref, old.decodeErr)
	case old.isValue():
		write.If, write.Digest = store.IfDigest, old.Digest()
	case opts.has(IfExists):
		return zero, errs.ErrMiss
	case old.State == store.OtherShape:
		write.If, write.Digest, write.KeepTTL = store.IfDigest, old.Digest(), false
	}
	value, err := fn(old.value, old.isValue())
	if err != nil {
		return zero, err
	}
	var kept store.Contents // The new value takes over the tags and the unknown fields of this.
	if old.isValue() {
		kept = old.Contents
	}
	payload, fields, err := c.coder.EncodeUpdate(value, kept.Payload, kept.Shape.Fields)
	tags, tagsErr := c.withValueTags(opts.hashedTags(), value)
	if err := cmp.Or(err, tagsErr); err != nil {
		return zero, call.Wrap(ref, err)
	}
	item := store.Item{
		Ref: ref, Payload: payload, Shape: entry.ShapeOf(entry.FromUpdate, fields), TTL: c.config.ttlFor(opts), KeptTTL: kept.TTL,
		Tags: tags, TagTokens: kept.TagTokens, TagCheck: store.TagCheck{TagTokens: kept.TagTokens},
	}
	switch reply := &c.store.Put(ctx, write, item)[0]; {
	case errors.Is(reply.Err, entry.ErrTooManyTags):
		return zero, call.Wrap(ref, reply.Err)
	case reply.State == store.Held:
		return zero, call.Wrap(ref, errs.ErrHeld)
	case isRefused(reply):
		return zero, work.ErrConflict
	case reply.Status != store.Done:
		return zero, writeError(call, ref, reply)
	}
	return value, nil
}
