package records

import (
	"context"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Freeze is the result of the first step of a Login.
type Freeze struct {
	// Status is Frozen, or Sealed if another Login has already finished. It is Unknown if there is
	// no session to replace.
	Status ScriptStatus
	// Successor is the session that replaces the old one. It is in another user's bucket if that
	// user's Login came first.
	Successor SessionRef

	old SessionRef
	// These are when the values were read and when the freeze ends, by the clock of the old
	// session's server.
	readAt, endsAt int64
	// values are in the form that lua/start.lua takes.
	values []any
}

// SameUser reports whether the old session and its successor belong to the same user.
func (f *Freeze) SameUser() bool { return f.old.Bucket == f.Successor.Bucket }

// Freeze stops all writes to a session, and names its successor unless another Login has done so.
func (s *Sessions) Freeze(ctx context.Context, old Proof, successor SessionRef) (*Freeze, error) {
	sameUser := old.Bucket == successor.Bucket
	cmd := s.scriptCmd(freezeScript, old, conn.ReturnsValues, successor.Bucket, successor.ID, sameUser)
	reply, err := s.do(ctx, cmd)
	if err != nil {
		return nil, err
	}
	return &Freeze{
		Status:    reply.status(),
		readAt:    reply.number(1),
		endsAt:    reply.number(2),
		Successor: SessionRef{Bucket: reply.text(3), ID: reply.text(4)},
		values:    reply.list(5),
		old:       old.SessionRef,
	}, nil
}

// StartRequest describes a session to start.
type StartRequest struct {
	// User is empty for an anonymous session.
	User, Device   string
	Idle, Lifetime time.Duration
	Remember       bool
	// First is the first value of an anonymous session.
	First *FieldValue
	// Succeeds is the frozen session whose values the new one takes over, or nil.
	Succeeds *Freeze
}

// Start starts a session that proof opens. If another Login has already started the same successor,
// Start adds proof to that one. For a successor, the snapshot's Status may be Ended or Lapsed.
//
// Start also returns the IDs of the sessions that it ended to stay within MaxPerUser. Pass them to
// [Sessions.Purge].
func (s *Sessions) Start(ctx context.Context, proof Proof, start StartRequest) (_ Snapshot, evicted []string, _ error) {
	reply, err := s.do(ctx, s.startCmd(proof, start, "unchecked"))
	if reply.status() == crowded {
		// A script may use only the keys that it was given, so it cannot see which sessions have
		// expired.
		var dead []string
		dead, err = s.withoutHash(ctx, proof.Bucket, reply.list(1).texts())
		if err == nil {
			reply, err = s.do(ctx, s.startCmd(proof, start, strings.Join(dead, ",")))
		}
	}
	if err != nil {
		return Snapshot{}, nil, err
	}
	return reply.snapshot(proof.ID), reply.list(4).texts(), nil
}

func (s *Sessions) startCmd(proof Proof, start StartRequest, dead string) conn.Cmd {
	kind, ownPredecessor, freeze := "new", "", &Freeze{}
	if start.Succeeds != nil {
		freeze = start.Succeeds
		kind = string(freeze.Status)
		if freeze.SameUser() {
			ownPredecessor = freeze.old.ID
		}
	}
	cmd := s.scriptCmd(startScript, proof, sendOnce,
		kind, asEntry(start.User), asEntry(start.Device), entry.Millis(start.Idle), entry.Millis(start.Lifetime), start.Remember,
		s.MaxPerUser, dead, ownPredecessor, freeze.endsAt, freeze.readAt)
	cmd.Args = append(cmd.Args, freeze.values...)
	if start.First != nil {
		cmd.Args = append(cmd.Args, start.First.args()...)
	}
	cmd.MoreKeys = append(cmd.MoreKeys, cmd.Key+":started")
	// Only a start that joins a sealed successor can return values that it did not send. In any
	// other case, the size of the command already accounts for the size of the reply.
	if freeze.Status == Sealed {
		cmd.Flags |= conn.ReturnsValues
	}
	return cmd
}

// Seal makes a freeze final. It reports false if the freeze has lapsed, or the
// old session has ended.
func (s *Sessions) Seal(ctx context.Context, freeze *Freeze) (bool, error) {
	reply, err := s.do(ctx, s.scriptCmd(sealScript, Proof{SessionRef: freeze.old}, conn.Repeatable, freeze.Successor.ID))
	return reply.status() == Sealed, err
}

// Withdraw undoes a [Sessions.Start] whose token was never handed out.
func (s *Sessions) Withdraw(ctx context.Context, proof Proof) error {
	return s.Conn.Do(ctx, s.scriptCmd(withdrawScript, proof, conn.Repeatable)).Err
}
