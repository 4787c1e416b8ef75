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
	// restPerStep keeps the steps, each of which visits every key, to a tenth of the server's time.
	restPerStep = 9
	// setClock is how package cachetest takes the clock over, which needs no exported
	// name this way. Its one argument is a time in RFC 3339.
	setClock = "cachetest.setclock"
)

// clock runs the TTLs of miniredis, which otherwise stand still. Its own ClockTTL
// visits every key for each command, so a batch of n keys would cost n² visits.
type clock struct {
	mini    *miniredis.Miniredis
	running *work.Group

	mu  sync.Mutex
	set time.Time // by the last setClock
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

// serveSetClock stops the clock at a time, and moves TTLs by as much as that is past
// the last one. So a command that is sent twice does no harm.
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
