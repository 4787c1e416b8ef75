package conn

import "time"

const (
	// A lane is one exchange in flight. With two, the server works on one shared
	// batch while the callers of the other decode theirs.
	minSharedLanes = 2
	maxSharedLanes = 16
	minOwnLanes    = 16
	// A wrapper may batch what it is given, as an AutoPipeliner does.
	minWrapperLanes = 128
	// A distant server gets a lane for each laneGap of its round trip, which is
	// then about how long a call waits for one.
	laneGap = 100 * time.Microsecond

	// bulky is the weight from which a command shares no exchange with other
	// callers, so that it neither delays them nor takes them along if it fails.
	bulky = 64 << 10

	minBudget = 256 << 10
)

// bounds are those of a line's bytes in flight.
type bounds struct {
	first    int // the budget at the start, for each second of Timeout
	most     int // the largest budget
	exchange int // the most that is put together in one exchange
}

var (
	// Plain go-redis has one command in flight on each connection of its pool. Shared
	// batches stay near what that comes to, so that a link, a server's memory and its
	// output buffer limits which bear that client bear these too.
	sharedBounds = bounds{first: 512 << 10, most: 2 << 20, exchange: 256 << 10}
	// These exchanges are as large as their callers made them, and no more than the pool holds.
	ownBounds = bounds{first: 2 << 20, most: 8 << 20, exchange: 4 << 20}
)

// line is the exchanges of one kind with one node: those in flight, and those
// that wait for a lane or for bytes of the budget. The queue's lock guards it.
type line struct {
	bounds   bounds
	minLanes int // open at once; more open for a distant or stalled server
	maxLanes int
	lanes    int // in use
	budget   int // bytes that may be in flight
	charged  int // bytes that are

	first, last *batch // waiting, oldest first
	moved       bool   // a batch has left since the last look for a stall
}

func newLine(minLanes, maxLanes int, bounds bounds, timeout time.Duration) line {
	budget := min(max(float64(bounds.first)*timeout.Seconds(), minBudget), float64(bounds.most))
	return line{bounds: bounds, minLanes: minLanes, maxLanes: maxLanes, budget: int(budget)}
}

// maxExchange is the most bytes that are put together in one exchange.
func (l *line) maxExchange() int { return min(l.budget/2, l.bounds.exchange) }

// chargeFor caps an exchange's share of the budget, so that one oversized command
// leaves room for others.
func (l *line) chargeFor(weight int) int { return min(weight, l.maxExchange()) }

func (l *line) fits(weight int) bool { return l.charged+l.chargeFor(weight) <= l.budget }

// charge books an exchange that is leaving, and returns what to give back.
func (l *line) charge(weight int) int {
	charge := l.chargeFor(weight)
	l.charged += charge
	return charge
}

// refund books the end of an exchange, and fits the budget to what the link
// carries. used is the share of its spare time that the exchange took.
func (l *line) refund(charge int, used float64) {
	// With little in flight, the time says nothing about how much could be.
	loaded := l.charged >= l.budget/4
	l.charged -= charge
	switch {
	case loaded && used > 1.0/4:
		l.budget = max(l.budget*3/4, minBudget)
	case loaded && used < 1.0/16:
		l.budget = min(l.budget*3/2, l.bounds.most)
	}
}

func (l *line) push(b *batch) {
	if l.last == nil {
		l.first = b
	} else {
		l.last.next = b
	}
	l.last = b
}

// pop returns the oldest batch, charged to the budget, or nil if there is none that fits.
func (l *line) pop() *batch {
	b := l.first
	if b == nil || !l.fits(b.weight) {
		return nil
	}
	l.first, b.next = b.next, nil
	if l.first == nil {
		l.last = nil
	}
	l.moved, b.left = true, true
	b.charge = l.charge(b.weight)
	return b
}
