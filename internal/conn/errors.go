package conn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/errs"
)

var (
	// ErrUnknownCommand is the server's answer to a command that it lacks.
	ErrUnknownCommand = errors.New("the server does not know a command")

	errSkipped = fmt.Errorf("%w: skipped until the server answers again", errs.ErrUnavailable)
	// errHookPanicked says nothing about the server, so it does not open the breaker.
	errHookPanicked = errors.New("a hook or a wrapper of the Redis client panicked")
	// errNoMaster is not a [redis.Error], because no working server is behind it.
	errNoMaster = errors.New("the key's Cluster slot has no working master")
	// errNotSent is the error of a command that never left this process.
	errNotSent = fmt.Errorf("the call was still waiting behind others: %w", os.ErrDeadlineExceeded)
)

const unknownCommand = "unknown command"

var (
	// notServing are the replies of a server that serves nobody.
	notServing = []string{"LOADING", "BUSY", "CLUSTERDOWN", "MASTERDOWN", "max number of clients"}
	// notNow are the replies that refuse some commands for a while. The last two come
	// from a proxy, and are about the server of one key.
	notNow = []string{"READONLY", "TRYAGAIN", "NOREPLICAS", "MISCONF", "upstream failure", "no upstream host"}

	// notRun are the replies to a command that did nothing, and may soon succeed.
	notRun = []string{"LOADING", "CLUSTERDOWN", "MASTERDOWN", "READONLY", "TRYAGAIN"}

	// preamble is what servers put before the code of an error that a script raised.
	preamble = regexp.MustCompile(`^(ERR |Error (running|compiling) script \([^)]*\): |(@?user_script|<string>)?: ?\d+: |-)*`)
	// quotedKey is how some servers name the key that an ACL forbids.
	quotedKey = regexp.MustCompile(`(?s)'.*' key`)
)

// HasCode reports whether err is a reply from the server that begins with one of
// the codes. Later words do not count, since a reply may echo a key.
func HasCode(err error, codes ...string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return false
	}
	text := reply.Error()
	text = text[len(preamble.FindString(text)):]
	return slices.ContainsFunc(codes, func(code string) bool {
		rest, found := strings.CutPrefix(text, code)
		return found && (rest == "" || rest[0] == ' ' || rest[0] == ':')
	})
}

// noAnswer reports whether a command that failed with err got no answer from a working server.
func noAnswer(err error) bool {
	if err == nil || errors.Is(err, errUnmerge) || errors.Is(err, errHookPanicked) {
		return false
	}
	_, answered := errors.AsType[redis.Error](err)
	return !answered || HasCode(err, notServing...) && !wrongNode(err)
}

// wrongNode reports whether err is the reply of a Cluster node that does not serve the command's key.
func wrongNode(err error) bool {
	return HasCode(err, "MOVED", "ASK", "CLUSTERDOWN Hash slot not served")
}

// provesDown reports whether err would have met any command, whatever its size or deadline.
func provesDown(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial" && !timedOut(err) && !errors.Is(err, context.Canceled)
	}
	return errors.Is(err, errNoMaster) || HasCode(err, notServing...)
}

// hungUp reports whether the other end closed the connection. A server says "Protocol error"
// as it does so. Each system has its own numbers for a reset, so any failed read or write counts.
func hungUp(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "dial" && !op.Timeout()
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe) || HasCode(err, "Protocol error")
}

// stoppedByMigration reports whether a script was stopped because its Cluster slot is migrating. The
// script's earlier writes remain.
func stoppedByMigration(err error) bool {
	return HasCode(err, "Script attempted to access a non local key", "Lua script attempted to access a non local key")
}

func timedOut(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

func unavailable(err error) bool { return errors.Is(err, errs.ErrUnavailable) }

// publicError converts an error of go-redis to the one that the caller gets.
func (c *Conn) publicError(caller context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case HasCode(err, unknownCommand):
		// The server's message goes on to quote the arguments.
		name, _, _ := strings.Cut(err.Error(), ", with args")
		return fmt.Errorf("%w: %s", ErrUnknownCommand, name)
	case HasCode(err, "OOM", "Out of memory"): // The second is Dragonfly's wording.
		return fmt.Errorf("%w: %w", errs.ErrOutOfMemory, err)
	case errors.Is(err, context.Canceled) && caller.Err() != nil:
		return caller.Err()
	case timedOut(err) && expired(caller):
		return fmt.Errorf("%w: %w", errs.ErrUnavailable, context.DeadlineExceeded)
	case errors.Is(err, errNotSent):
		return fmt.Errorf("%w: no answer in time (Timeout is %v): %w", errs.ErrUnavailable, c.timeout, err)
	case timedOut(err):
		// context.DeadlineExceeded would tell callers that their own time is up.
		return fmt.Errorf("%w: no answer in time (%s): %w", errs.ErrUnavailable, c.limitBehind(err), os.ErrDeadlineExceeded)
	case noAnswer(err), HasCode(err, notNow...), stoppedByMigration(err), errors.Is(err, errUnmerge), HasCode(err, "NOSCRIPT"),
		HasCode(err, notServing...), wrongNode(err) && c.state.root.server == nil:
		return fmt.Errorf("%w: %w", errs.ErrUnavailable, err)
	case quotedKey.MatchString(err.Error()):
		return errs.Safef(err, "%s", quotedKey.ReplaceAllString(err.Error(), "given key"))
	}
	return err
}

// limitBehind names the limit that a timeout ran into. If one of the client's own limits
// is shorter than Timeout, it ends each try, and raising Timeout alone would not help.
func (c *Conn) limitBehind(err error) string {
	name, limit := "ReadTimeout", c.state.read
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "write" {
		name, limit = "WriteTimeout", c.state.write
	} else if ok && op.Op == "dial" {
		name, limit = "DialTimeout", c.state.dial
	}
	switch {
	case !c.state.optionsKnown:
		return fmt.Sprintf("Timeout is %v, and the client may have shorter limits of its own", c.timeout)
	case limit > 0 && limit < c.timeout:
		return fmt.Sprintf("the client's %s is %v", name, limit)
	}
	return fmt.Sprintf("Timeout is %v", c.timeout)
}

// expired reports whether ctx's deadline has passed. It reads the clock, because a socket's
// deadline can fire before the context's timer does.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}
