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
	// The pause between two polls of one lease doubles from minPollPause to maxPollPause.
	minPollPause = time.Millisecond
	maxPollPause = 25 * time.Millisecond
	// pausePerLease slows the polls down when there are thousands, so that Redis has time for other calls.
	pausePerLease = 20 * time.Microsecond
	// maxRemembered limits the leases whose age is remembered while nobody polls them.
	maxRemembered = 1024
)

// poller waits for the leases of other processes to end. It polls each lease once, however many
// callers wait for it, and stops when none does.
type poller struct {
	config       *Config
	clock        *work.Clock
	singleflight singleflight.Group
	running      atomic.Int64

	mu sync.Mutex
	// firstSeen says when each token was first seen. Without it, callers with short deadlines would
	// each start counting anew, and none would ever find a lease overdue.
	firstSeen map[string]time.Time
}

// pollResult says how the polling of a lease ended. The zero value means that the caller who started
// the polling has left, so that another caller must start it again.
type pollResult struct {
	ended   bool            // The lease is gone.
	found   store.ReadReply // What is there instead.
	readAt  work.Tick       // When the read of found began.
	overdue bool            // The lease is still there, although any load would have ended by now.
}

// watch starts or joins the polling of the lease that pending has seen. The channel receives a
// [pollResult]. If this call starts the polling, it stops when ctx ends.
func (p *poller) watch(ctx context.Context, pending *Pending) <-chan singleflight.Result {
	ref, token, mode := pending.Ref, pending.Seen.Token, store.ReadBasic
	if pending.Seen.State == store.Stale {
		mode = store.ReadPolling
	}
	key := fmt.Sprintf("%q %q %q", token, ref.Key, ref.Field)
	return p.singleflight.DoChan(key, func() (any, error) { return p.poll(ctx, ref, token, mode), nil })
}

func (p *poller) poll(ctx context.Context, ref store.Ref, token string, mode store.ReadMode) pollResult {
	if !p.config.Tasks.Enter() {
		return pollResult{}
	}
	defer p.config.Tasks.Leave()
	p.running.Add(1)
	defer p.running.Add(-1)

	since := p.seenSince(token)
	for work.Sleep(ctx, p.pauseAfter(time.Since(since))) == nil {
		readAt := p.clock.Advance()
		found := p.config.Store.ReadMany(p.config.Tasks.Context(), []store.Ref{ref}, mode)[0]
		if !hasLease(found, token) {
			return pollResult{ended: true, found: found, readAt: readAt}
		}
		// Without this limit, a stray EXPIRE or PERSIST could keep a dead process's lease for ever.
		if time.Since(since)-minLeaseTTL > p.config.LoadTimeout {
			return pollResult{overdue: true}
		}
	}
	p.remember(token, since)
	return pollResult{}
}

func hasLease(reply store.ReadReply, token string) bool {
	return reply.Leased() && reply.Token == token
}

// pauseAfter returns the pause before the next poll. It ends at a multiple of its length, so that the
// polls of different leases happen together and share a round trip.
func (p *poller) pauseAfter(waited time.Duration) time.Duration {
	pause := min(max(waited.Truncate(minPollPause), minPollPause), maxPollPause)
	pause = max(pause, time.Duration(p.running.Load())*pausePerLease)
	return pause - time.Duration(time.Now().UnixNano())%pause
}

func (p *poller) seenSince(token string) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if since, ok := p.firstSeen[token]; ok {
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
