package embedded

import (
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"github.com/typedcache/typedcache/internal/work"
)

const (
	shortestStep = 10 * time.Millisecond
	// restPerStep keeps the steps to a tenth of the server's time, since each one reads every key.
	restPerStep = 9
	// setClock is the command by which package cachetest takes over the clock, so that no Go
	// name has to be exported for that. Its one argument is a time in RFC 3339.
	setClock = "cachetest.setclock"
)

// clock runs the TTLs of miniredis, which otherwise stand still. The ClockTTL of
// miniredis reads every key for each command, so a batch of n keys would take n² steps.
type clock struct {
	mini    *miniredis.Miniredis
	running *work.Group

	mu  sync.Mutex
	set time.Time // This is the time that the last setClock gave.
}

func startClock(mini *miniredis.Miniredis) (*clock, error) {
	c := &clock{mini: mini, running: work.NewGroup()}
	if err := mini.Server().Register(setClock, c.serveSetClock); err != nil {
		return nil, err
	}
	c.running.Go(c.run)
	return c, nil
}

func (c *clock) run() {
	last, rest := time.Now(), shortestStep
	for work.Sleep(c.running.Context(), rest) == nil {
		now := time.Now()
		c.mini.FastForward(now.Sub(last))
		last, rest = now, max(shortestStep, restPerStep*time.Since(now))
	}
}

func (c *clock) stop() { c.running.Close() }

// serveSetClock stops the clock at the given time, and shortens the TTLs by the difference from
// the last such time. The time is absolute so that a command that is sent twice does no harm.
func (c *clock) serveSetClock(peer *server.Peer, _ string, args []string) {
	now, err := time.Parse(time.RFC3339Nano, strings.Join(args, " "))
	if err != nil {
		peer.WriteError("ERR " + setClock + " takes a time in RFC 3339")
		return
	}
	c.stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mini.SetTime(now)
	if !c.set.IsZero() {
		c.mini.FastForward(now.Sub(c.set))
	}
	c.set = now
	peer.WriteOK()
}
