package records

import (
	"context"
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Freeze is what the first step of a Login found.
type Freeze struct {
	// Status is Frozen, Sealed once some Login has finished, or
	// Unknown if there is no session to succeed.
	Status Status
	// Successor is in another user's bucket if that user's Login came first.
	Successor Ref

	old          Ref
	readAt, thaw int64 // by the clock of the old session's server
	values       []any // as lua/start.lua takes them
}

// SameUser reports whether the old session is that of its successor's user.
func (f *Freeze) SameUser() bool { return f.old.Bucket == f.Successor.Bucket }

// Freeze stops all writes to a session, and proposes successor for it.
func (s *Store) Freeze(ctx context.Context, old Proof, successor Ref) (*Freeze, error) {
	sameUser := old.Bucket == successor.Bucket
	cmd := s.call(freezeScript, old, conn.IgnoreBreaker|conn.ReturnsValues, successor.Bucket, successor.ID, sameUser)
	reply, err := s.do(ctx, cmd)
	if err != nil {
		return nil, err
	}
	return &Freeze{
		Status:    reply.status(),
		readAt:    reply.number(1),
		thaw:      reply.number(2),
		Successor: Ref{Bucket: reply.text(3), ID: reply.text(4)},
		values:    reply.list(5),
		old:       old.Ref,
	}, nil
}

// Start describes a session to start.
type Start struct {
	User, Device   string // User is empty for an anonymous session
	Idle, Lifetime time.Duration
	Remember       bool
	First          *Value  // of an anonymous session
	Succeeds       *Freeze // whose values it takes over, if there is one
}

// Start starts a session that proof opens, or lets proof open the successor that
// another Login has started. For a successor, the snapshot's Status may be
// Ended or Lapsed. Start also returns the IDs of the user's sessions that
// had to end, whose hashes are left for Purge.
func (s *Store) Start(ctx context.Context, proof Proof, start Start) (_ Snapshot, evicted []string, _ error) {
	reply, err := s.do(ctx, s.startCmd(proof, start, "unchecked"))
	if reply.status() == crowded {
		// A script may touch only the keys that it was given, so it cannot see which have expired.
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

func (s *Store) startCmd(proof Proof, start Start, dead string) conn.Cmd {
	kind, ownPredecessor, freeze := "new", "", &Freeze{}
	if start.Succeeds != nil {
		freeze = start.Succeeds
		kind = string(freeze.Status)
		if freeze.SameUser() {
			ownPredecessor = freeze.old.ID
		}
	}
	cmd := s.call(startScript, proof, conn.IgnoreBreaker,
		kind, asEntry(start.User), asEntry(start.Device), entry.Millis(start.Idle), entry.Millis(start.Lifetime), start.Remember,
		s.MaxPerUser, dead, ownPredecessor, freeze.thaw, freeze.readAt)
	cmd.Args = append(cmd.Args, freeze.values...)
	if start.First != nil {
		cmd.Args = append(cmd.Args, start.First.args()...)
	}
	cmd.MoreKeys = append(cmd.MoreKeys, cmd.Key+":started")
	// Any other start gives back about the values that it was sent, which its weight counts already.
	if freeze.Status == Sealed {
		cmd.Flags |= conn.ReturnsValues
	}
	return cmd
}

// Seal makes a freeze final. It reports false if the freeze has lapsed, or the
// old session has ended.
func (s *Store) Seal(ctx context.Context, freeze *Freeze) (bool, error) {
	reply, err := s.do(ctx, s.call(sealScript, Proof{Ref: freeze.old}, final, freeze.Successor.ID))
	return reply.status() == Sealed, err
}

// Withdraw undoes a Start whose token was never handed out.
func (s *Store) Withdraw(ctx context.Context, proof Proof) error {
	return s.Conn.Do(ctx, s.call(withdrawScript, proof, final)).Err
}
