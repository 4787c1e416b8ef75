package engine

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
	"github.com/typedcache/typedcache/internal/work"
)

// loadCall is one GetOrLoad or GetManyOrLoad that has missed. It implements [load.Caller], through
// which the lease protocol runs the user's loader and hands over the answers.
type loadCall[T any] struct {
	cache *Cache[T]
	call  events.Call
	scope scope
	opts  CallOptions
	tags  []entry.Tag // The tags of WithTags.
	began work.Tick
	// skipsCache is true under Bypass, and while the cache is disabled.
	skipsCache bool

	// GetOrLoad sets loadOne, and finds its answer in value or notFound.
	loadOne  func(context.Context) (T, error)
	value    T
	notFound error

	// GetManyOrLoad sets loadMany, and finds its answers in values.
	loadMany func(context.Context, []string) (map[string]T, error)
	values   map[string]T
}

// sourceRow is what the user's loader has returned for one entry.
type sourceRow[T any] struct {
	value    T
	notFound error
	// doubtful is true if notFound may be wrong, so that it must be neither cached nor shared.
	doubtful bool
}

// resolve finds an answer for each of pendings.
func (l *loadCall[T]) resolve(ctx context.Context, pendings []load.Pending) error {
	switch {
	case len(pendings) == 0:
		return nil
	case l.scope.loadsDirectly():
		return l.loadDirectly(ctx, pendings)
	}
	// An outer loader gets these tags even if the load fails, because it may carry on without the value.
	l.DependOn(load.Dependencies{Tags: l.tags})
	request := &load.Request{
		Caller: l, Call: l.call, Began: l.began, IfKeyExists: l.opts.has(IfKeyExists), RequiredTags: l.tags, Disabled: l.skipsCache,
	}
	return l.cache.loads.Resolve(ctx, request, pendings)
}

// runLoader runs the user's loader within s, and returns a row for each of refs. It also returns
// what the loader has set and read through its context.
func (l *loadCall[T]) runLoader(ctx context.Context, s scope, refs []Ref) ([]sourceRow[T], *loaderRun, error) {
	s.run = &loaderRun{outer: l.scope.run, refs: refs, tags: l.cache.store.Tags, events: l.cache.events}
	openScopes.Add(1)
	defer openScopes.Add(-1)
	defer s.run.end()
	ctx = withScope(ctx, s)

	if l.loadMany != nil {
		rows, err := l.callBatchLoader(ctx, refs)
		return rows, s.run, err
	}
	value, err := l.loadOne(ctx)
	if errors.Is(err, errs.ErrNotFound) {
		return []sourceRow[T]{{notFound: err}}, s.run, nil
	}
	return []sourceRow[T]{{value: value}}, s.run, err
}

// loadDirectly runs the loader on the caller's goroutine, inside a Change or under Bypass. The loader
// may read data that is not committed. So its results are neither stored nor shared, and nor is
// anything that an outer loader builds on them.
func (l *loadCall[T]) loadDirectly(ctx context.Context, pendings []load.Pending) (err error) {
	refs := make([]Ref, len(pendings))
	reporter := events.BatchReporter{Call: l.call}
	for i, p := range pendings {
		refs[i] = p.Ref
		if p.Seen.Err != nil {
			reporter.RedisFailed(ctx, p.Ref, p.Seen.Err)
		}
		if p.Seen.Err != nil || l.skipsCache {
			l.call.Count(events.Bypassed)
		} else {
			l.call.Count(events.Miss)
		}
	}
	if ref, found := l.scope.run.findLoading(l.cache.events, refs); found {
		return l.call.Wrap(ref, load.ErrSelfLoad)
	}
	l.DependOn(load.Dependencies{Private: true})

	ctx, observed := l.cache.events.BeginLoad(ctx, len(refs), false)
	ctx, cancel := context.WithTimeout(ctx, l.cache.config.LoadTimeout)
	defer cancel()
	defer func() {
		if value := recover(); value != nil {
			err = l.PanicError(value, debug.Stack())
		}
		observed.End(err)
	}()
	rows, _, err := l.runLoader(ctx, l.scope, refs)
	if err != nil {
		return err
	}
	for i, row := range rows {
		if row.notFound != nil {
			l.ReceiveNotFound(row.notFound)
			continue
		}
		// The caller gets the decoded value, so that it sees what a hit would have returned.
		encoded, err := l.cache.coder.EncodeLoaded(ctx, row.value)
		if err != nil {
			return l.call.Wrap(refs[i], err)
		}
		l.call.CountNotStored()
		l.receive(refs[i], encoded.Value)
	}
	return nil
}

func (l *loadCall[T]) receive(ref Ref, value T) {
	if l.loadMany != nil {
		l.values[ref.Key] = value
	} else {
		l.value = value
	}
}

// ReceiveStored implements [load.Caller].
func (l *loadCall[T]) ReceiveStored(ref Ref, payload string) error {
	value, err := l.cache.coder.DecodeStored(payload)
	if err == nil {
		l.receive(ref, value)
	}
	return err
}

// ReceiveLoaded implements [load.Caller]. The value that was decoded to check the payload goes to the
// caller whose loader ran. Every other caller decodes a copy of its own. A lossy value has no payload, so
// every caller gets a deep copy of it.
func (l *loadCall[T]) ReceiveLoaded(ref Ref, output *load.Output, own bool) (err error) {
	var answer T
	switch loaded := output.Value.(*value.Loaded[T]); {
	case loaded.Lossy && !output.Uncopyable:
		answer, _ = local.TryCopy(loaded.Value) // It has been copied once already.
	case own:
		answer = loaded.Value
	default:
		answer, err = l.cache.coder.Decode(output.Payload)
	}
	if err == nil {
		l.receive(ref, answer)
	}
	return err
}

// ReceiveNotFound implements [load.Caller].
func (l *loadCall[T]) ReceiveNotFound(err error) {
	l.scope.run.noteNotFound()
	l.notFound = err
}

// DependOn implements [load.Caller].
func (l *loadCall[T]) DependOn(d load.Dependencies) { l.scope.run.dependOn(l.cache.store.Tags, d) }

// CheckShape implements [load.Caller].
func (l *loadCall[T]) CheckShape(shape entry.Shape) error { return l.cache.checkShape(shape, forLoad) }

// PanicError implements [load.Caller].
func (l *loadCall[T]) PanicError(value any, stack []byte) error {
	return l.cache.config.NewPanicError(value, stack)
}
