package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/work"
)

const (
	// holdTTL is how long a hold outlasts a writer that has died.
	holdTTL = 10 * time.Second
	// holdRenewal leaves time for several renewals to fail.
	holdRenewal = 2 * time.Second
)

// Change runs fn with a context in which removals leave holds, and releases those holds afterwards.
func Change(ctx context.Context, fn func(ctx context.Context) error) error {
	switch {
	case ctx == nil:
		return fmt.Errorf("typedcache: Change: %w", errs.ErrNilContext)
	case fn == nil:
		return errors.New("typedcache: Change: fn is nil")
	}
	s := scopeOf(ctx)
	if s.change != nil {
		return s.change.run(ctx, fn)
	}
	s.change = &change{ctx: context.WithoutCancel(ctx), name: rand.Text()[:16], tasks: work.NewGroup()}
	openScopes.Add(1)
	defer openScopes.Add(-1)
	defer s.change.end()
	return s.change.run(withScope(ctx, s), fn)
}

// change is one run of Change.
type change struct {
	ctx   context.Context // for renewals and the release
	name  string          // on its holds
	tasks *work.Group     // its removals under way, and its renewals
	// mayStillCommit says that fn has stopped waiting for the source, which may not have stopped.
	mayStillCommit atomic.Bool

	mu    sync.Mutex
	parts []part
}

// part is what a Change has removed through one remover, whatever the type of its items.
type part interface {
	// repeat removes all of it again. last says that the Change is ending.
	repeat(ch *change, hold store.Hold, last bool)
}

type removed[Item comparable] struct {
	*remover[Item]
	items map[Item]bool // the change's lock guards it
}

func (ch *change) run(ctx context.Context, fn func(context.Context) error) (err error) {
	defer func() {
		if ctx.Err() != nil || stoppedWaiting(err) {
			ch.mayStillCommit.Store(true)
		}
	}()
	return fn(ctx)
}

// lostConnection matches the errors of drivers that have stopped waiting for their server. Many keep only
// the words of the cause, as pgx's "conn closed" does. A false match costs no more than a hold that lapses.
var lostConnection = regexp.MustCompile(`(?i)\b(conn|connection|EOF|broken pipe|timeout|timed out|deadline|context cancel+ed)\b`)

// stoppedWaiting reports whether err may be a timeout, a cancellation or a broken connection.
func stoppedWaiting(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, context.Canceled) || err != nil && lostConnection.MatchString(fmt.Sprint(err))
}

// addToChange notes items for the renewals and the release, and returns the hold to put on them.
func addToChange[Item comparable](ch *change, r *remover[Item], items []Item) store.Hold {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if len(ch.parts) == 0 {
		ch.tasks.Go(ch.renew)
	}
	i := slices.IndexFunc(ch.parts, func(p part) bool {
		known, ok := p.(removed[Item])
		return ok && known.remover == r
	})
	if i < 0 {
		i = len(ch.parts)
		ch.parts = append(ch.parts, removed[Item]{r, map[Item]bool{}})
	}
	for _, item := range items {
		ch.parts[i].(removed[Item]).items[item] = true
	}
	return ch.hold()
}

// hold puts the name on, or renews it.
func (ch *change) hold() store.Hold { return store.Hold{Name: ch.name, TTL: holdTTL} }

func (ch *change) renew() {
	for work.Sleep(ch.tasks.Context(), holdRenewal) == nil {
		ch.repeat(ch.hold(), false)
	}
}

// end releases the holds. If the commit may still come, it renews them instead and lets them lapse.
func (ch *change) end() {
	ch.tasks.Close() // so that no removal or renewal can follow the release
	hold := store.Hold{Name: ch.name}
	if ch.mayStillCommit.Load() {
		hold = ch.hold()
	}
	ch.repeat(hold, true)
}

// repeat goes to all the caches at once, so that a silent server holds up no other's holds.
func (ch *change) repeat(hold store.Hold, last bool) {
	ch.mu.Lock()
	parts := ch.parts
	ch.mu.Unlock()
	var wg sync.WaitGroup
	for _, p := range parts {
		wg.Go(func() { p.repeat(ch, hold, last) })
	}
	wg.Wait()
}

func (r removed[Item]) repeat(ch *change, hold store.Hold, last bool) {
	if !r.leavesHolds && !last {
		return
	}
	ch.mu.Lock()
	items := slices.Collect(maps.Keys(r.items))
	ch.mu.Unlock()

	var err error
	ctx, call := ch.ctx, r.events.Named("Change")
	if last {
		ctx, call = r.events.Begin(ctx, "Change", len(items))
		defer call.End(&err)
	}
	ref, failure := r.send(ctx, items, hold)
	if failure != nil {
		err = call.RedisError(ref, failure)
		call.Report(ctx, ref, failure)
	}
}
