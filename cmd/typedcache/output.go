package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/typedcache/typedcache"
)

// printable is the result of a subcommand. With -json, it is marshaled as it is.
type printable interface {
	// print writes the result for people to read. Tabs separate the cells of a table.
	print(w io.Writer)
}

func printReport(w io.Writer, r printable, asJSON bool) error {
	if asJSON {
		line, err := marshal(r)
		if err == nil {
			_, err = fmt.Fprintln(w, escapeJSON(line))
		}
		return err
	}
	out := bufio.NewWriter(w)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	r.print(table)
	if err := table.Flush(); err != nil {
		return err
	}
	return out.Flush()
}

// marshal is like [json.Marshal], but does not escape <, > and &.
func marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(out.Bytes()), err
}

// escapeJSON returns the same JSON in printable characters only. JSON itself allows a string to
// contain the C1 controls, and those that reverse the direction of writing.
func escapeJSON(data []byte) string {
	var out strings.Builder
	for _, r := range string(data) {
		if r == '\n' || unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// escapeLine converts a message to one line of printable characters.
func escapeLine(message string) string {
	var out strings.Builder
	for char := range strings.SplitSeq(message, "") {
		if !isPrintable(char) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
	}
	return out.String()
}

func isPrintable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

// text is arbitrary bytes from Redis or the command line, such as a key.
type text string

// String quotes t as Go does, unless t is safe to print and cannot be misread.
func (t text) String() string {
	s := string(t)
	if s == "" || s[0] == '"' || s != strings.TrimSpace(s) || !isPrintable(s) {
		return strconv.Quote(s)
	}
	return s
}

// MarshalText returns t as valid UTF-8, for the JSON output.
func (t text) MarshalText() ([]byte, error) { return []byte(validUTF8(string(t))), nil }

// validUTF8 quotes a string that is not UTF-8, because JSON would lose its bytes.
func validUTF8(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strconv.Quote(s)
}

// remainingTTL is the time until an entry expires, as in [typedcache.Explanation].
type remainingTTL time.Duration

func (ttl remainingTTL) String() string {
	d := time.Duration(ttl)
	switch {
	case d == typedcache.NoExpiry:
		return "none"
	case d < 0:
		return "expired " + (-ttl).String() + " ago"
	case d > 10*time.Second:
		d = d.Round(time.Second)
	}
	return d.String()
}

// MarshalJSON returns milliseconds, or null if the entry does not expire.
func (ttl remainingTTL) MarshalJSON() ([]byte, error) {
	if time.Duration(ttl) == typedcache.NoExpiry {
		return []byte("null"), nil
	}
	return json.Marshal(time.Duration(ttl).Milliseconds())
}

// size is a number of bytes.
type size int64

func (n size) String() string {
	switch {
	case n < 1<<10:
		return fmt.Sprintf("%d B", int64(n))
	case n < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(n)/(1<<10))
	case n < 1<<30:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	}
	return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
}
