package records

import (
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
)

// End ends a session, and those of the same user that a Login has just put in its
// place. It reports whether a successor is left, which is not that user's.
func (s *Store) End(ctx context.Context, ref Ref) (successorLeft bool, err error) {
	for {
		reply, err := s.do(ctx, s.call(endScript, Proof{Ref: ref}, final))
		if err != nil || reply.status() != Replaced {
			return false, err
		}
		successor := Ref{Bucket: reply.text(1), ID: reply.text(2)}
		if successor.Bucket != ref.Bucket {
			return true, nil
		}
		ref = successor
	}
}

// EndAll ends a user's sessions in one step, and returns their IDs for Purge.
func (s *Store) EndAll(ctx context.Context, bucket string, exceptIDs []string) ([]string, error) {
	cmd := conn.Cmd{Script: revokeScript, Key: s.indexKey(bucket), Flags: conn.IgnoreBreaker}
	for _, id := range exceptIDs {
		cmd.Args = append(cmd.Args, id)
	}
	reply, err := s.do(ctx, cmd)
	return reply.texts(), err
}

// Purge deletes the hashes of sessions that have left the index. It only frees
// memory sooner: those sessions have ended already.
func (s *Store) Purge(ctx context.Context, bucket string, ids []string) error {
	_, err := s.onEachHash(ctx, "del", final, bucket, ids)
	return err
}

// List returns a user's live sessions without their values, most recently used first.
func (s *Store) List(ctx context.Context, bucket string) ([]Snapshot, error) {
	index, err := s.do(ctx, conn.Cmd{Name: "zrevrange", Key: s.indexKey(bucket), Args: []any{0, -1}, Flags: conn.ReadOnly})
	if err != nil {
		return nil, err
	}
	ids := index.texts()
	cmds := make([]conn.Cmd, len(ids))
	for i, id := range ids {
		cmds[i] = s.call(describeScript, Proof{Ref: Ref{Bucket: bucket, ID: id}}, conn.ReadOnly)
	}
	var live []Snapshot
	for i, raw := range s.Conn.DoMany(ctx, cmds) {
		reply, err := replyOf(raw)
		if err != nil {
			return nil, err
		}
		if reply.status() == Live {
			snapshot := reply.snapshot(ids[i])
			snapshot.LastUsed = time.UnixMilli(reply.number(4))
			live = append(live, snapshot)
		}
	}
	// A session may have been used since the index was read.
	slices.SortStableFunc(live, func(a, b Snapshot) int { return b.LastUsed.Compare(a.LastUsed) })
	return live, nil
}

// withoutHash returns those of ids whose hash has expired or was evicted.
func (s *Store) withoutHash(ctx context.Context, bucket string, ids []string) ([]string, error) {
	counts, err := s.onEachHash(ctx, "exists", conn.IgnoreBreaker|conn.ReadOnly, bucket, ids)
	var dead []string
	for i, count := range counts {
		if count == 0 {
			dead = append(dead, ids[i])
		}
	}
	return dead, err
}

// onEachHash runs a command that answers with a number on the hash of each session.
func (s *Store) onEachHash(ctx context.Context, command string, flags conn.Flag, bucket string, ids []string) ([]int64, error) {
	cmds := make([]conn.Cmd, len(ids))
	for i, id := range ids {
		cmds[i] = conn.Cmd{Name: command, Key: s.hashKey(Ref{Bucket: bucket, ID: id}), Flags: flags}
	}
	numbers := make([]int64, len(ids))
	for i, reply := range s.Conn.DoMany(ctx, cmds) {
		if reply.Err != nil {
			return nil, reply.Err
		}
		numbers[i], _ = reply.Val.(int64)
	}
	return numbers, nil
}
