package load

import (
	"context"

	"github.com/typedcache/typedcache/internal/store"
)

// A loader may call a cache in turn. Its context then leads to its flight, and flight.outer to the
// flights of the loaders above it.

type flightKey struct{}

// flightOf returns the flight whose loader was given ctx, or nil.
func flightOf(ctx context.Context) *flight {
	f, _ := ctx.Value(flightKey{}).(*flight)
	return f
}

// beneath reports whether the call comes from a running loader whose flight matches, at any depth.
func (r *resolver) beneath(match func(*flight) bool) bool {
	for f := r.outer; f != nil; f = f.outer {
		if !isClosed(f.loaded) && match(f) {
			return true
		}
	}
	return false
}

// insideLoader reports whether the call comes from a running loader of the same cache.
func (r *resolver) insideLoader() bool {
	return r.beneath(func(f *flight) bool { return f.co == r.co })
}

// blocksOthers reports whether callers of other keys may be waiting for f's loader. A batch has the
// leases of its other keys, and a flight of a cache with MaxLoads has a slot.
func (f *flight) blocksOthers() bool { return len(f.refs) > 1 || f.co.slots != nil || f.urgent }

// isLoading reports whether the call comes from the loader of ref, or from the load that has token.
// Such a call would wait for itself.
func (r *resolver) isLoading(ref store.Ref, token string) bool {
	return r.beneath(func(f *flight) bool { return f.token == token || f.co == r.co && f.itemFor(ref).toLoad })
}
