package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

var (
	// The scripts that touch no single value leave out field.lua, and its question to the server.
	sessionRecordParts = []string{"clock", "frame", "session/record", "session/change"}
	sessionValueParts  = []string{"clock", "native", "frame", "field", "session/record", "session/change", "session/data"}

	sessionLoadScript     = script([]string{"clock", "quick/session", "session/record"}, "session/load")
	sessionDescribeScript = script([]string{"clock", "session/record"}, "session/describe")
	sessionRotateScript   = script(sessionRecordParts, "session/rotate")
	sessionSealScript     = script(sessionRecordParts, "session/seal")
	sessionWithdrawScript = script(sessionRecordParts, "session/withdraw")
	sessionEndScript      = script(sessionRecordParts, "session/end")
	sessionReadScript     = script(sessionValueParts, "session/read")
	sessionWriteScript    = script(sessionValueParts, "session/write")
	sessionFreezeScript   = script(sessionValueParts, "session/freeze")
	sessionStartScript    = script(sessionValueParts, "session/start")
	sessionRevokeScript   = script(nil, "session/revoke")

	errSessionReply = errors.New("a session script gave an unexpected reply")
)

// sessionValuePrefix begins the hash field of each value, and none of the session's own.
const sessionValuePrefix = "f:"

// Sessions reads and writes the login sessions under one Prefix.
type Sessions struct {
	Conn       *conn.Conn
	Layout     Layout
	Prefix     string
	MaxPerUser int
	MaxWeight  int64 // of one session's values, as lua/session/data.lua weighs them
}

// SessionRef names a session. Both parts are in hex.
type SessionRef struct{ Bucket, ID string }

// SessionProof is a token as Redis may see it, with the secret's SHA-256 in hex.
type SessionProof struct {
	SessionRef
	Digest string
}

// SessionStatus is the first element of a session script's reply.
type SessionStatus string

// What a token is.
const (
	SessionLive     SessionStatus = "live"
	SessionReplaced SessionStatus = "replaced" // by a Login or a rotation, a moment ago
	SessionUnknown  SessionStatus = "unknown"  // it never was one, or its session has ended
)

// Why a live token's write did not happen.
const (
	SessionChanged  SessionStatus = "changed" // the value is not the expected one
	SessionTooLarge SessionStatus = "large"   // the session would pass MaxWeight
)

// How the steps of a Login end.
const (
	SessionFrozen  SessionStatus = "frozen"
	SessionSealed  SessionStatus = "sealed"
	SessionEnded   SessionStatus = "ended"
	SessionLapsed  SessionStatus = "lapsed"
	sessionCrowded SessionStatus = "crowded"
)

// SessionSnapshot is a session at one moment. Only Status is set unless that is SessionLive.
type SessionSnapshot struct {
	Status                  SessionStatus
	ID, User, Device        string
	Started, LastUsed, Ends time.Time
	LifetimeLeft            time.Duration
	Remember                bool
	Values                  map[string]entry.Entry // each of the kind Value or Malformed
}

// SessionPurpose says why tokens are checked.
type SessionPurpose uint8

// All purposes but the first try even a server that is known to be away.
const (
	SessionToRead SessionPurpose = iota
	SessionToWrite
	// SessionToEnd fetches only the Status, so a session too large to arrive in time can still end.
	SessionToEnd
)

// Load checks tokens, and renews and reads the sessions that they open.
func (s *Sessions) Load(ctx context.Context, proofs []SessionProof, why SessionPurpose) ([]SessionSnapshot, error) {
	var flags conn.Flag
	if why != SessionToRead {
		flags = conn.IgnoreBreaker
	}
	fetch := why != SessionToEnd
	cmds := make([]conn.Cmd, len(proofs))
	for i, proof := range proofs {
		cmds[i] = s.call(sessionLoadScript, proof, flags, fetch)
		if fetch {
			cmds[i].Returns = conn.HashValues
		}
	}
	snapshots := make([]SessionSnapshot, len(proofs))
	for i, raw := range s.Conn.DoMany(ctx, cmds) {
		reply, err := sessionReplyOf(raw)
		if err != nil {
			return nil, err
		}
		snapshots[i] = reply.snapshot(proofs[i].ID)
	}
	return snapshots, nil
}

// Rotate makes digest the session's only secret, and returns what is left of its Lifetime.
func (s *Sessions) Rotate(ctx context.Context, proof SessionProof, digest string) (SessionStatus, time.Duration, error) {
	reply, err := s.do(ctx, s.call(sessionRotateScript, proof, conn.IgnoreBreaker|conn.NoResend, digest))
	return reply.status(), duration(reply.number(1)), err
}

func (s *Sessions) hashKey(ref SessionRef) string {
	return s.Prefix + "{" + ref.Bucket + "}:" + ref.ID
}

func (s *Sessions) indexKey(bucket string) string { return s.Prefix + "{" + bucket + "}:index" }

// call builds a call of a script that includes lua/session/record.lua.
func (s *Sessions) call(script *conn.Script, proof SessionProof, flags conn.Flag, args ...any) conn.Cmd {
	return conn.Cmd{
		Script:   script,
		Key:      s.hashKey(proof.SessionRef),
		MoreKeys: []string{s.indexKey(proof.Bucket)},
		Args:     append([]any{string(s.Layout), proof.ID, proof.Digest}, args...),
		Flags:    flags,
	}
}

func (s *Sessions) do(ctx context.Context, cmd conn.Cmd) (sessionReply, error) {
	return sessionReplyOf(s.Conn.Do(ctx, cmd))
}

// sessionReply is a list from Redis. An element that it lacks reads as zero.
type sessionReply []any

func sessionReplyOf(reply conn.Reply) (sessionReply, error) {
	if reply.Err != nil {
		return nil, reply.Err
	}
	list, ok := reply.Val.([]any)
	if !ok {
		return nil, errSessionReply
	}
	return list, nil
}

func (r sessionReply) at(i int) any {
	if i >= len(r) {
		return nil
	}
	return r[i]
}

func (r sessionReply) status() SessionStatus { return SessionStatus(r.text(0)) }

func (r sessionReply) number(i int) int64 { return integer(r.at(i)) }

func (r sessionReply) text(i int) string {
	text, _ := r.at(i).(string)
	return text
}

func (r sessionReply) list(i int) sessionReply {
	list, _ := r.at(i).([]any)
	return list
}

func (r sessionReply) texts() []string {
	texts := make([]string, len(r))
	for i := range r {
		texts[i] = r.text(i)
	}
	return texts
}

// snapshot reads what the function of that name in lua/session/record.lua returns.
func (r sessionReply) snapshot(id string) SessionSnapshot {
	if r.status() != SessionLive {
		return SessionSnapshot{Status: r.status()}
	}
	now, ttl, fields := r.number(1), r.number(2), r.list(3)
	snapshot := SessionSnapshot{
		Status: SessionLive, ID: id, LastUsed: time.UnixMilli(now), Ends: time.UnixMilli(now + ttl),
		Values: map[string]entry.Entry{},
	}
	for i := 0; i < len(fields); i += 2 {
		snapshot.addField(fields.text(i), fields.text(i+1), now)
	}
	return snapshot
}

func (s *SessionSnapshot) addField(field, raw string, now int64) {
	name, isValue := strings.CutPrefix(field, sessionValuePrefix)
	switch {
	case isValue:
		e, readable := sessionEntry(raw)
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

// addRecord reads "1,started,deadline,idle,remember". A script has checked that form.
func (s *SessionSnapshot) addRecord(record string, now int64) {
	var numbers [5]int64
	for i := range numbers {
		var part string
		part, record, _ = strings.Cut(record, ",")
		numbers[i], _ = strconv.ParseInt(part, 10, 64)
	}
	started, deadline, remember := numbers[1], numbers[2], numbers[4]
	s.Started, s.LifetimeLeft, s.Remember = time.UnixMilli(started), duration(deadline-now), remember == 1
}

// sessionEntry parses a value's bytes. Those of a later format count as absent.
func sessionEntry(raw string) (e entry.Entry, present bool) {
	e = entry.Parse(raw)
	return e, slices.Contains([]entry.Kind{entry.Value, entry.Malformed}, e.Kind)
}

// sessionBytes puts text in a frame if it could be taken for one.
func sessionBytes(text string) string { return entry.Entry{Kind: entry.Value, Payload: text}.Encode() }
