package typedcache

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// lifeWithoutInherited is the longest life of a result that cannot have all the tags of what it was built on.
const lifeWithoutInherited = 3 * time.Second

var errTooManyInherited = fmt.Errorf("with those of the entries that its loader read, it has over %d tags", entry.MaxTags)

// inheritance is what a loader's results get from the entries that it has read in caches.
type inheritance struct {
	// tokens has each tag, at most one more than an entry can have, with the token that the
	// read found, or "" after a load. The tag alone would not do for an entry that was read:
	//  1. Invalidate writes the log.
	//  2. The outer load marks the log, and reads the inner entry, which is still valid.
	//  3. Invalidate deletes the token.
	//  4. The outer load gets a new token, passes the log, and stores the old data.
	tokens          map[entry.Tag]string
	unsure, private bool // as in load.Basis
	notFound        bool // the loader's own may be only that one, passed up
}

// buildOn notes that the loader has read something from a cache with those Tags. r may be nil.
func (r *loaderRun) buildOn(tags *store.Tags, basis load.Basis) {
	if r == nil {
		return
	}
	r.update(func() {
		in := &r.inherited
		in.unsure = in.unsure || basis.Unsure
		in.private = in.private || basis.Private
		if !r.tags.SameAs(tags) {
			return
		}
		for tag, token := range basis.Stamp.All() {
			in.add(tag, token)
		}
		for _, tag := range basis.Tags {
			in.add(tag, "")
		}
	})
}

// buildOnEntry is buildOn for what a read has found in Redis.
func (r *loaderRun) buildOnEntry(tags *store.Tags, e *store.Contents) {
	switch e.State {
	case store.NotFound:
		r.buildOnNotFound()
		r.buildOn(tags, load.Basis{Stamp: e.TagTokens})
	case store.Value:
		r.buildOn(tags, load.Basis{Stamp: e.TagTokens})
	case store.Held, store.Deleting:
		r.buildOn(tags, load.Basis{Unsure: true})
	}
}

func (r *loaderRun) buildOnNotFound() {
	if r != nil {
		r.update(func() { r.inherited.notFound = true })
	}
}

func (in *inheritance) add(tag entry.Tag, token string) {
	if in.tokens == nil {
		in.tokens = map[entry.Tag]string{}
	}
	switch known, isKnown := in.tokens[tag]; {
	case !isKnown && len(in.tokens) > entry.MaxTags:
	case known == "":
		in.tokens[tag] = token
	case token != "" && token != known:
		in.private = true // the tag was invalidated between two reads, so no caller who came since may have the result
	}
}

// basis is that of all the loader's results, before their own tags.
func (in *inheritance) basis() load.Basis {
	tags := entry.Distinct(slices.Collect(maps.Keys(in.tokens)))
	var stamp []byte
	for _, tag := range tags {
		if token := in.tokens[tag]; token != "" {
			stamp = entry.AppendPair(stamp, tag, token)
		}
	}
	return load.Basis{Tags: tags, Stamp: entry.TagTokens(stamp), Unsure: in.unsure}
}
