package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

const defaultURL = "redis://localhost:6379"

// flagValues has the values of the flags.
type flagValues struct {
	url, tagsPrefix, sessionsPrefix, field string
	cluster, json                          bool
}

// invocation is a valid command line.
type invocation struct {
	flagValues
	command  subcommand
	operands []string
}

func flagsOf(o *flagValues) *flag.FlagSet {
	flags := flag.NewFlagSet("typedcache", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	// REDIS_URL is not the flag's default, because the usage message would print it with its
	// password.
	flags.Func("url", "the server's `URL`; by default REDIS_URL, or else "+defaultURL, func(url string) error {
		o.url = url
		return nil
	})
	flags.BoolVar(&o.cluster, "cluster", false, "the server is a node of a Cluster")
	flags.StringVar(&o.tagsPrefix, "tags", "", "the `PREFIX` of the program's Tags")
	flags.StringVar(&o.sessionsPrefix, "sessions", "", "the `PREFIX` of the program's sessions")
	flags.StringVar(&o.field, "field", "", "del removes only this `FIELD` of a hash")
	flags.BoolVar(&o.json, "json", false, "print one line of JSON")
	return flags
}

func printUsage(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "Usage: typedcache [flags] COMMAND\n\nCommands:\n")
	for _, c := range commands {
		fmt.Fprintf(table, "  %s %s\t%s\n", c.name, c.operands, c.does)
	}
	fmt.Fprint(table, "\nFlags, before or after the command:\n")
	flagsOf(new(flagValues)).VisitAll(func(f *flag.Flag) {
		operand, usage := flag.UnquoteUsage(f)
		fmt.Fprintf(table, "  -%s %s\t%s\n", f.Name, operand, usage)
	})
	fmt.Fprint(table, "\nA KEY is the whole key in Redis, with its Prefix. Nothing after -- is a flag.\n")
	_ = table.Flush()
}

func parseArgs(args []string, redisURL string) (call invocation, _ error) {
	call.url = cmp.Or(redisURL, defaultURL)
	words, err := parseFlags(flagsOf(&call.flagValues), args)
	if err != nil {
		return call, err
	}
	if len(words) == 0 {
		return call, errors.New("no command was given: -h lists them")
	}
	if words[0] == "help" {
		return call, flag.ErrHelp
	}
	i := slices.IndexFunc(commands, func(c subcommand) bool { return c.name == words[0] })
	if i < 0 {
		return call, fmt.Errorf("%q is not a command: -h lists them", words[0])
	}
	call.command, call.operands = commands[i], words[1:]
	for i, operand := range call.operands {
		call.operands[i] = unquoted(operand)
	}
	switch c := call.command; {
	case slices.ContainsFunc(call.operands, serverURL.MatchString):
		return call, errors.New("a server's URL goes after -url")
	case call.field != "" && c.name != "del":
		return call, errors.New("only del takes -field")
	case len(call.operands) < c.atLeast || len(call.operands) > c.atMost:
		return call, fmt.Errorf("usage: typedcache [flags] %s %s", c.name, c.operands)
	case c.name == "invalidate" && call.tagsPrefix == "":
		return call, errors.New("invalidate needs -tags, with the Prefix of the program's Tags")
	case (c.name == "sessions" || c.name == "revoke") && call.sessionsPrefix == "":
		return call, fmt.Errorf("%s needs -sessions, with the Prefix of the program's sessions", c.name)
	}
	return call, nil
}

// serverURL matches a URL that is given where a key belongs. It would be printed with its password.
var serverURL = regexp.MustCompile(`^rediss?://.*@`)

// unquoted removes the quotes that the output adds, so that a key can be pasted back as it was
// printed.
func unquoted(operand string) string {
	if bare, err := strconv.Unquote(operand); err == nil && text(bare).String() == operand {
		return bare
	}
	return operand
}

// flagLike matches the words that could be flags, which excludes an operand such as -42. A
// misspelled flag must not be taken for a key, or "del -ulr URL KEY" would delete on the wrong
// server.
var flagLike = regexp.MustCompile(`^--?[A-Za-z]`)

// parseFlags sets the flags, wherever they appear, and returns the remaining words.
func parseFlags(flags *flag.FlagSet, args []string) (words []string, _ error) {
	for len(args) > 0 {
		if args[0] == "--" {
			return append(words, args[1:]...), nil
		}
		if !flagLike.MatchString(args[0]) {
			words, args = append(words, args[0]), args[1:]
			continue
		}
		length := 1
		if takesNextWord(flags, args[0]) {
			length = min(2, len(args))
		}
		if err := flags.Parse(args[:length]); err != nil {
			return nil, fmt.Errorf("%w (put -- before a key that begins with a dash)", err)
		}
		args = args[length:]
	}
	return words, nil
}

func takesNextWord(flags *flag.FlagSet, word string) bool {
	f := flags.Lookup(strings.TrimLeft(word, "-"))
	if f == nil {
		return false
	}
	operand, _ := flag.UnquoteUsage(f)
	return operand != ""
}
