package load

import (
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load/detach"
	"github.com/typedcache/typedcache/internal/store"
)

// LoadAside runs the caller's loader for refs, and returns the outputs without storing or sharing them.
// An audit uses it. Like a refresh, it needs a free MaxLoads slot, and returns nil if there is none. It
// reports a failure of the loader to OnError.
func (co *Coordinator) LoadAside(ctx *detach.Context, caller Caller, call events.Call, refs []store.Ref) []Output {
	r := &resolver{Request: &Request{Caller: caller, Call: call}, co: co, detached: ctx}
	f := r.newFlight(refs, nil)
	f.background = true
	co.mu.Lock()
	_, admitted := f.admitLocked(false)
	co.mu.Unlock()
	if !admitted {
		return nil
	}

	if co.Tasks.Context().Err() == nil { // Close may be what has freed the slot.
		f.load(false)
	}

	co.mu.Lock()
	f.releaseSlotLocked()
	close(f.loaded)
	co.mu.Unlock()
	f.reportFailure(true)
	outputs := make([]Output, len(refs))
	for i := range outputs {
		outputs[i] = f.items[i].Output
	}
	return outputs
}
