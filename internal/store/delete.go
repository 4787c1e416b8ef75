package store

import (
	"cmp"
	"context"

	"github.com/typedcache/typedcache/internal/conn"
)

// removal is the flags of a delete or an invalidation. A second run can only cause a miss, while
// one that is left out leaves an old value.
const removal = conn.IgnoreBreaker | conn.Repeatable

// DeleteKeys deletes whole keys, and returns those that it may not have, with the first error.
func (s *Store) DeleteKeys(ctx context.Context, keys []string) (left []string, err error) {
	sent := s.deletes.Now()
	for i, failure := range s.sendDeletes(ctx, keys) {
		if failure == nil {
			s.deletes.Remove(keys[i], sent)
		} else {
			left, err = append(left, keys[i]), cmp.Or(err, failure)
		}
	}
	return left, err
}

// RetryDeletes keeps trying to delete keys, if the Config says so. Until that succeeds,
// they read as Deleting. Its error means that some found no room in the queue.
func (s *Store) RetryDeletes(cause error, keys []string) error {
	if s.deletes == nil {
		return nil
	}
	return s.deletes.Add(cause, keys...)
}

// Close tries the queued deletes once more.
func (s *Store) Close() error { return s.deletes.Close() }

func (s *Store) deleting(ref Ref) bool { return s.deletes.Has(ref.Key) }

// deletingReading stands for a read of ref while it is in the queue.
func (s *Store) deletingReading(ref Ref) Reading {
	return Reading{Entry: Entry{Kind: Deleting, Stuck: s.Away(ref, s.deletes.Failure())}}
}

// flushDeletes comes before a write that depends on what is there.
func (s *Store) flushDeletes(ctx context.Context, items []Item) error {
	var keys []string
	for i := range items {
		if s.deleting(items[i].Ref) {
			keys = append(keys, items[i].Key)
		}
	}
	return s.deletes.Flush(ctx, keys...)
}

func (s *Store) sendDeletes(ctx context.Context, keys []string) []error {
	return deleteEach(ctx, s.conn, s.Prefix, keys)
}

// deleteEach sends a command for each key, since a DEL of several is an error
// on a Cluster and silently partial on a Ring.
func deleteEach(ctx context.Context, c *conn.Conn, prefix string, keys []string) []error {
	cmds := make([]conn.Cmd, len(keys))
	for i, key := range keys {
		cmds[i] = conn.Cmd{Name: "del", Key: prefix + key, Flags: removal}
	}
	failures := make([]error, len(keys))
	for i, reply := range c.DoMany(ctx, cmds) {
		failures[i] = reply.Err
	}
	return failures
}

// DeleteFields deletes fields of one hash.
func (s *Store) DeleteFields(ctx context.Context, key string, fields []string) error {
	cmd := conn.Cmd{Script: deleteScript, Key: s.Prefix + key, Args: s.withFields(fields, string(s.Layout)), Flags: removal}
	return s.result(s.conn.Do(ctx, cmd)).Err
}
