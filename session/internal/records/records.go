// Package records holds the commands and scripts of login sessions, whose keys
// docs/format.md describes. It deals in strings and leaves policy to package session.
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

	// The scripts that touch no single value leave out field.lua, and its question to the server.
	onRecord = []string{"clock", "frame", "record", "change"}
	onValues = []string{"clock", "native", "frame", "field", "record", "change", "data"}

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

// final is the flags of a step that ends one session or secret for good, so that a second run undoes nobody's write.
const final = conn.IgnoreBreaker | conn.Repeatable

// valuePrefix begins the hash field of each value, and none of the session's own.
const valuePrefix = "f:"

// Store reads and writes the login sessions under one Prefix.
type Store struct {
	Conn       *conn.Conn
	Layout     entry.Layout
	Prefix     string
	MaxPerUser int
	MaxWeight  int64 // of one session's values, as lua/data.lua weighs them
}

// Ref names a session. Both parts are in hex.
type Ref struct{ Bucket, ID string }

// Proof is a token as Redis may see it, with the secret's SHA-256 in hex.
type Proof struct {
	Ref
	Digest string
}

// Status is the first element of a session script's reply.
type Status string

// What a token is.
const (
	Live     Status = "live"
	Replaced Status = "replaced" // by a Login or a rotation, a moment ago
	Unknown  Status = "unknown"  // it never was one, or its session has ended
)

// Why a live token's write did not happen.
const (
	Changed  Status = "changed" // the value is not the expected one
	TooLarge Status = "large"   // the session would pass MaxWeight
)

// How the steps of a Login end.
const (
	Frozen  Status = "frozen"
	Sealed  Status = "sealed"
	Ended   Status = "ended"
	Lapsed  Status = "lapsed"
	crowded Status = "crowded"
)

// Snapshot is a session at one moment. Only Status is set unless that is Live.
type Snapshot struct {
	Status                  Status
	ID, User, Device        string
	Started, LastUsed, Ends time.Time
	LifetimeLeft            time.Duration
	Remember                bool
	Values                  map[string]entry.Entry // each of the kind Value or Malformed
}

// Purpose says why tokens are checked.
type Purpose uint8

// All purposes but the first try even a server that is known to be away.
const (
	ToRead Purpose = iota
	ToWrite
	// ToEnd fetches only the Status, so a session too large to arrive in time can still end.
	ToEnd
)

// Load checks tokens, and renews and reads the sessions that they open.
func (s *Store) Load(ctx context.Context, proofs []Proof, why Purpose) ([]Snapshot, error) {
	flags := conn.Repeatable // a second run only renews the session again
	if why != ToRead {
		flags |= conn.IgnoreBreaker
	}
	fetch := why != ToEnd
	if fetch {
		flags |= conn.ReturnsValues
	}
	cmds := make([]conn.Cmd, len(proofs))
	for i, proof := range proofs {
		cmds[i] = s.call(loadScript, proof, flags, fetch)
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
func (s *Store) Rotate(ctx context.Context, proof Proof, digest string) (Status, time.Duration, error) {
	reply, err := s.do(ctx, s.call(rotateScript, proof, conn.IgnoreBreaker, digest))
	return reply.status(), entry.Duration(reply.number(1)), err
}

func (s *Store) hashKey(ref Ref) string {
	return s.Prefix + "{" + ref.Bucket + "}:" + ref.ID
}

func (s *Store) indexKey(bucket string) string { return s.Prefix + "{" + bucket + "}:index" }

// call builds a call of a script that includes lua/record.lua.
func (s *Store) call(script *conn.Script, proof Proof, flags conn.Flag, args ...any) conn.Cmd {
	return conn.Cmd{
		Script:   script,
		Key:      s.hashKey(proof.Ref),
		MoreKeys: []string{s.indexKey(proof.Bucket)},
		Args:     append([]any{string(s.Layout), proof.ID, proof.Digest}, args...),
		Flags:    flags,
	}
}

func (s *Store) do(ctx context.Context, cmd conn.Cmd) (list, error) {
	return replyOf(s.Conn.Do(ctx, cmd))
}
