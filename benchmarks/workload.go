package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// callKind is one of the six things that the mixed workload does.
type callKind int

const (
	hitCall callKind = iota
	missCall
	setCall
	changeCall
	sessionCall
	limitCall
)

func (k callKind) String() string {
	return [...]string{"hit", "miss", "Set", "Change", "session", "limit"}[k]
}

const (
	hitCallers = 18
	// otherCallers is the number of callers for each of the other kinds.
	otherCallers = 3
	// callPause follows each call. Without it, calls that fail at once would take the whole machine.
	callPause = 2 * time.Millisecond
	// keysOfAKind is the number of keys that the callers of one kind share, on each side of a fault.
	keysOfAKind = 200
)

// caller is a goroutine that makes one kind of call. Each keeps to its kind and to its side of the
// fault, so it can only be slowed by another's trouble if the library passes that trouble on.
type caller struct {
	kind    callKind
	exposed bool
	// call makes the nth call, with the loader for keys that should be cached.
	call func(n int, loadCached loader) error
}

// tally is what some callers got.
type tally struct {
	completed, failed int
	loads             int // The loads of keys that were cached before the fault.
	latencies         []time.Duration
	// failures has one error for each kind of call that failed.
	failures map[callKind]error
}

func (t *tally) add(other tally) {
	t.completed += other.completed
	t.failed += other.failed
	t.loads += other.loads
	t.latencies = append(t.latencies, other.latencies...)
	for kind, err := range other.failures {
		t.noteFailure(kind, err)
	}
}

func (t *tally) noteFailure(kind callKind, err error) {
	if t.failures == nil {
		t.failures = map[callKind]error{}
	}
	t.failures[kind] = err
}

// percentile returns the latency of all calls, failed or not, that this percentage of them stays within.
func (t tally) percentile(percent int) time.Duration {
	sorted := slices.Sorted(slices.Values(t.latencies))
	return sorted[min(len(sorted)*percent/100, len(sorted)-1)]
}

// newCallers stores the keys and sessions that the workload needs, and returns its callers.
func newCallers(s *site, a app, fault situation) (callers []caller) {
	value, load, next := newSource().login(), loaderTaking(0), newKeys()
	safeSessions, exposedSessions := logInUsers(s, a)
	add := func(exposed bool, tags, tokens []string, readers, others int) {
		key := func(name string, n int) string {
			n %= keysOfAKind
			return fmt.Sprintf("{%s}%s%d", tags[n%len(tags)], name, n)
		}
		for n := range keysOfAKind {
			check(a.set(key("hit", n), value))
		}
		of := func(kind callKind, count int, call func(int, loader) error) {
			callers = append(callers, slices.Repeat([]caller{{kind, exposed, call}}, count)...)
		}
		of(hitCall, readers, func(n int, loadCached loader) error { return a.get(key("hit", n), loadCached) })
		of(missCall, others, func(n int, _ loader) error { return a.get(key("miss"+next()+"-", n), load) })
		of(setCall, others, func(n int, _ loader) error { return a.set(key("set", n), value) })
		of(changeCall, others, func(n int, _ loader) error { return a.change(key("change", n)) })
		of(limitCall, others, func(n int, _ loader) error { return a.allow(key("limit", n)) })
		if len(tokens) > 0 {
			of(sessionCall, others, func(n int, _ loader) error { return a.readSession(tokens[n%len(tokens)]) })
		}
	}
	if fault.exposedReaders == 0 {
		add(false, s.safeTags, safeSessions, hitCallers, otherCallers)
		return callers
	}
	add(false, s.safeTags, safeSessions, hitCallers-fault.exposedReaders, otherCallers-1)
	add(true, s.exposedTags, exposedSessions, fault.exposedReaders, 1)
	return callers
}

// logInUsers returns the tokens of new sessions. A session's key cannot be given a hash tag,
// so its side of the fault shows only in where the login has added keys. A single slot
// rarely gets a session, so it is left without any.
func logInUsers(s *site, a app) (safe, exposed []string) {
	for _, user := range numbered("user", 60) {
		before := s.exposedKeys()
		token := must(a.logIn(user))
		if s.exposedKeys() == before {
			safe = append(safe, token)
		} else if s.exposesMaster() {
			exposed = append(exposed, token)
		}
	}
	return safe, exposed
}

// runCallers lets the callers begin calls for d, runs meanwhile, and waits for the last call.
// It returns a tally for each caller.
func runCallers(callers []caller, d time.Duration, meanwhile func()) []tally {
	tallies := make([]tally, len(callers))
	end, load := time.Now().Add(d), loaderTaking(0)
	var wg sync.WaitGroup
	defer wg.Wait()
	for i, c := range callers {
		wg.Go(func() {
			var loads atomic.Int64
			loadCached := func(ctx context.Context) (login, error) {
				loads.Add(1)
				return load(ctx)
			}
			t := &tallies[i]
			for n := i * 37; len(t.latencies) == 0 || time.Now().Before(end); n++ {
				began := time.Now()
				err := c.callAndRecover(n, loadCached)
				t.latencies = append(t.latencies, time.Since(began))
				if err == nil {
					t.completed++
				} else {
					t.failed++
					t.noteFailure(c.kind, err)
				}
				time.Sleep(callPause)
			}
			t.loads = int(loads.Load())
		})
	}
	meanwhile()
	return tallies
}

// callAndRecover counts a panic as a failed call, as net/http does for a request.
func (c caller) callAndRecover(n int, loadCached loader) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return c.call(n, loadCached)
}
