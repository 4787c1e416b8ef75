package typedcache

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/tasks"
)

const setOptions = withTTL | keepTTL | ifExists

func (s settings) write(condition string) store.Write {
	w := store.Write{If: condition, IfLive: s.has(ifKeyExists), KeepLife: s.has(keepTTL)}
	if s.has(ifExists) {
		w.If = store.IfPresent
	}
	return w
}

func (c *cache[T]) item(ctx context.Context, op string, ref store.Ref, value T, s settings) (store.Item, error) {
	payload, err := c.coder.EncodeWrite(ctx, value)
	return store.Item{Ref: ref, Payload: payload, Life: s.life(&c.opts)}, c.wrap(op, err)
}

func (c *cache[T]) set(ctx context.Context, ref store.Ref, value T, opts []Option) error {
	defer c.changed(ref)
	result, err := c.setOne(ctx, "Set", ref, value, opts, setOptions, store.Always)
	if err != nil {
		return err
	}
	return c.explain("Set", &result)
}

func (c *cache[T]) setNX(ctx context.Context, ref store.Ref, value T, opts []Option) (bool, error) {
	defer c.changed(ref)
	result, err := c.setOne(ctx, "SetNX", ref, value, opts, withTTL, store.IfAbsent)
	if result.State == store.Failed || result.State == store.Dead {
		err = c.explain("SetNX", &result)
	}
	return result.State == store.Done, err
}

func (c *cache[T]) setOne(
	ctx context.Context, op string, ref store.Ref, value T, opts []Option, allowed optionSet, condition string,
) (store.Entry, error) {
	s, err := c.readyWith(ctx, op, opts, allowed, ref.Key, ref.Field)
	if err != nil {
		return store.Entry{}, err
	}
	item, err := c.item(ctx, op, ref, value, s)
	if err != nil {
		return store.Entry{}, err
	}
	return c.store.Put(ctx, s.write(condition), item), nil
}

// setMany encodes every value before it sends any.
func (c *cache[T]) setMany(ctx context.Context, values map[string]T, refOf func(string) store.Ref, opts []Option) error {
	const op = "SetMany"
	defer func() {
		for name := range values {
			c.changed(refOf(name))
		}
	}()
	s, err := c.readyWith(ctx, op, opts, setOptions)
	if err != nil || len(values) == 0 {
		return err
	}
	items := make([]store.Item, 0, len(values))
	for name, value := range values {
		ref := refOf(name)
		if err := c.ready(ctx, op, ref.Key, ref.Field); err != nil {
			return err
		}
		item, err := c.item(ctx, op, ref, value, s)
		if err != nil {
			return err
		}
		items = append(items, item)
	}
	result := c.store.Put(ctx, s.write(store.Always), items...)
	return c.explain(op, &result)
}

func (c *cache[T]) update(ctx context.Context, ref store.Ref, fn func(T, bool) (T, error), opts []Option) (zero T, err error) {
	const op = "Update"
	defer c.changed(ref)
	s, err := c.readyWith(ctx, op, opts, setOptions, ref.Key, ref.Field)
	if err != nil {
		return zero, err
	}
	if fn == nil {
		return zero, c.wrap(op, errors.New("fn is nil"))
	}
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
		value, done, err := c.tryUpdate(ctx, ref, fn, s)
		if done || err != nil {
			return value, err
		}
		if err := tasks.Sleep(ctx, rand.N(pause)); err != nil {
			return zero, err
		}
		if err := c.ready(ctx, op); err != nil {
			return zero, err
		}
	}
}

// tryUpdate is one round of compare-and-set.
func (c *cache[T]) tryUpdate(ctx context.Context, ref store.Ref, fn func(T, bool) (T, error), s settings) (zero T, done bool, err error) {
	const op = "Update"
	w := store.Write{If: store.IfAbsent, IfLive: s.has(ifKeyExists), KeepLife: !s.has(withTTL)}
	e := c.store.ReadForUpdate(ctx, ref, w.IfLive)
	old := c.open(&e)
	switch e.State {
	case store.Value:
		w.If = e.Digest()
	case store.Foreign:
		return zero, false, c.wrap(op, fmt.Errorf("%w: it has another Schema or a later format", ErrCorrupt))
	case store.Failed, store.Corrupt, store.Dead:
		return zero, false, c.explain(op, &e)
	default:
		if s.has(ifExists) {
			return zero, false, ErrMiss
		}
	}
	value, err := fn(old, e.State == store.Value)
	if err != nil {
		return zero, false, err
	}
	item, err := c.item(ctx, op, ref, value, s)
	if err != nil {
		return zero, false, err
	}
	switch result := c.store.Put(ctx, w, item); result.State {
	case store.Done:
		return value, true, nil
	case store.Failed, store.Dead:
		return zero, false, c.explain(op, &result)
	default:
		return zero, false, nil
	}
}
