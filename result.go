package typedcache

import (
	"context"
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// loadAndEncode turns what a loader returns into the bytes that internal/load
// deals in, and decides with which tags and for how long to store them.
func (l *loading[T]) loadAndEncode(ctx context.Context, refs []store.Ref) ([]load.Result, error) {
	loaded, run, err := l.run(ctx, scope{}, refs)
	results := make([]load.Result, len(refs))
	inherited := run.inherited.basis()
	var failures events.BatchReporter
	for i, ref := range refs {
		r := &results[i]
		if err == nil {
			*r = l.encode(ctx, ref, loaded[i])
		}
		r.Private = r.Private || run.isPrivate()
		if r.Verdict == load.Failed {
			continue
		}
		own, tagsErr := run.ownTags(ref.Key, l.tags)
		life, lifeErr := l.lifeOf(r, run)
		r.Tags, r.Unsure, r.BadTags = own, inherited.Unsure, tagsErr != nil
		if failure := errors.Join(lifeErr, tagsErr); failure != nil {
			failures.Call = l.call.With("did not store a value")
			failures.KeyFailed(ctx, at(ref), failure)
			life = 0
		}
		r.Life = life
		if all, err := entry.Union(own, inherited.Tags); err == nil {
			r.Tags, r.Stamp = all, inherited.Stamp
			continue
		}
		r.Life, r.NeverStale = min(life, lifeWithoutInherited), true
		failures.Call = l.call.With("stored a value for at most " + lifeWithoutInherited.String())
		failures.KeyFailed(ctx, at(ref), errTooManyInherited)
	}
	return results, err
}

func (l *loading[T]) encode(ctx context.Context, ref store.Ref, loaded sourced[T]) load.Result {
	if loaded.notFound != nil {
		return load.Result{Verdict: load.NotFound, Err: loaded.notFound, Basis: load.Basis{Private: loaded.doubtful}}
	}
	encoded, err := l.coder.EncodeLoaded(ctx, loaded.value)
	if err != nil {
		return load.Result{Verdict: load.Failed, Err: l.call.Wrap(at(ref), err)}
	}
	return load.Result{
		Verdict:  load.Found,
		Payload:  encoded.Payload,
		Shape:    l.shape(entry.FromLoader),
		Basis:    load.Basis{Private: encoded.Lossy},
		HandOver: func() { l.found(ref, encoded.Value) },
	}
}

// lifeOf returns for how long to store a value or a not-found, or 0 for not at all.
func (l *loading[T]) lifeOf(r *load.Result, run *loaderRun) (time.Duration, error) {
	notFound := r.Verdict == load.NotFound
	switch {
	case r.Private, notFound && (l.opts.NotFoundTTL == 0 || run.inherited.notFound):
		return 0, nil
	case notFound && run.ttl != nil:
		return min(*run.ttl, l.opts.NotFoundTTL), nil
	case notFound:
		return l.opts.jittered(l.opts.NotFoundTTL), nil
	case run.ttl != nil:
		return *run.ttl, errors.Join(l.coder.CheckSize(r.Payload), checkTTL("OverrideTTL", *run.ttl))
	}
	return l.settings.life(&l.opts), l.coder.CheckSize(r.Payload)
}
