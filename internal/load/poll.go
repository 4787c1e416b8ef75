package load

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/store"
)

const (
	// The pause between the polls of one lease doubles from the first to the slowest.
	firstPoll   = time.Millisecond
	slowestPoll = 25 * time.Millisecond
	// maxRemembered bounds the leases whose age is kept while nobody waits for them.
	maxRemembered = 1024
)

// poller waits for other processes' leases to end. It reads each once however many
// callers wait for it, and its goroutine runs only while some do.
type poller struct {
	config *Config
	seed   maphash.Seed
	added  chan struct{} // wakes the goroutine

	mu      sync.Mutex
	watches map[watchKey]*watch
	running bool
	// firstSeen is by a hash of the token. Without it, callers with short deadlines
	// would each start the count anew, and never find a lease overdue.
	firstSeen map[uint64]time.Time
}

type watchKey struct {
	store.Ref
	token string
}

// watch is one lease that callers wait for.
type watch struct {
	watchKey
	besideValue bool
	since       time.Time
	waiters     int
	pause       time.Duration
	due         time.Time

	done    chan struct{}
	found   store.Reading // once done: what is there in place of the lease
	overdue bool          // once done: the lease is still there, past any load's end
}

func newPoller(config *Config) *poller {
	return &poller{
		config: config, seed: maphash.MakeSeed(), added: make(chan struct{}, 1),
		watches: map[watchKey]*watch{}, firstSeen: map[uint64]time.Time{},
	}
}

// watch adds a waiter for the lease in e, who must call leave.
func (p *poller) watch(ref store.Ref, e *store.Entry) *watch {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := watchKey{ref, e.Token}
	if w := p.watches[key]; w != nil {
		w.waiters++
		return w
	}
	w := &watch{watchKey: key, besideValue: e.Kind == store.Stale, since: time.Now(), waiters: 1, done: make(chan struct{})}
	w.schedule(w.since)
	if since, known := p.firstSeen[p.hash(w)]; known {
		w.since = since
	}
	p.watches[key] = w
	if !p.running {
		p.running = p.config.Tasks.Go(p.run)
	}
	select {
	case p.added <- struct{}{}:
	default:
	}
	return w
}

func (p *poller) leave(w *watch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.waiters--
	if w.waiters > 0 || p.watches[w.watchKey] != w {
		return
	}
	delete(p.watches, w.watchKey)
	for other := range p.firstSeen {
		if len(p.firstSeen) < maxRemembered {
			break
		}
		delete(p.firstSeen, other)
	}
	p.firstSeen[p.hash(w)] = w.since
}

func (p *poller) hash(w *watch) uint64 { return maphash.String(p.seed, w.token) }

// schedule sets the next poll to a multiple of the pause, so that watches of different
// ages fall due together and share a round trip.
func (w *watch) schedule(now time.Time) {
	w.pause = min(max(2*w.pause, firstPoll), slowestPoll)
	w.due = now.Add(w.pause - time.Duration(now.UnixNano())%w.pause)
}

func (p *poller) run() {
	closed := p.config.Tasks.Context()
	timer := time.NewTimer(slowestPoll)
	defer timer.Stop()
	for closed.Err() == nil {
		due, sleep, idle := p.dueWatches()
		if idle {
			return
		}
		if len(due) > 0 {
			p.poll(due)
			continue
		}
		timer.Reset(sleep)
		select {
		case <-timer.C:
		case <-p.added:
		case <-closed.Done():
		}
	}
}

// dueWatches also says for how long nothing more falls due. If it reports idle, the goroutine must end.
func (p *poller) dueWatches() (due []*watch, sleep time.Duration, idle bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	sleep = slowestPoll
	for _, w := range p.watches {
		if left := w.due.Sub(now); left > 0 {
			sleep = min(sleep, left)
		} else {
			due = append(due, w)
		}
	}
	p.running = len(p.watches) > 0
	return due, sleep, !p.running
}

func (p *poller) poll(due []*watch) {
	refs := make([]store.Ref, len(due))
	detail := store.Loose
	for i, w := range due {
		refs[i] = w.Ref
		if w.besideValue {
			detail = store.Polling
		}
	}
	readings := p.config.Store.ReadMany(p.config.Tasks.Context(), refs, detail)

	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for i, w := range due {
		held := readings[i].Leased() && readings[i].Token == w.token
		// A stray EXPIRE or PERSIST could otherwise keep a dead holder's lease for good.
		overdue := held && now.Sub(w.since)-minLeaseLife > p.config.LoadTimeout
		switch {
		case p.watches[w.watchKey] != w: // its waiters have left
		case held && !overdue:
			w.schedule(now)
		default:
			w.found, w.overdue = readings[i], overdue
			delete(p.watches, w.watchKey)
			close(w.done)
		}
	}
}
