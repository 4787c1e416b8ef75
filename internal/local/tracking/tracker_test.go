package tracking

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
)

// unconnected is a Client whose servers are never known.
type unconnected struct{}

func (unconnected) ServerOf(string) *redis.Client { return nil }
func (unconnected) SingleServer() bool            { return false }
func (unconnected) Wrapped() bool                 { return false }
func (unconnected) Go(func(context.Context)) bool { return false }

func TestTracker_TracksNoPrefixThatBeginsWithAnother(t *testing.T) {
	tracker := New(unconnected{})
	var watches []*Watch
	for _, prefix := range []string{"user:prefs:", "tag:", "user:", "user:", "users:"} {
		watches = append(watches, tracker.Watch(Listener{Prefix: prefix}))
	}
	prefixes, _ := tracker.prefixes()
	assert.Equal(t, []string{"tag:", "user:", "users:"}, prefixes)
	watches[2].Close()
	watches[3].Close()
	prefixes, _ = tracker.prefixes()
	assert.Equal(t, []string{"tag:", "user:prefs:", "users:"}, prefixes)
	runtime.KeepAlive(watches)
}

func TestTracker_ForgetsWatchesThatHaveEnded(t *testing.T) {
	tracker := New(unconnected{})
	kept := tracker.Watch(Listener{Prefix: "kept:"})
	for range 1000 {
		tracker.Watch(Listener{Prefix: "brief:"}).Close()
	}
	assert.LessOrEqual(t, len(tracker.watches), 3)
	assert.Equal(t, []*Watch{kept}, slices.Collect(tracker.all()))
}

func TestEpoch_IsCurrentOnlySoonAfterAnAnsweredPing(t *testing.T) {
	pingedAt := time.Now()
	epoch := newEpoch(nil, pingedAt.UnixNano())
	assert.True(t, epoch.Current(pingedAt.Add(2*heartbeat)), "the next pong may take this long")
	assert.False(t, epoch.Current(pingedAt.Add(maxPingAge)))
	assert.False(t, epoch.Current(pingedAt.Add(-time.Hour)), "the wall clock was set back")
}
