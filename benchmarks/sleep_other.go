//go:build !linux

package main

import "time"

// sleeper uses [time.Sleep], which may wait longer than it was asked to.
type sleeper struct{}

func newSleeper() sleeper { return sleeper{} }

func (sleeper) sleep(d time.Duration) { time.Sleep(d) }

func (sleeper) close() {}
