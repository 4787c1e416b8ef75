package conn

// This file has all that the package assumes of go-redis beyond its documented API. Each
// assumption has a test in goredis_test.go, which fails when a release of go-redis changes it.

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// wireCmd is a command as go-redis sees it.
type wireCmd struct {
	redis.Cmd
	shortArgs [2]any // This saves an allocation for a command with only a key.
	// stop cancels the context of the command's pipeline. It is nil if redirects are to be followed.
	stop       context.CancelFunc
	finished   bool // go-redis has set a result, which may be an error.
	redirected bool
}

// newRawWire returns a command that is sent exactly as args say.
func newRawWire(ctx context.Context, args ...any) *wireCmd {
	return &wireCmd{Cmd: *redis.NewCmd(ctx, args...)}
}

// NoRetry is what go-redis asks before it resends a command, or a pipeline that contains it.
func (w *wireCmd) NoRetry() bool { return true }

// SetErr is called by go-redis with the result of each reply, and so with a Cluster's redirect
// before go-redis follows it. If the pipeline is then stopped, go-redis sets the context's error
// on the commands that have succeeded, which must keep their results.
func (w *wireCmd) SetErr(err error) {
	if w.stop != nil && w.finished && errors.Is(err, context.Canceled) {
		return
	}
	if w.finished && HasCode(w.Err(), "Protocol error") {
		return // This says why the server hung up, which the error that follows does not.
	}
	w.finished = true
	if err != nil && !errors.Is(err, redis.Nil) && wrongNode(err) {
		w.redirected = true
		if w.stop != nil {
			w.stop()
		}
	}
	w.Cmd.SetErr(err)
}

func (w *wireCmd) reply() Reply {
	val, err := w.Result()
	if errors.Is(err, redis.Nil) {
		val, err = nil, nil
	}
	return Reply{Val: val, Err: err, Redirected: w.redirected}
}

// setsNoDeadlines reports whether a client with these timeouts never sets a deadline on its
// connections, which may refuse them. go-redis keeps that option, -2, as -1.
func setsNoDeadlines(read, write time.Duration) bool { return read < 0 || write < 0 }

var cancelled = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// knownMaster returns the master of key, and never waits. With a cancelled context, MasterForKey
// answers from the slots that it knows, and does not fetch them. For a slot that is not listed,
// it returns a random master.
func knownMaster(cluster *redis.ClusterClient, key string) (*redis.Client, error) {
	return cluster.MasterForKey(cancelled, key)
}
