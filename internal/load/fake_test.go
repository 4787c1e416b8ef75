package load_test

import (
	"context"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// fake is a Store in memory. contract_test.go checks that it behaves like the real one.
type fake struct {
	mu      sync.Mutex
	ahead   time.Duration // The store's clock is this far ahead of the bubble's.
	window  time.Duration
	entries map[store.Ref]*fakeEntry

	// fail, if set, can refuse a "read", an "acquire" or an "update" of one entry.
	fail        func(op string, ref store.Ref) error
	unavailable bool
	// afterAcquire, if set, runs before AcquireLeases returns its results.
	afterAcquire func()
	// afterRead, if set, may change the results of ReadMany before it returns them.
	afterRead func([]store.ReadReply)
	// distance is what RoundTrip says. No command takes that long.
	distance time.Duration

	reads, payloadsRead int   // These count entries.
	renewals            []int // This has the number of leases in each round trip.
}

type fakeEntry struct {
	kind           store.State // It is Value, Lease or NotFound.
	payload, token string
	staleAt, ends  time.Time
	refreshUntil   time.Time // A refresh or its pause ends at this time.
}

func newFake(window time.Duration) *fake {
	return &fake{window: window, entries: map[store.Ref]*fakeEntry{}}
}

func (f *fake) locked(fn func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn()
}

func (f *fake) now() time.Time { return time.Now().Add(f.ahead) }

func (f *fake) RoundTrip(store.Ref) time.Duration { return f.distance }

func (f *fake) advance(d time.Duration) { f.locked(func() { f.ahead += d }) }

func (f *fake) delete(key string) { f.locked(func() { delete(f.entries, store.Ref{Key: key}) }) }

func (f *fake) set(key, payload string, ttl time.Duration) {
	f.locked(func() { f.put(store.Ref{Key: key}, store.Value, payload, ttl) })
}

func (f *fake) kind(key string) (kind store.State) {
	f.locked(func() { kind = f.look(store.Ref{Key: key}, false).State })
	return kind
}

func (f *fake) failing(fail func(op string, ref store.Ref) error) { f.locked(func() { f.fail = fail }) }

func (f *fake) put(ref store.Ref, kind store.State, payload string, ttl time.Duration) {
	e := &fakeEntry{kind: kind, payload: payload, staleAt: f.now().Add(ttl), ends: f.now().Add(ttl)}
	if kind == store.Value {
		e.ends = e.ends.Add(f.window)
	}
	f.entries[ref] = e
}

func (f *fake) look(ref store.Ref, briefIfRefreshing bool) store.Contents {
	e := f.entries[ref]
	if e == nil || !f.now().Before(e.ends) {
		delete(f.entries, ref)
		return store.Contents{}
	}
	found := store.Contents{State: e.kind, Payload: e.payload, Token: e.token, TTL: e.staleAt.Sub(f.now())}
	if e.kind == store.Value && found.TTL <= 0 {
		found.State = store.Stale
	}
	if f.now().Before(e.refreshUntil) {
		found.Refresh = map[bool]store.Refresh{true: store.Refreshing, false: store.Paused}[e.token != ""]
	}
	if briefIfRefreshing && found.Refresh == store.Refreshing {
		found.HeaderOnly, found.Payload = true, ""
	}
	return found
}

func (f *fake) failure(ctx context.Context, op string, ref store.Ref) error {
	if ctx.Err() != nil || f.fail == nil {
		return ctx.Err()
	}
	return f.fail(op, ref)
}

func (f *fake) ReadMany(ctx context.Context, refs []store.Ref, mode store.ReadMode, _ ...entry.Tag) []store.ReadReply {
	readings := make([]store.ReadReply, len(refs))
	if f.afterRead != nil {
		defer f.afterRead(readings)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, ref := range refs {
		f.reads++
		readings[i].Err = f.failure(ctx, "read", ref)
		if readings[i].Err == nil {
			readings[i].Contents = f.look(ref, mode == store.ReadPolling)
		}
		if readings[i].Payload != "" {
			f.payloadsRead++
		}
	}
	return readings
}

func (f *fake) AcquireLeases(ctx context.Context, opts store.LeaseOptions, requests []store.LeaseRequest) []store.WriteReply {
	if f.afterAcquire != nil {
		defer f.afterAcquire()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	results := make([]store.WriteReply, len(requests))
	for i, request := range requests {
		results[i].Err = f.failure(ctx, "acquire", request.Ref)
		if results[i].Err == nil {
			results[i] = f.acquire(opts, request)
		}
	}
	return results
}

func (f *fake) acquire(opts store.LeaseOptions, r store.LeaseRequest) store.WriteReply {
	e := f.look(r.Ref, false)
	takesOver := r.Replace == store.ReplaceToken && r.Expected == e.Token
	undecodable := r.Replace == store.ReplaceDigest && r.Expected == entry.Digest(e.Token, "", e.Payload)
	switch {
	case e.Token == opts.Token:
	case e.State == store.Absent, undecodable, e.State == store.Lease && takesOver:
		f.put(r.Ref, store.Lease, "", opts.TTL)
		f.entries[r.Ref].token = opts.Token
	case e.State == store.Stale && (e.Refresh == store.NoRefresh || takesOver || e.Refresh == store.Paused && r.Replace == store.ReplacePause):
		f.lease(f.entries[r.Ref], opts.Token, opts.TTL)
	default:
		return store.WriteReply{ReadReply: store.ReadReply{Contents: f.look(r.Ref, true)}}
	}
	return store.WriteReply{Status: store.Done}
}

func (f *fake) lease(e *fakeEntry, token string, ttl time.Duration) {
	until := f.now().Add(ttl)
	e.token = token
	if e.kind == store.Value {
		e.refreshUntil = until
	}
	if e.kind == store.Lease || e.ends.Before(until) {
		e.ends = until
	}
}

func (f *fake) UpdateLeases(ctx context.Context, updates []store.LeaseUpdate) []store.WriteReply {
	f.mu.Lock()
	defer f.mu.Unlock()
	if updates[0].Action == store.Renew {
		f.renewals = append(f.renewals, len(updates))
	}
	results := make([]store.WriteReply, len(updates))
	for i, st := range updates {
		results[i].Err = f.failure(ctx, "update", st.Ref)
		if results[i].Err == nil && f.look(st.Ref, false).Token == st.Token {
			results[i].Status = store.Done
			f.update(f.entries[st.Ref], st)
		}
	}
	return results
}

func (f *fake) update(e *fakeEntry, st store.LeaseUpdate) {
	switch {
	case st.Action == store.StoreValue:
		f.put(st.Ref, store.Value, st.Payload, st.TTL)
	case st.Action == store.StoreNotFound:
		f.put(st.Ref, store.NotFound, "", st.TTL)
	case st.Action == store.Renew:
		f.lease(e, st.Token, st.TTL)
	case st.Action == store.Release && e.kind == store.Value:
		e.token, e.refreshUntil = "", f.now().Add(st.TTL)
	default:
		delete(f.entries, st.Ref)
	}
}

func (f *fake) Unavailable(store.Ref, error) (unavailable bool) {
	f.locked(func() { unavailable = f.unavailable })
	return unavailable
}

func (f *fake) BeingRemoved(store.Ref, []entry.Tag) bool { return false }
