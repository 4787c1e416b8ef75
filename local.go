package typedcache

import (
	"context"
	"reflect"

	"github.com/typedcache/typedcache/internal/clone"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
)

// localEntry is a value, as bytes or decoded, or a remembered not-found.
type localEntry[T any] struct {
	local.Item
	notFound bool
	value    T
	payload  string
}

func (c *cache[T]) startLocal() (err error) {
	if c.opts.Local.MaxBytes == 0 {
		return nil
	}
	if c.opts.Local.Shared {
		c.copier = &clone.Copier[T]{}
	} else if c.copier = clone.For[T](); c.copier != nil && !c.copier.Assigns() && !c.coder.BuildsTrees() {
		c.copier = nil
	}
	c.sizer = clone.SizerFor[T](c.coder.BuildsTrees())
	c.local, err = local.New(c.conn, local.Config{
		Prefix:   c.opts.Prefix,
		MaxBytes: c.opts.Local.MaxBytes,
		TTL:      c.opts.Local.TTL,
		Report: func(err error) {
			const op = "local tier"
			c.report(context.Background(), op, c.wrap(op, err))
		},
	})
	return err
}

// getLocal reports whether the local tier has an answer: *value, or ErrNotFound.
func (c *cache[T]) getLocal(key string, value *T) (ok bool, err error) {
	switch e, ok := c.local.Get(key).(*localEntry[T]); {
	case !ok:
		return false, nil
	case e.notFound:
		err = ErrNotFound
	case c.copier != nil:
		c.copier.Copy(value, &e.value)
	default:
		if *value, err = c.coder.Decode(e.payload); err != nil {
			return false, nil //nolint:nilerr // Redis's copy gives the same error, and reports it.
		}
	}
	c.stats.localHits.RecordHits(1)
	return true, err
}

func (c *cache[T]) fill(ticket local.Ticket, key string, e *store.Entry, value T) {
	// After a redirect the entry came from a node that the ticket's link does not watch.
	if !ticket.Valid() || e.Redirected || e.State != store.Value && e.State != store.NotFound {
		return
	}
	entry := &localEntry[T]{notFound: e.State == store.NotFound}
	size := len(e.Payload)
	if c.copier == nil {
		entry.payload = e.Payload
	} else if !entry.notFound {
		if c.coder.BuildsTrees() {
			c.copier.Copy(&entry.value, &value)
		} else {
			c.copier.Isolate(&entry.value, &value)
		}
		// A decoded value may be far larger than its payload, or keep all of it in memory.
		size = max(size, c.sizer.Size(&entry.value, func() *T {
			twin, _ := c.coder.Decode(e.Payload)
			return &twin
		}))
	}
	c.local.Fill(ticket, key, entry, size+int(reflect.TypeFor[localEntry[T]]().Size()), e.Life)
}
