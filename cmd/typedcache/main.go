// Typedcache shows and removes what the library has stored in Redis. It knows no Go types.
//
//	typedcache [-url URL] [-cluster] [-tags PREFIX] [-sessions PREFIX] [-json] COMMAND
//
// Run it with -h for the commands, and see docs/runbook.md for when to use them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"

	"github.com/redis/go-redis/v9/logging"
)

// These are the exit statuses.
const (
	statusDone = iota
	statusFailed
	statusMisused
)

// subcommand is one of the things that the program does. Its report is printed even if it also
// returns an error.
type subcommand struct {
	name, operands, does string
	atLeast, atMost      int // These limit the number of operands.
	run                  func(s *server, ctx context.Context, operands []string) (printable, error)
}

var commands = []subcommand{
	{"show", "KEY [FIELD]", "an entry's state and value, or a hash's fields", 1, 2, (*server).show},
	{"del", "KEY...", "delete keys, and stop their running loads from storing", 1, math.MaxInt, (*server).del},
	{"invalidate", "TAG...", "invalidate the entries that have these tags; needs -tags", 1, math.MaxInt, (*server).invalidate},
	{"scan", "PREFIX", "states, sizes and TTLs of the keys that begin with PREFIX", 1, 1, (*server).scan},
	{"sessions", "USER", "a user's live sessions; needs -sessions", 1, 1, (*server).sessions},
	{"revoke", "USER [ID]", "end one of a user's sessions, or all; needs -sessions", 1, 2, (*server).revoke},
	{"doctor", "[PREFIX]", "the server's setup, and what it lets this user do under PREFIX", 0, 1, (*server).doctor},
}

// environment is everything that the program gets from the operating system.
type environment struct {
	args           []string
	redisURL       string // This is the variable REDIS_URL.
	stdout, stderr io.Writer
	progress       io.Writer // It is a terminal, or io.Discard.
}

func main() {
	logging.Disable() // Otherwise go-redis would add its own lines to the one that reports a failure.
	p := environment{args: os.Args[1:], redisURL: os.Getenv("REDIS_URL"), stdout: os.Stdout, stderr: os.Stderr, progress: io.Discard}
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		p.progress = os.Stderr
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // This lets a second interrupt end the program at once.
	os.Exit(p.run(ctx))
}

func (p environment) run(ctx context.Context) (status int) {
	call, err := parseArgs(p.args, p.redisURL)
	if errors.Is(err, flag.ErrHelp) {
		printUsage(p.stdout)
		return statusDone
	}
	if err != nil {
		return p.fail(statusMisused, err.Error())
	}
	s, err := newServer(call.flagValues, p.progress)
	if err != nil {
		return p.fail(statusMisused, err.Error())
	}
	defer s.client.Close()
	if err := p.runCommand(ctx, s, call); err != nil {
		return p.fail(statusFailed, s.describe(err))
	}
	return statusDone
}

func (p environment) runCommand(ctx context.Context, s *server, call invocation) error {
	if err := s.greet(ctx); err != nil {
		return err
	}
	result, err := call.command.run(s, ctx, call.operands)
	if result == nil {
		return err
	}
	return errors.Join(err, printReport(p.stdout, result, call.json))
}

func (p environment) fail(status int, message string) int {
	fmt.Fprintln(p.stderr, "typedcache:", escapeLine(withoutLogins(message)))
	return status
}
