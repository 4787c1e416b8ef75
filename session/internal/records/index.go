package records

import (
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
)

// maxGroup is the most keys in one command. Some hosted servers accept only a few thousand
// arguments.
const maxGroup = 1000

// End ends a session. If a Login of the same user has just replaced it, End also ends the
// successor. It reports whether the session has a successor that it left alone, because that
// belongs to another user.
func (s *Sessions) End(ctx context.Context, ref SessionRef) (successorLeft bool, err error) {
	for {
		reply, err := s.do(ctx, s.scriptCmd(endScript, Proof{SessionRef: ref}, conn.Repeatable))
		if err != nil || reply.status() != Replaced {
			return false, err
		}
		successor := SessionRef{Bucket: reply.text(1), ID: reply.text(2)}
		if successor.Bucket != ref.Bucket {
			return true, nil
		}
		ref = successor
	}
}

// EndAll ends a user's sessions in one step, and returns their IDs for [Sessions.Purge].
func (s *Sessions) EndAll(ctx context.Context, bucket string, exceptIDs []string) ([]string, error) {
	cmd := conn.Cmd{Script: revokeScript, Key: s.indexKey(bucket)}
	for _, id := range exceptIDs {
		cmd.Args = append(cmd.Args, id)
	}
	reply, err := s.do(ctx, cmd)
	return reply.texts(), err
}

// Purge deletes the hashes of sessions that have been removed from the index. Those sessions have
// already ended, so this only frees their memory sooner.
func (s *Sessions) Purge(ctx context.Context, bucket string, ids []string) error {
	_, err := s.onEachGroup(ctx, "del", conn.Repeatable, bucket, slices.Collect(slices.Chunk(ids, 1)))
	return err
}

// List returns a user's live sessions without their values, most recently used first.
func (s *Sessions) List(ctx context.Context, bucket string) ([]Snapshot, error) {
	index, err := s.do(ctx, conn.Cmd{Name: "zrevrange", Key: s.indexKey(bucket), Args: []any{0, -1}, Flags: conn.ReadOnly})
	if err != nil {
		return nil, err
	}
	ids := index.texts()
	cmds := make([]conn.Cmd, len(ids))
	for i, id := range ids {
		cmds[i] = s.scriptCmd(describeScript, Proof{SessionRef: SessionRef{Bucket: bucket, ID: id}}, conn.ReadOnly)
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

// withoutHash returns the ids whose hash has expired or been evicted.
//
// EXISTS only counts its keys, so a group in which only some exist is split in half and checked
// again. That is rarely needed, because ids are in the order of last use, which puts most of the
// expired ones next to each other.
func (s *Sessions) withoutHash(ctx context.Context, bucket string, ids []string) ([]string, error) {
	var dead []string
	groups := slices.Collect(slices.Chunk(ids, maxGroup))
	for len(groups) > 0 {
		alive, err := s.onEachGroup(ctx, "exists", conn.ReadOnly, bucket, groups)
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

// onEachGroup runs a command on the hashes of each group of sessions, and returns its integer
// replies.
func (s *Sessions) onEachGroup(ctx context.Context, command string, flags conn.Flag, bucket string, groups [][]string) ([]int64, error) {
	cmds := make([]conn.Cmd, len(groups))
	for i, group := range groups {
		cmds[i] = conn.Cmd{Name: command, Key: s.hashKey(SessionRef{Bucket: bucket, ID: group[0]}), Flags: flags}
		// MoreKeys is only for scripts, so the other keys are passed as arguments. That is safe,
		// because all the keys of a bucket are in one Cluster slot.
		for _, id := range group[1:] {
			cmds[i].Args = append(cmds[i].Args, s.hashKey(SessionRef{Bucket: bucket, ID: id}))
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
