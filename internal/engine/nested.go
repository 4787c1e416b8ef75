package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

// ttlWithoutInheritedTags is the longest TTL of a result that has too many tags to keep those that it
// inherits. No Invalidate of them will reach it, so it must not stay for long.
const ttlWithoutInheritedTags = 3 * time.Second

var errTooManyInherited = fmt.Errorf("with those of the entries that its loader read, it has over %d tags", entry.MaxTags)

// inheritance is what a loader's results inherit from the cached entries that the loader has read.
type inheritance struct {
	// tokens has each tag with the token that the read found, or "" if that is not known. It keeps at
	// most one tag more than an entry can have.
	//
	// For an entry that was read, the tag alone would not be enough:
	//  1. Invalidate writes the tag to the log.
	//  2. The outer load notes the log's position, and reads the inner entry, which is still valid.
	//  3. Invalidate deletes the token.
	//  4. The outer load gets a new token, finds nothing new in the log, and stores the old data.
	tokens                          map[entry.Tag]string
	maybeOld, unverifiable, private bool // See [load.Dependencies].
	// otherTags is the Tags of a tagged entry whose tags the loader's cache cannot have, or nil.
	otherTags *tags.Group
	// sawNotFound is true if the loader was given an ErrNotFound. If it returns one too, that may
	// only be the inner one passed on, which says nothing about its own entry.
	sawNotFound bool
}

// dependOn records that the loader has used an answer from a cache with those tags. r may be nil.
func (r *loaderRun) dependOn(group *tags.Group, d load.Dependencies) {
	if r == nil {
		return
	}
	r.update(func() {
		in := &r.inherited
		in.maybeOld = in.maybeOld || d.MaybeOld
		in.private = in.private || d.Private
		in.unverifiable = in.unverifiable || d.Unverifiable
		if !r.tags.SameAs(group) {
			if len(d.Tags) > 0 || d.TagTokens != "" {
				in.otherTags = group
			}
			return
		}
		for tag, token := range d.TagTokens.All() {
			in.add(tag, token)
		}
		for _, tag := range d.Tags {
			in.add(tag, "")
		}
	})
}

// dependOnEntry is [loaderRun.dependOn] for what a read has found in Redis.
func (r *loaderRun) dependOnEntry(group *tags.Group, c *store.Contents) {
	switch c.State {
	case store.NotFound:
		r.noteNotFound()
		r.dependOn(group, load.Dependencies{TagTokens: c.TagTokens})
	case store.Value:
		r.dependOn(group, load.Dependencies{TagTokens: c.TagTokens})
	case store.Held, store.Deleting:
		r.dependOn(group, load.Dependencies{MaybeOld: true})
	}
}

// noteNotFound records that a cache has given the loader an ErrNotFound. r may be nil.
func (r *loaderRun) noteNotFound() {
	if r != nil {
		r.update(func() { r.inherited.sawNotFound = true })
	}
}

func (in *inheritance) add(tag entry.Tag, token string) {
	if token == tags.NoToken {
		token = ""
	}
	if in.tokens == nil {
		in.tokens = map[entry.Tag]string{}
	}
	switch known, ok := in.tokens[tag]; {
	case !ok && len(in.tokens) > entry.MaxTags:
	case known == "":
		in.tokens[tag] = token
	case token != "" && token != known:
		// The tag was invalidated between two reads, so part of the result is already old.
		in.maybeOld, in.unverifiable = true, true
	}
}

// dependencies returns what all the loader's results depend on, apart from their own tags.
func (in *inheritance) dependencies() load.Dependencies {
	all := entry.Distinct(slices.Collect(maps.Keys(in.tokens)))
	var pairs []byte
	for _, tag := range all {
		if token := in.tokens[tag]; token != "" {
			pairs = entry.AppendPair(pairs, tag, token)
		}
	}
	return load.Dependencies{Tags: all, TagTokens: entry.TagTokens(pairs), MaybeOld: in.maybeOld, Unverifiable: in.unverifiable}
}

// reportOtherTags reports, once for each cache, that a loader has read an entry with the tags of other.
func (c *Cache[T]) reportOtherTags(ctx context.Context, call events.Call, other *tags.Group) {
	if other == nil || c.otherTagsReported.Swap(true) {
		return
	}
	call.With("cannot inherit tags").Report(ctx, events.NoRef, fmt.Errorf(
		"its loader read an entry with tags of the Tags with Prefix %q, but this cache does not have those Tags, so no "+
			"Invalidate will reach what it stores: make it a Typed with the same Options.Tags, on the same client", other.Prefix()))
}
