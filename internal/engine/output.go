package engine

import (
	"context"
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
)

// Load implements [load.Caller]. It runs the user's loader and encodes each result. It also decides
// with which tags, and for how long, each is to be stored.
func (l *loadCall[T]) Load(ctx context.Context, refs []Ref) ([]load.Output, error) {
	rows, run, err := l.runLoader(ctx, scope{}, refs)
	outputs := make([]load.Output, len(refs))
	inherited := run.inherited.dependencies()
	l.cache.reportOtherTags(ctx, l.call, run.inherited.otherTags)
	var reporter events.BatchReporter
	for i, ref := range refs {
		out := &outputs[i]
		if err == nil {
			*out = l.encode(ctx, ref, rows[i])
		}
		out.Private = out.Private || run.isPrivate()
		if out.Kind == load.Failed {
			continue
		}
		own, tagsErr := run.ownTags(ref.Key, l.tags)
		if out.Kind == load.Found && tagsErr == nil {
			own, tagsErr = l.cache.withValueTags(own, rows[i].value)
		}
		ttl, ttlErr := l.ttlOf(out, run)
		out.TTL, out.Tags, out.MaybeOld = ttl, own, inherited.MaybeOld
		out.Unverifiable = inherited.Unverifiable || tagsErr != nil
		if failure := errors.Join(ttlErr, tagsErr); failure != nil {
			reporter.Call = l.call.With("did not store a value")
			reporter.KeyFailed(ctx, ref, failure)
			out.TTL = 0
		}
		if all, err := entry.Union(own, inherited.Tags); err == nil {
			out.Tags, out.TagTokens = all, inherited.TagTokens
			continue
		}
		out.TTL, out.NeverStale = min(out.TTL, ttlWithoutInheritedTags), true
		reporter.Call = l.call.With("stored a value for at most " + ttlWithoutInheritedTags.String())
		reporter.KeyFailed(ctx, ref, errTooManyInherited)
	}
	return outputs, err
}

func (l *loadCall[T]) encode(ctx context.Context, ref Ref, row sourceRow[T]) load.Output {
	if row.notFound != nil {
		return load.Output{Kind: load.NotFound, Err: row.notFound, Dependencies: load.Dependencies{Private: row.doubtful}}
	}
	encoded, err := l.cache.coder.EncodeLoaded(ctx, row.value)
	if err != nil {
		return load.Output{Kind: load.Failed, Err: l.call.Wrap(ref, err)}
	}
	out := load.Output{Kind: load.Found, Payload: encoded.Payload, Shape: l.cache.shapeFor(entry.FromLoader), Value: &encoded}
	if encoded.Lossy {
		// Callers copy the value at any later time, so they must not copy memory that the loader still has.
		if copied, ok := local.TryCopy(row.value); ok {
			encoded.Value = copied
		} else {
			out.Uncopyable = true
		}
	}
	return out
}

// ttlOf returns for how long to store a value or an ErrNotFound. Zero means not at all.
func (l *loadCall[T]) ttlOf(out *load.Output, run *loaderRun) (time.Duration, error) {
	config := &l.cache.config
	notFound := out.Kind == load.NotFound
	switch {
	case out.Kind == load.Found && out.Value.(*value.Loaded[T]).Lossy:
		return 0, nil
	case out.Private, notFound && (config.NotFoundTTL == 0 || run.inherited.sawNotFound):
		return 0, nil
	case notFound && run.ttl != nil:
		return min(*run.ttl, config.NotFoundTTL), nil
	case notFound:
		return config.withJitter(config.NotFoundTTL), nil
	case run.ttl != nil:
		return *run.ttl, errors.Join(l.cache.coder.CheckSize(out.Payload), CheckTTL("OverrideTTL", *run.ttl))
	}
	return config.ttlFor(l.opts), l.cache.coder.CheckSize(out.Payload)
}
