package engine

import (
	"context"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
)

// GetAll returns the values of all the fields of one hash that begin with the FieldPrefix.
func (c *Cache[T]) GetAll(ctx context.Context, key string) (values map[string]T, err error) {
	ctx, call := c.events.Begin(ctx, "GetAll", 1)
	defer call.End(&err)
	if err := c.checkCall(ctx, call, key); err != nil {
		return nil, err
	}
	fields, found, err := c.store.ReadAll(ctx, key)
	if err != nil {
		call.Count(events.Bypassed)
		return nil, call.RedisError(Ref{Key: key}, err)
	}
	return c.decodeFields(ctx, call, key, fields, found), nil
}

// GetFields returns the values of the named fields of one hash.
func (c *Cache[T]) GetFields(ctx context.Context, key string, fields []string) (values map[string]T, err error) {
	ctx, call := c.events.Begin(ctx, "GetMany", len(fields))
	defer call.End(&err)
	if err := c.checkCall(ctx, call, append([]string{key}, fields...)...); err != nil {
		return nil, err
	}
	fields = distinct(fields)
	found, err := c.store.ReadFields(ctx, key, fields)
	if err != nil {
		for range fields {
			call.Count(events.Bypassed)
		}
		return nil, call.RedisError(Ref{Key: key}, err)
	}
	return c.decodeFields(ctx, call, key, fields, found), nil
}

// decodeFields counts each field as a read, and returns the values among them.
func (c *Cache[T]) decodeFields(ctx context.Context, call events.Call, key string, fields []string, found []store.Contents) map[string]T {
	values := make(map[string]T, len(fields))
	reporter, q := events.BatchReporter{Call: call}, plainQuery(ctx)
	for i, field := range fields {
		d := c.decode(store.ReadReply{Contents: found[i]}, q)
		d.count(call)
		if d.isValue() {
			values[field] = d.value
		} else if d.decodeErr != nil {
			reporter.KeyFailed(ctx, Ref{Key: key, Field: field}, d.decodeErr)
		}
	}
	return values
}

// Native reports whether a write would now give a field a TTL of its own.
func (c *Cache[T]) Native(ctx context.Context) (native bool, err error) {
	ctx, call := c.events.Begin(ctx, "Mode", 0)
	defer call.End(&err)
	if err := c.checkCall(ctx, call); err != nil {
		return false, err
	}
	native, err = c.store.Native(ctx)
	return native, call.RedisError(events.NoRef, err)
}
