package conn

// This file holds all that we assume of go-redis beyond its documented API: the
// texts of its errors, and behaviour that it does not promise.
// goredis_test.go has a test for each, which fails when a release changes it.

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// wire is a command as go-redis sees it.
type wire struct {
	redis.Cmd
	redirected bool
}

// NoRetry is what go-redis asks before it resends a command, or a pipeline that holds it.
func (w *wire) NoRetry() bool { return true }

// SetErr notices a Cluster redirect, which go-redis sets as the error before it follows it.
func (w *wire) SetErr(err error) {
	if err != nil && !errors.Is(err, redis.Nil) && HasCode(err, "MOVED", "ASK") {
		w.redirected = true
	}
	w.Cmd.SetErr(err)
}

func (w *wire) reply() Reply {
	val, err := w.Result()
	if errors.Is(err, redis.Nil) {
		val, err = nil, nil
	}
	return Reply{Val: val, Err: err, Redirected: w.redirected}
}

// setsNoDeadlines is true of a client that was told never to set any, since its connections
// may refuse them. go-redis keeps that option, -2, as -1.
func setsNoDeadlines(read, write time.Duration) bool { return read < 0 || write < 0 }

var cancelled = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// knownMaster never waits: with a cancelled context, MasterForKey answers from the
// slots that it knows, and does not fetch them.
func knownMaster(cluster *redis.ClusterClient, key string) *redis.Client {
	master, _ := cluster.MasterForKey(cancelled, key)
	return master
}
