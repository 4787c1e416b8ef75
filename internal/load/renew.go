package load

import (
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
)

const (
	// minLeaseTTL is about how long other processes wait when the process that is loading dies.
	minLeaseTTL = 3 * time.Second
	// ttlPerLease lengthens all of a cache's leases for each one that it has. Taking, renewing or
	// storing many thousands of them takes time, in which the first must not expire.
	ttlPerLease = 200 * time.Microsecond
	// renewalInterval is how often a cache looks for leases to renew. It sends them together.
	renewalInterval = 250 * time.Millisecond
)

func (co *Coordinator) leaseTTLLocked() time.Duration {
	return minLeaseTTL + (time.Duration(co.leases) * ttlPerLease).Truncate(10*time.Millisecond)
}

func (co *Coordinator) scheduleRenewalLocked() {
	if !co.renewalScheduled && len(co.flights) > 0 {
		co.renewalScheduled = true
		time.AfterFunc(renewalInterval, co.renewLeases)
	}
}

// renewLeases renews, in one batch, the leases that have used a third of their TTL.
func (co *Coordinator) renewLeases() {
	if !co.Tasks.Enter() {
		return
	}
	defer co.Tasks.Leave()

	co.mu.Lock()
	co.renewalScheduled = false
	co.scheduleRenewalLocked() // This is done first, so that a slow server delays no later renewal.
	ttl, start := co.leaseTTLLocked(), time.Now()
	var due []*flight
	for _, f := range co.flights {
		if !f.renewAt.IsZero() && !f.renewAt.After(start) {
			f.renewAt = time.Time{}
			due = append(due, f)
		}
	}
	co.mu.Unlock()

	var renewals []store.LeaseUpdate
	var flights []*flight // There is one for each renewal.
	for _, f := range due {
		for i := range f.requests {
			if f.items[i].lease.Status == store.Done {
				renewals = append(renewals, f.leaseUpdate(i, store.Renew, ttl))
				flights = append(flights, f)
			}
		}
	}
	if len(renewals) == 0 {
		return
	}
	replies := co.Store.UpdateLeases(co.Tasks.Context(), renewals)

	co.mu.Lock()
	defer co.mu.Unlock()
	for _, f := range due {
		f.renewAt = start.Add(ttl / 3)
	}
	for i, reply := range replies {
		if errors.Is(reply.Err, errs.ErrUnavailable) {
			flights[i].renewAt = start // It is tried again at the next interval.
		}
	}
}
