package work

import "sync/atomic"

// Clock is a logical clock, which orders events within one process. The zero value is ready to use.
type Clock struct{ ticks atomic.Uint64 }

// Tick is a reading of a [Clock]. A larger Tick is later.
type Tick uint64

// Now returns the current Tick without advancing the clock.
func (c *Clock) Now() Tick { return Tick(c.ticks.Load()) }

// Advance returns a Tick that is later than every Tick that the clock has returned so far.
func (c *Clock) Advance() Tick { return Tick(c.ticks.Add(1)) }
