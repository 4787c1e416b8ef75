package typedcache

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// This file turns values into the bytes that internal/load deals in, and back.

// loading is one call that goes on to load.
type loading[T any] struct {
	*core[T]
	call     events.Call
	settings settings
	tags     []entry.Tag // of WithTags
	began    load.Moment
	// source runs the user's loader. It returns something for each ref, or fails as a whole.
	source   func(ctx context.Context, refs []store.Ref) ([]sourced[T], error)
	found    func(ref store.Ref, value T)
	notFound func(err error)
}

// sourced is what a loader has for one entry.
type sourced[T any] struct {
	value    T
	notFound error
}

func (c *core[T]) getOrLoad(ctx context.Context, ref store.Ref, loader func(context.Context) (T, error), opts []Option) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "GetOrLoad", 1)
	defer call.End(&err)
	s, err := c.readyToLoad(ctx, call, opts, loader == nil, ref.Key, ref.Field)
	if err != nil {
		return value, err
	}
	if ok, err := c.getLocal(call, ref.Key, &value); ok {
		return value, err
	}
	began, tags := c.loader.Now(), s.hashedTags()
	readCtx, cancel := c.loader.HalfTime(ctx, ctx)
	d := c.read(readCtx, ref, store.Loose, toLoad, tags)
	cancel()
	guarded := s.has(ifKeyExists)
	if d.isValue() || d.isHit() && !guarded {
		return d.answer(call, ref)
	}
	l := &loading[T]{core: c, call: call, settings: s, tags: tags, began: began}
	if guarded {
		return l.oneIfLive(ctx, ref, d, loader)
	}
	return l.one(ctx, ref, d.Reading, loader)
}

func (c *core[T]) readyToLoad(ctx context.Context, call events.Call, opts []Option, nilLoader bool, names ...string) (settings, error) {
	if nilLoader {
		return settings{}, call.Wrap(nowhere, errors.New("the loader is nil"))
	}
	return c.readyWith(ctx, call, opts, withTTL, names...)
}

func (l *loading[T]) one(ctx context.Context, ref store.Ref, seen store.Reading, loader func(context.Context) (T, error)) (T, error) {
	var answer sourced[T]
	l.found = func(_ store.Ref, value T) { answer.value = value }
	l.notFound = func(err error) { answer.notFound = err }
	l.source = func(ctx context.Context, _ []store.Ref) ([]sourced[T], error) {
		value, err := loader(ctx)
		if errors.Is(err, ErrNotFound) {
			return []sourced[T]{{notFound: err}}, nil
		}
		return []sourced[T]{{value: value}}, err
	}
	if err := l.resolve(ctx, []load.Pending{{Ref: ref, Seen: seen}}); err != nil {
		return *new(T), err
	}
	return answer.value, answer.notFound
}

// oneIfLive is one with IfKeyExists. The caller checks the hash for itself, since the
// load that answers it may be another's without that option, or one that stores nothing.
func (l *loading[T]) oneIfLive(ctx context.Context, ref store.Ref, d decoded[T], loader func(context.Context) (T, error)) (zero T, _ error) {
	// Any other entry leads to a request for the lease, which makes this check too.
	if d.Kind == store.Lease || d.Kind == store.NotFound {
		if err := l.checkLive(ctx, ref); err != nil {
			l.call.Count(events.Miss)
			return zero, err
		}
	}
	if d.Kind == store.NotFound {
		return d.answer(l.call, ref)
	}
	value, err := l.one(ctx, ref, d.Reading, loader)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return zero, err
	}
	if err := l.checkLive(ctx, ref); err != nil {
		return zero, err
	}
	return value, err
}

func (l *loading[T]) checkLive(ctx context.Context, ref store.Ref) error {
	live, err := l.store.Live(ctx, ref)
	if err == nil && !live {
		return ErrMiss
	}
	return l.call.RedisError(at(ref), err)
}

func (c *core[T]) getManyOrLoad(
	ctx context.Context, keys []string, loader func(context.Context, []string) (map[string]T, error), opts []Option,
) (values map[string]T, err error) {
	ctx, call := c.events.Begin(ctx, "GetManyOrLoad", len(keys))
	defer call.End(&err)
	s, err := c.readyToLoad(ctx, call, opts, loader == nil, keys...)
	if err != nil {
		return nil, err
	}
	l := &loading[T]{core: c, call: call, settings: s, tags: s.hashedTags(), began: c.loader.Now()}
	var pendings []load.Pending
	readCtx, cancel := c.loader.HalfTime(ctx, ctx)
	values = c.readMany(readCtx, call, keys, toLoad, l.tags, func(ref store.Ref, d decoded[T]) {
		pendings = append(pendings, load.Pending{Ref: ref, Seen: d.Reading})
	})
	cancel()
	l.found = func(ref store.Ref, value T) { values[ref.Key] = value }
	l.notFound = func(error) {}
	l.source = func(ctx context.Context, refs []store.Ref) ([]sourced[T], error) {
		missing := make([]string, len(refs))
		for i, ref := range refs {
			missing[i] = ref.Key
		}
		loaded, err := loader(ctx, missing)
		results := make([]sourced[T], len(refs))
		for i, ref := range refs {
			if value, ok := loaded[ref.Key]; ok {
				results[i].value = value
			} else {
				results[i].notFound = ErrNotFound
			}
		}
		return results, err
	}
	return complete(ctx, values, l.resolve(ctx, pendings))
}

func (l *loading[T]) resolve(ctx context.Context, pendings []load.Pending) error {
	return l.loader.Resolve(ctx, &load.Request{
		Call:     l.call,
		Began:    l.began,
		IfLive:   l.settings.has(ifKeyExists),
		Load:     l.loadAndEncode,
		Decode:   l.decodeForCaller,
		NotFound: l.notFound,
	}, pendings)
}

func (l *loading[T]) decodeForCaller(ref store.Ref, payload string) error {
	value, err := l.coder.Decode(payload)
	if err == nil {
		l.found(ref, value)
	}
	return err
}

func (l *loading[T]) loadAndEncode(ctx context.Context, refs []store.Ref) ([]load.Result, error) {
	wishes := &loaderWishes{tags: addedTags{refs: refs}}
	loaded, err := l.source(context.WithValue(ctx, loaderWishesKey{}, wishes), refs)
	if err != nil {
		return nil, err
	}
	return l.encodeAll(ctx, refs, loaded, wishes), nil
}

func (l *loading[T]) encodeAll(ctx context.Context, refs []store.Ref, loaded []sourced[T], wishes *loaderWishes) []load.Result {
	results := make([]load.Result, len(refs))
	var unstored events.Failures
	for i, ref := range refs {
		r := &results[i]
		*r = l.encode(ctx, ref, loaded[i])
		life, err := l.lifeOf(r, wishes.ttl.Load())
		err = errors.Join(err, l.tag(r, ref, &wishes.tags))
		if err != nil {
			unstored.Call = l.call.With("did not store a value")
			unstored.OfKey(ctx, at(ref), err)
			continue
		}
		if !r.Private {
			r.Life = life
		}
	}
	return results
}

func (l *loading[T]) encode(ctx context.Context, ref store.Ref, loaded sourced[T]) load.Result {
	if loaded.notFound != nil {
		return load.Result{Verdict: load.NotFound, Err: loaded.notFound}
	}
	encoded, err := l.coder.EncodeLoaded(ctx, loaded.value)
	if err != nil {
		return load.Result{Verdict: load.Failed, Err: l.call.Wrap(at(ref), err)}
	}
	return load.Result{
		Verdict:  load.Found,
		Payload:  encoded.Payload,
		Shape:    l.shape(entry.FromLoader),
		Private:  encoded.Lossy,
		HandOver: func() { l.found(ref, encoded.Value) },
	}
}

// tag gives r its tags, or says why it cannot have them.
func (l *loading[T]) tag(r *load.Result, ref store.Ref, added *addedTags) error {
	if r.Verdict == load.Failed {
		return nil
	}
	tags, err := added.of(ref.Key, l.tags)
	if l.opts.Tags == nil && (len(tags) > 0 || err != nil) {
		err = errNoTags
	}
	if err != nil {
		r.BadTags = true
		return err
	}
	r.Tags = tags
	return nil
}

// lifeOf returns for how long to store r, or 0 for not at all. override is that of OverrideTTL, or nil.
func (l *loading[T]) lifeOf(r *load.Result, override *time.Duration) (time.Duration, error) {
	remembers := r.Verdict == load.NotFound && l.opts.NotFoundTTL > 0
	switch {
	case override != nil && *override <= 0, r.Verdict != load.Found && !remembers:
		return 0, nil
	case remembers && override != nil:
		return min(*override, l.opts.NotFoundTTL), nil
	case remembers:
		return l.opts.jittered(l.opts.NotFoundTTL), nil
	case override != nil:
		return *override, errors.Join(l.coder.CheckSize(r.Payload), checkTTL("OverrideTTL", *override))
	}
	return l.settings.life(&l.opts), l.coder.CheckSize(r.Payload)
}

// loaderWishes is what a loader has said through its context.
type loaderWishes struct {
	tags addedTags
	ttl  atomic.Pointer[time.Duration]
}

type loaderWishesKey struct{}

// wishesOf returns those of the innermost loader, or nil outside of any.
func wishesOf(ctx context.Context) *loaderWishes {
	if ctx == nil {
		return nil
	}
	wishes, _ := ctx.Value(loaderWishesKey{}).(*loaderWishes)
	return wishes
}

// OverrideTTL sets the exact TTL of the result of the loader whose context it is
// given; if d <= 0, nothing is stored, though callers who have joined the load still
// get the result. It can shorten the life of a not-found but not lengthen it. With
// any other context it does nothing.
func OverrideTTL(ctx context.Context, d time.Duration) {
	if wishes := wishesOf(ctx); wishes != nil {
		wishes.ttl.Store(&d)
	}
}
