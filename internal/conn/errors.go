package conn

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/errs"
)

var (
	// ErrUnknownCommand is the server's answer to a command that it lacks.
	ErrUnknownCommand = errors.New("the server does not know a command")

	errSkipped   = fmt.Errorf("%w: skipped until the server answers again", errs.ErrUnavailable)
	errNoServers = errors.New("no server is up")
)

// Said reports whether err is a reply from the server that carries one of the
// codes. Redis 6.2 and miniredis wrap what a script's command raised, so a code
// need not come first.
func Said(err error, codes ...string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool {
		return strings.Contains(reply.Error(), code+" ")
	})
}

// silent reports whether err shows that the server is serving nobody.
func silent(err error) bool {
	if err == nil {
		return false
	}
	_, answered := errors.AsType[redis.Error](err)
	return !answered || Said(err, "LOADING", "BUSY", "CLUSTERDOWN", "MASTERDOWN", "max number of clients")
}

// explain maps an error of go-redis to one of ours.
func (c *Conn) explain(caller context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case Said(err, "unknown command"):
		// The server's message goes on to quote the arguments.
		name, _, _ := strings.Cut(err.Error(), ", with args")
		return fmt.Errorf("%w: %s", ErrUnknownCommand, name)
	case Said(err, "OOM"):
		return fmt.Errorf("%w: %w", errs.ErrOutOfMemory, err)
	case errors.Is(err, context.Canceled) && caller.Err() != nil:
		return caller.Err()
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		if expired(caller) {
			return fmt.Errorf("%w: %w", errs.ErrUnavailable, context.DeadlineExceeded)
		}
		// Not context.DeadlineExceeded, which would tell callers that their own time is up.
		return fmt.Errorf("%w: no answer in time (Timeout is %v): %w", errs.ErrUnavailable, c.timeout, os.ErrDeadlineExceeded)
	case silent(err), Said(err, "READONLY", "TRYAGAIN"):
		return fmt.Errorf("%w: %w", errs.ErrUnavailable, err)
	}
	return err
}

// expired asks the clock, because a socket's deadline can fire before the
// context's timer does.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}
