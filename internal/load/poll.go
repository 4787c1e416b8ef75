package load

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/work"
)

const (
	// The pause between the polls of one lease doubles from the first to the slowest.
	firstPoll   = time.Millisecond
	slowestPoll = 25 * time.Millisecond
	// pausePerLease slows the polls when they are thousands, so that they leave Redis time for other calls.
	pausePerLease = 20 * time.Microsecond
	// maxRemembered bounds the leases whose age is kept while nobody polls them.
	maxRemembered = 1024
)

// poller waits for other processes' leases to end. It reads each once however many
// callers wait for it, and only while some do.
type poller struct {
	config  *Config
	shared  singleflight.Group
	running atomic.Int64

	mu sync.Mutex
	// firstSeen is by token. Without it, callers with short deadlines would each start
	// the count anew, and never find a lease overdue.
	firstSeen map[string]time.Time
}

// polled is how the polling of a lease ended. The zero value says that the caller who
// started it has left, so that another must.
type polled struct {
	ended   bool
	found   store.ReadReply // in place of the lease, if it ended
	overdue bool            // the lease is still there, past any load's end
}

// watch starts or joins the polling of the lease that p has seen. The channel gives a polled.
func (p *poller) watch(waiter context.Context, pending *Pending) <-chan singleflight.Result {
	ref, token, detail := pending.Ref, pending.Seen.Token, store.ReadBasic
	if pending.Seen.State == store.Stale {
		detail = store.ReadPolling
	}
	name := fmt.Sprintf("%q %q %q", token, ref.Key, ref.Field)
	return p.shared.DoChan(name, func() (any, error) { return p.poll(waiter, ref, token, detail), nil })
}

func (p *poller) poll(waiter context.Context, ref store.Ref, token string, detail store.ReadMode) polled {
	if !p.config.Tasks.Enter() {
		return polled{}
	}
	defer p.config.Tasks.Leave()
	p.running.Add(1)
	defer p.running.Add(-1)

	since := p.seenSince(token)
	for work.Sleep(waiter, p.pauseAfter(time.Since(since))) == nil {
		found := p.config.Store.ReadMany(p.config.Tasks.Context(), []store.Ref{ref}, detail)[0]
		if !holds(found, token) {
			return polled{ended: true, found: found}
		}
		// A stray EXPIRE or PERSIST could otherwise keep a dead holder's lease for good.
		if time.Since(since)-minLeaseLife > p.config.LoadTimeout {
			return polled{overdue: true}
		}
	}
	p.remember(token, since)
	return polled{}
}

func holds(r store.ReadReply, token string) bool { return r.Leased() && r.Token == token }

// pauseAfter ends at a multiple of its length, so that the polls of different leases fall
// due together and share a round trip.
func (p *poller) pauseAfter(waited time.Duration) time.Duration {
	pause := min(max(waited.Truncate(firstPoll), firstPoll), slowestPoll)
	pause = max(pause, time.Duration(p.running.Load())*pausePerLease)
	return pause - time.Duration(time.Now().UnixNano())%pause
}

func (p *poller) seenSince(token string) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if since, known := p.firstSeen[token]; known {
		return since
	}
	return time.Now()
}

func (p *poller) remember(token string, since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for other := range p.firstSeen {
		if len(p.firstSeen) < maxRemembered {
			break
		}
		delete(p.firstSeen, other)
	}
	p.firstSeen[token] = since
}
