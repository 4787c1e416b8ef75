package store

import (
	"context"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
)

// SessionFreeze is what the first step of a Login found.
type SessionFreeze struct {
	// Status is SessionFrozen, SessionSealed once some Login has finished, or
	// SessionUnknown if there is no session to succeed.
	Status SessionStatus
	// Successor is in another user's bucket if that user's Login came first.
	Successor SessionRef

	old          SessionRef
	readAt, thaw int64 // by the clock of the old session's server
	values       []any // as lua/session/start.lua takes them
}

// SameUser reports whether the old session is that of its successor's user.
func (f *SessionFreeze) SameUser() bool { return f.old.Bucket == f.Successor.Bucket }

// Freeze stops all writes to a session, and proposes successor for it.
func (s *Sessions) Freeze(ctx context.Context, old SessionProof, successor SessionRef) (*SessionFreeze, error) {
	sameUser := old.Bucket == successor.Bucket
	cmd := s.call(sessionFreezeScript, old, conn.IgnoreBreaker|conn.NoResend, successor.Bucket, successor.ID, sameUser)
	cmd.Returns = conn.HashValues
	reply, err := s.do(ctx, cmd)
	if err != nil {
		return nil, err
	}
	return &SessionFreeze{
		Status:    reply.status(),
		readAt:    reply.number(1),
		thaw:      reply.number(2),
		Successor: SessionRef{Bucket: reply.text(3), ID: reply.text(4)},
		values:    reply.list(5),
		old:       old.SessionRef,
	}, nil
}

// SessionStart describes a session to start.
type SessionStart struct {
	User, Device   string // User is empty for an anonymous session
	Idle, Lifetime time.Duration
	Remember       bool
	First          *SessionValue  // of an anonymous session
	Succeeds       *SessionFreeze // whose values it takes over, if there is one
}

// Start starts a session that proof opens, or lets proof open the successor that
// another Login has started. For a successor, the snapshot's Status may be
// SessionEnded or SessionLapsed. Start also returns the IDs of the user's sessions that
// had to end, whose hashes are left for Purge.
func (s *Sessions) Start(ctx context.Context, proof SessionProof, start SessionStart) (_ SessionSnapshot, evicted []string, _ error) {
	reply, err := s.do(ctx, s.startCmd(proof, start, "unchecked"))
	if reply.status() == sessionCrowded {
		// A script may touch only the keys that it was given, so it cannot see which have expired.
		var dead []string
		dead, err = s.withoutHash(ctx, proof.Bucket, reply.list(1).texts())
		if err == nil {
			reply, err = s.do(ctx, s.startCmd(proof, start, strings.Join(dead, ",")))
		}
	}
	if err != nil {
		return SessionSnapshot{}, nil, err
	}
	return reply.snapshot(proof.ID), reply.list(4).texts(), nil
}

func (s *Sessions) startCmd(proof SessionProof, start SessionStart, dead string) conn.Cmd {
	kind, ownPredecessor, freeze := "new", "", &SessionFreeze{}
	if start.Succeeds != nil {
		freeze = start.Succeeds
		kind = string(freeze.Status)
		if freeze.SameUser() {
			ownPredecessor = freeze.old.ID
		}
	}
	cmd := s.call(sessionStartScript, proof, conn.IgnoreBreaker|conn.NoResend,
		kind, sessionBytes(start.User), sessionBytes(start.Device), millis(start.Idle), millis(start.Lifetime), start.Remember,
		s.MaxPerUser, dead, ownPredecessor, freeze.thaw, freeze.readAt)
	cmd.Args = append(cmd.Args, freeze.values...)
	if start.First != nil {
		cmd.Args = append(cmd.Args, start.First.args()...)
	}
	cmd.MoreKeys = append(cmd.MoreKeys, cmd.Key+":started")
	cmd.Returns = conn.HashValues
	return cmd
}

// Seal makes a freeze final. It reports false if the freeze has lapsed, or the
// old session has ended.
func (s *Sessions) Seal(ctx context.Context, freeze *SessionFreeze) (bool, error) {
	reply, err := s.do(ctx, s.call(sessionSealScript, SessionProof{SessionRef: freeze.old}, conn.IgnoreBreaker, freeze.Successor.ID))
	return reply.status() == SessionSealed, err
}

// Withdraw undoes a Start whose token was never handed out.
func (s *Sessions) Withdraw(ctx context.Context, proof SessionProof) error {
	return s.Conn.Do(ctx, s.call(sessionWithdrawScript, proof, conn.IgnoreBreaker)).Err
}
