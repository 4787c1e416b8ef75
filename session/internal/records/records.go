// Package records has the Redis commands and scripts of login sessions. It works on encoded
// strings, and leaves all policy to package session.
//
// Each session is one hash. A user's sessions are also listed in an index, which is a sorted set,
// and a session that is missing from its index has ended. docs/format.md describes the keys.
package records

import (
	"context"
	"embed"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

//go:embed lua
var ownLua embed.FS

var (
	lua = conn.ScriptFiles{ownLua, entry.Lua}

	// A script that handles no single value leaves out field.lua, and so avoids asking the server
	// whether it can expire fields.
	onRecord = []string{"clock", "header", "record", "change"}
	onValues = []string{"clock", "native", "header", "field", "record", "change", "data"}

	loadScript     = lua.Script([]string{"clock", "record"}, "load")
	describeScript = lua.Script([]string{"clock", "record"}, "describe")
	rotateScript   = lua.Script(onRecord, "rotate")
	sealScript     = lua.Script(onRecord, "seal")
	withdrawScript = lua.Script(onRecord, "withdraw")
	endScript      = lua.Script(onRecord, "end")
	readScript     = lua.Script(onValues, "read")
	writeScript    = lua.Script(onValues, "write")
	freezeScript   = lua.Script(onValues, "freeze")
	startScript    = lua.Script(onValues, "start")
	revokeScript   = lua.Script(nil, "revoke")
)

// sendOnce is the flags of a command that must not be resent when its reply is lost. The commands
// that end a session or a secret are Repeatable instead, since a second run undoes nobody's write.
const sendOnce conn.Flag = 0

// valuePrefix begins the name of each hash field that stores a value. The session's own hash fields
// never begin with it.
const valuePrefix = "f:"

// Sessions reads and writes the login sessions under one Prefix.
type Sessions struct {
	Conn       *conn.Conn
	Layout     entry.Layout
	Prefix     string
	MaxPerUser int
	// MaxWeight is the most that one session's values may weigh together. lua/data.lua defines a
	// weight.
	MaxWeight int64
}

// SessionRef names a session. Bucket is the Cluster hash tag of its keys. Both parts are in hex.
type SessionRef struct{ Bucket, ID string }

// Proof is the form of a token that is sent to Redis. In place of the secret it has the secret's
// SHA-256, in hex.
type Proof struct {
	SessionRef
	Digest string
}

// ScriptStatus is the first element of a session script's reply.
type ScriptStatus string

// These statuses describe a token.
const (
	// The token opens its session.
	Live ScriptStatus = "live"
	// A Login or Rotate replaced the token a short while ago.
	Replaced ScriptStatus = "replaced"
	// The token never existed, or its session has ended.
	Unknown ScriptStatus = "unknown"
)

// These statuses say why a write with a live token did not happen.
const (
	// The stored value is not the expected one.
	Changed ScriptStatus = "changed"
	// The session would weigh more than MaxWeight.
	TooLarge ScriptStatus = "large"
)

// These statuses are the results of the steps of a Login.
const (
	// The old session refuses writes for a limited time.
	Frozen ScriptStatus = "frozen"
	// The old session has been replaced for good.
	Sealed ScriptStatus = "sealed"
	// The old session or its successor has ended.
	Ended ScriptStatus = "ended"
	// The freeze is over, and the old session was not sealed.
	Lapsed ScriptStatus = "lapsed"
	// The user's index is full, but may list sessions that have expired.
	crowded ScriptStatus = "crowded"
)

// Snapshot is a session at one moment. Unless Status is Live, the other fields are zero.
type Snapshot struct {
	Status                  ScriptStatus
	ID, User, Device        string
	Started, LastUsed, Ends time.Time
	LifetimeLeft            time.Duration
	Remember                bool
	// The Kind of each entry is Value or Malformed.
	Values map[string]entry.Entry
}

// Purpose says why tokens are checked.
type Purpose uint8

const (
	// ToUse fetches the whole session.
	ToUse Purpose = iota
	// ToEnd fetches only the Status, so that a session can end even if it is too large to
	// arrive in time.
	ToEnd
)

// Load checks tokens, and renews and reads the sessions that they open.
func (s *Sessions) Load(ctx context.Context, proofs []Proof, why Purpose) ([]Snapshot, error) {
	// A second run only renews the session again.
	flags := conn.Repeatable
	fetch := why != ToEnd
	if fetch {
		flags |= conn.ReturnsValues
	}
	cmds := make([]conn.Cmd, len(proofs))
	for i, proof := range proofs {
		cmds[i] = s.scriptCmd(loadScript, proof, flags, fetch)
	}
	snapshots := make([]Snapshot, len(proofs))
	for i, raw := range s.Conn.DoMany(ctx, cmds) {
		reply, err := replyOf(raw)
		if err != nil {
			return nil, err
		}
		snapshots[i] = reply.snapshot(proofs[i].ID)
	}
	return snapshots, nil
}

// Rotate makes digest the session's only secret, and returns what is left of its Lifetime.
func (s *Sessions) Rotate(ctx context.Context, proof Proof, digest string) (ScriptStatus, time.Duration, error) {
	reply, err := s.do(ctx, s.scriptCmd(rotateScript, proof, sendOnce, digest))
	return reply.status(), entry.Duration(reply.number(1)), err
}

func (s *Sessions) hashKey(ref SessionRef) string {
	return s.Prefix + "{" + ref.Bucket + "}:" + ref.ID
}

func (s *Sessions) indexKey(bucket string) string { return s.Prefix + "{" + bucket + "}:index" }

// scriptCmd builds the command for a script that includes lua/record.lua.
func (s *Sessions) scriptCmd(script *conn.Script, proof Proof, flags conn.Flag, args ...any) conn.Cmd {
	return conn.Cmd{
		Script:   script,
		Key:      s.hashKey(proof.SessionRef),
		MoreKeys: []string{s.indexKey(proof.Bucket)},
		Args:     append([]any{string(s.Layout), proof.ID, proof.Digest}, args...),
		Flags:    flags,
	}
}

func (s *Sessions) do(ctx context.Context, cmd conn.Cmd) (scriptReply, error) {
	return replyOf(s.Conn.Do(ctx, cmd))
}
