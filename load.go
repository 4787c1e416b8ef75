package typedcache

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// loading is one call that goes on to load.
type loading[T any] struct {
	*core[T]
	call     events.Call
	scope    scope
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
	doubtful bool // the not-found, which is then neither remembered nor shared
}

func (c *core[T]) getOrLoad(ctx context.Context, ref store.Ref, loader func(context.Context) (T, error), opts []Option) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "GetOrLoad", 1)
	defer call.End(&err)
	s, err := c.readyToLoad(ctx, call, opts, loader == nil, ref.Key, ref.Field)
	if err != nil {
		return value, err
	}
	in := scopeOf(ctx)
	if ok, err := c.getLocal(call, in.run != nil || in.bypass, ref.Key, s.tags, &value); ok {
		return value, err
	}
	began, tags := c.loader.Now(), s.hashedTags()
	var d decoded[T]
	if !in.bypass {
		readCtx, cancel := c.loader.HalfTime(ctx)
		d = c.read(readCtx, ref, store.ReadBasic, query{in.run, toLoad, tags})
		cancel()
	}
	guarded := s.has(ifKeyExists)
	if d.isValue() || d.isHit() && !guarded {
		return d.answer(call, ref)
	}
	l := &loading[T]{core: c, call: call, scope: in, settings: s, tags: tags, began: began}
	if guarded {
		return l.oneIfLive(ctx, ref, d, loader)
	}
	return l.one(ctx, ref, d.ReadReply, loader)
}

func (c *core[T]) readyToLoad(ctx context.Context, call events.Call, opts []Option, nilLoader bool, names ...string) (settings, error) {
	if nilLoader {
		return settings{}, call.Wrap(nowhere, errors.New("the loader is nil"))
	}
	if !c.hasLoader.Load() {
		c.hasLoader.Store(true)
	}
	if err := c.ready(ctx, call, names...); err != nil {
		return settings{}, err
	}
	return c.settingsOf(call, opts, withTTL)
}

func (l *loading[T]) one(ctx context.Context, ref store.Ref, seen store.ReadReply, loader func(context.Context) (T, error)) (T, error) {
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
	if d.State == store.Lease || d.State == store.NotFound || d.State == store.Held || l.scope.loadsDirectly() {
		if err := l.checkLive(ctx, ref); err != nil {
			l.call.Count(events.Miss)
			return zero, err
		}
	}
	if d.State == store.NotFound {
		return d.answer(l.call, ref)
	}
	value, err := l.one(ctx, ref, d.ReadReply, loader)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return zero, err
	}
	if err := l.checkLive(ctx, ref); err != nil {
		return zero, err
	}
	return value, err
}

func (l *loading[T]) checkLive(ctx context.Context, ref store.Ref) error {
	live, err := l.store.HashExists(ctx, ref)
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
	l := &loading[T]{core: c, call: call, scope: scopeOf(ctx), settings: s, tags: s.hashedTags(), began: c.loader.Now()}
	values, pendings := l.readBatch(ctx, keys)
	l.found = func(ref store.Ref, value T) { values[ref.Key] = value }
	l.notFound = func(error) {}
	l.source = func(ctx context.Context, refs []store.Ref) ([]sourced[T], error) {
		return l.loadBatch(ctx, refs, loader)
	}
	return complete(ctx, values, l.resolve(ctx, pendings))
}

// readBatch returns the hits among keys, and the others, each once.
func (l *loading[T]) readBatch(ctx context.Context, keys []string) (values map[string]T, pendings []load.Pending) {
	if l.scope.bypass {
		for _, key := range distinct(keys) {
			pendings = append(pendings, load.Pending{Ref: store.Ref{Key: key}})
		}
		return map[string]T{}, pendings
	}
	ctx, cancel := l.loader.HalfTime(ctx)
	defer cancel()
	values = l.readMany(ctx, l.call, keys, l.settings.tags, query{l.scope.run, toLoad, l.tags}, func(ref store.Ref, d decoded[T]) {
		pendings = append(pendings, load.Pending{Ref: ref, Seen: d.ReadReply})
	})
	return values, pendings
}

func (l *loading[T]) loadBatch(
	ctx context.Context, refs []store.Ref, loader func(context.Context, []string) (map[string]T, error),
) ([]sourced[T], error) {
	asked := make([]string, len(refs))
	for i, ref := range refs {
		asked[i] = ref.Key
	}
	loaded, err := loader(ctx, asked)
	if err != nil {
		return nil, err
	}
	results := make([]sourced[T], len(refs))
	var lacking []int
	for i, ref := range refs {
		value, ok := loaded[ref.Key]
		results[i].value = value
		if !ok {
			lacking = append(lacking, i)
		}
	}
	unasked := len(loaded) - (len(refs) - len(lacking))
	answered := map[string]bool{}
	if len(lacking) > 0 {
		for key := range loaded {
			answered[loosely(key)] = true
		}
	}
	for _, i := range lacking {
		// One row may be the answer to two spellings in a batch.
		results[i].notFound, results[i].doubtful = ErrNotFound, unasked > 0 || answered[loosely(refs[i].Key)]
	}
	if unasked > 0 && len(lacking) > 0 {
		l.events.Named("GetManyOrLoad").Report(ctx, at(refs[lacking[0]]), fmt.Errorf(
			"the loader left out %d of the keys that it was asked for, and returned %d others: "+
				"it must spell each key as it was given, also if the source ignores case or spaces", len(lacking), unasked))
	}
	return results, nil
}

// loosely is key as many databases compare it.
func loosely(key string) string { return strings.ToLower(strings.TrimSpace(key)) }

func (l *loading[T]) resolve(ctx context.Context, pendings []load.Pending) error {
	switch {
	case len(pendings) == 0:
		return nil
	case l.scope.loadsDirectly():
		return l.loadDirectly(ctx, pendings)
	}
	l.scope.run.buildOn(l.store.Tags, load.Basis{Tags: l.tags}) // also if the load fails, and its caller makes do without
	return l.loader.Resolve(ctx, &load.Request{
		Call:     l.call,
		Began:    l.began,
		IfLive:   l.settings.has(ifKeyExists),
		Required: l.tags,
		Load:     l.loadAndEncode,
		Decode:   l.decodeForCaller,
		NotFound: func(err error) {
			l.scope.run.buildOnNotFound()
			l.notFound(err)
		},
		RestsOn: func(basis load.Basis) { l.scope.run.buildOn(l.store.Tags, basis) },
	}, pendings)
}

func (l *loading[T]) decodeForCaller(ref store.Ref, payload string) error {
	value, err := l.coder.Decode(payload)
	if err == nil {
		l.found(ref, value)
	}
	return err
}

// run runs the user's loader within s.
func (l *loading[T]) run(ctx context.Context, s scope, refs []store.Ref) ([]sourced[T], *loaderRun, error) {
	s.run = &loaderRun{refs: refs, tags: l.store.Tags, events: l.events}
	openScopes.Add(1)
	defer openScopes.Add(-1)
	defer s.run.end()
	loaded, err := l.source(s.into(ctx), refs)
	return loaded, s.run, err
}

// loadDirectly runs the loader on the caller's goroutine. It may read what is not
// committed, so nothing is stored or shared, nor is anything that an outer loader builds on it.
func (l *loading[T]) loadDirectly(ctx context.Context, pendings []load.Pending) (err error) {
	refs := make([]store.Ref, len(pendings))
	failures := events.BatchReporter{Call: l.call}
	for i, p := range pendings {
		refs[i] = p.Ref
		if p.Seen.Err != nil {
			failures.RedisFailed(ctx, at(p.Ref), p.Seen.Err)
		}
		if p.Seen.Err != nil || l.scope.bypass {
			l.call.Count(events.Bypassed)
		} else {
			l.call.Count(events.Miss)
		}
	}
	l.scope.run.buildOn(nil, load.Basis{Private: true})

	ctx, observed := l.events.BeginLoad(ctx, len(refs), false)
	ctx, cancel := context.WithTimeout(ctx, l.opts.LoadTimeout)
	defer cancel()
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: value, Stack: debug.Stack()}
		}
		observed.End(err)
	}()
	loaded, _, err := l.run(ctx, l.scope, refs)
	if err != nil {
		return err
	}
	for i, one := range loaded {
		if one.notFound != nil {
			l.notFound(one.notFound)
		} else {
			l.found(refs[i], one.value)
		}
	}
	return nil
}
