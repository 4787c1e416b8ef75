package records

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

var errReply = errors.New("a session script gave an unexpected reply")

// scriptReply is the array that a script returns. A missing element reads as a zero value.
type scriptReply []any

func replyOf(reply conn.Reply) (scriptReply, error) {
	if reply.Err != nil {
		return nil, reply.Err
	}
	elements, ok := reply.Val.([]any)
	if !ok {
		return nil, errReply
	}
	return elements, nil
}

func (r scriptReply) at(i int) any {
	if i >= len(r) {
		return nil
	}
	return r[i]
}

func (r scriptReply) status() ScriptStatus { return ScriptStatus(r.text(0)) }

func (r scriptReply) number(i int) int64 {
	number, _ := r.at(i).(int64)
	return number
}

func (r scriptReply) text(i int) string {
	text, _ := r.at(i).(string)
	return text
}

func (r scriptReply) list(i int) scriptReply {
	elements, _ := r.at(i).([]any)
	return elements
}

func (r scriptReply) texts() []string {
	texts := make([]string, len(r))
	for i := range r {
		texts[i] = r.text(i)
	}
	return texts
}

// snapshot parses the reply that the function snapshot in lua/record.lua builds.
func (r scriptReply) snapshot(id string) Snapshot {
	if r.status() != Live {
		return Snapshot{Status: r.status()}
	}
	now, ttl, fields := r.number(1), r.number(2), r.list(3)
	snapshot := Snapshot{
		Status: Live, ID: id, LastUsed: time.UnixMilli(now), Ends: time.UnixMilli(now + ttl),
		Values: map[string]entry.Entry{},
	}
	for i := 0; i < len(fields); i += 2 {
		snapshot.addField(fields.text(i), fields.text(i+1), now)
	}
	return snapshot
}

func (s *Snapshot) addField(field, raw string, now int64) {
	name, isValue := strings.CutPrefix(field, valuePrefix)
	switch {
	case isValue:
		e, readable := parseValue(raw)
		expired := e.Deadline != 0 && e.Deadline <= now
		if readable && !expired {
			s.Values[name] = e
		}
	case field == "user":
		s.User = entry.Parse(raw).Payload
	case field == "device":
		s.Device = entry.Parse(raw).Payload
	case field == "record":
		s.addRecord(raw, now)
	}
}

// addRecord parses "1,started,deadline,idle,remember". The script has already checked that form.
func (s *Snapshot) addRecord(record string, now int64) {
	var numbers [5]int64
	for i := range numbers {
		var part string
		part, record, _ = strings.Cut(record, ",")
		numbers[i], _ = strconv.ParseInt(part, 10, 64)
	}
	started, deadline, remember := numbers[1], numbers[2], numbers[4]
	s.Started, s.LifetimeLeft, s.Remember = time.UnixMilli(started), entry.Duration(deadline-now), remember == 1
}

// parseValue parses a value's stored bytes. A value in a later format counts as absent.
func parseValue(raw string) (e entry.Entry, present bool) {
	e = entry.Parse(raw)
	return e, slices.Contains([]entry.Kind{entry.Value, entry.Malformed}, e.Kind)
}

// asEntry encodes text as an entry, which adds a header only if text could be mistaken for one.
func asEntry(text string) string { return entry.Entry{Kind: entry.Value, Payload: text}.Encode() }
