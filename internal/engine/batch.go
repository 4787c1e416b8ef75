package engine

import (
	"context"
	"fmt"
	"strings"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/load"
)

// GetManyOrLoad returns the values under keys, and loads the missing ones in a batch.
func (c *Cache[T]) GetManyOrLoad(
	ctx context.Context, keys []string, loader func(context.Context, []string) (map[string]T, error), opts CallOptions,
) (values map[string]T, err error) {
	ctx, call := c.beginLoadCall(ctx, "GetManyOrLoad", len(keys), opts)
	defer call.End(&err)
	if err := c.checkLoad(ctx, call, opts, loader == nil, keys...); err != nil {
		return nil, err
	}
	if c.config.Tags != nil {
		// Even after some keys have timed out, the others need the servers of their tags.
		ctx = conn.RememberTimeouts(ctx)
	}
	l := &loadCall[T]{cache: c, call: call, scope: scopeOf(ctx), opts: opts, tags: opts.hashedTags(), began: c.loads.Now(), loadMany: loader}
	l.skipsCache = c.skipsCache(l.scope)
	pendings := l.readBatch(ctx, keys)
	l.sampleHits(ctx, keys, pendings)
	return allOrNothing(ctx, l.values, l.resolve(ctx, pendings))
}

// readBatch puts the hits among keys into l.values, and returns the other keys, each once.
func (l *loadCall[T]) readBatch(ctx context.Context, keys []string) (pendings []load.Pending) {
	if l.skipsCache {
		l.values = map[string]T{}
		for _, key := range distinct(keys) {
			pendings = append(pendings, load.Pending{Ref: Ref{Key: key}, Seen: notRead})
		}
		return pendings
	}
	ctx, cancel := l.cache.loads.HalfTime(ctx)
	defer cancel()
	l.values = l.cache.readMany(ctx, l.call, keys, l.opts.Tags, query{l.scope.run, forLoad, l.tags}, func(ref Ref, d decoded[T]) {
		pendings = append(pendings, load.Pending{Ref: ref, Seen: d.ReadReply})
	})
	return pendings
}

// callBatchLoader calls the user's batch loader, and returns a row for each of refs.
func (l *loadCall[T]) callBatchLoader(ctx context.Context, refs []Ref) ([]sourceRow[T], error) {
	keys := make([]string, len(refs))
	for i, ref := range refs {
		keys[i] = ref.Key
	}
	loaded, err := l.loadMany(ctx, keys)
	if err != nil {
		return nil, err
	}
	rows := make([]sourceRow[T], len(refs))
	var missing []int
	for i, ref := range refs {
		value, ok := loaded[ref.Key]
		rows[i].value = value
		if !ok {
			missing = append(missing, i)
		}
	}
	if len(missing) == 0 {
		return rows, nil
	}

	// A missing key may exist under another spelling. The loader may have returned that spelling
	// without being asked for it, or one row may be the answer to two spellings in the batch.
	unasked := len(loaded) - (len(refs) - len(missing))
	answered := make(map[string]bool, len(loaded))
	for key := range loaded {
		answered[foldKey(key)] = true
	}
	for _, i := range missing {
		rows[i].notFound, rows[i].doubtful = errs.ErrNotFound, unasked > 0 || answered[foldKey(refs[i].Key)]
	}
	if unasked > 0 {
		l.cache.events.Named("GetManyOrLoad").Report(ctx, refs[missing[0]], fmt.Errorf(
			"the loader left out %d of the keys that it was asked for, and returned %d others: "+
				"it must spell each key as it was given, also if the source ignores case or spaces", len(missing), unasked))
	}
	return rows, nil
}

// foldKey returns key in the form in which many databases compare it.
func foldKey(key string) string { return strings.ToLower(strings.TrimSpace(key)) }
