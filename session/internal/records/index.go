package records

import (
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
)

// maxGroup bounds the keys of one command. Some hosted servers take only a few thousand arguments.
const maxGroup = 1000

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
	_, err := s.onEachGroup(ctx, "del", final, bucket, slices.Collect(slices.Chunk(ids, 1)))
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

// withoutHash returns those of ids whose hash has expired or was evicted. EXISTS only counts
// its keys, so a group that is partly alive is halved. The ids come in the order of their last
// use, which puts most dead ones side by side.
func (s *Store) withoutHash(ctx context.Context, bucket string, ids []string) ([]string, error) {
	var dead []string
	groups := slices.Collect(slices.Chunk(ids, maxGroup))
	for len(groups) > 0 {
		alive, err := s.onEachGroup(ctx, "exists", conn.IgnoreBreaker|conn.ReadOnly, bucket, groups)
		if err != nil {
			return nil, err
		}
		var halves [][]string
		for i, group := range groups {
			switch {
			case alive[i] == 0:
				dead = append(dead, group...)
			case alive[i] < int64(len(group)):
				halves = append(halves, group[:len(group)/2], group[len(group)/2:])
			}
		}
		groups = halves
	}
	return dead, nil
}

// onEachGroup runs a command that answers with a number on the hashes of each group of sessions.
func (s *Store) onEachGroup(ctx context.Context, command string, flags conn.Flag, bucket string, groups [][]string) ([]int64, error) {
	cmds := make([]conn.Cmd, len(groups))
	for i, group := range groups {
		cmds[i] = conn.Cmd{Name: command, Key: s.hashKey(Ref{Bucket: bucket, ID: group[0]}), Flags: flags}
		// Not as MoreKeys, which are a script's. All of a bucket's keys have one Cluster slot.
		for _, id := range group[1:] {
			cmds[i].Args = append(cmds[i].Args, s.hashKey(Ref{Bucket: bucket, ID: id}))
		}
	}
	numbers := make([]int64, len(groups))
	for i, reply := range s.Conn.DoMany(ctx, cmds) {
		if reply.Err != nil {
			return nil, reply.Err
		}
		numbers[i], _ = reply.Val.(int64)
	}
	return numbers, nil
}
