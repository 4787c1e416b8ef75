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

	// The bounds of a line's budget. It starts at firstBudget for each second of Timeout.
	minBudget   = 256 << 10
	firstBudget = 2 << 20
	maxBudget   = 8 << 20
)

// line is the exchanges of one kind with one node: those in flight, and those
// that wait for a lane or for bytes of the budget. The queue's lock guards it.
type line struct {
	minLanes int // open at once; more open for a distant or stalled server
	maxLanes int
	lanes    int // in use
	budget   int // bytes that may be in flight
	charged  int // bytes that are

	first, last *batch // waiting, oldest first
	moved       bool   // a batch has left since the last look for a stall
}

func newLine(minLanes, maxLanes int, timeout time.Duration) line {
	budget := min(max(firstBudget*timeout.Seconds(), minBudget), maxBudget)
	return line{minLanes: minLanes, maxLanes: maxLanes, budget: int(budget)}
}

// maxExchange is the most bytes that are put together in one exchange.
func (l *line) maxExchange() int { return l.budget / 2 }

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
		l.budget = min(l.budget*5/4, maxBudget)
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
