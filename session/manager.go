package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
	"github.com/typedcache/typedcache/session/internal/records"
)

// Manager keeps the sessions under one Prefix. It is safe for concurrent use, and
// needs no closing.
type Manager struct {
	opts    Options
	store   *records.Store
	coders  sync.Map // a Field's reflect.Type to its *value.Coder
	updates work.KeyLocks[fieldRef]
	events  *events.Recorder

	snapshotLife time.Duration // how long a Session answers reads without asking Redis again
}

// Info describes a session. Its times are by the server's clock.
type Info struct {
	// ID is for Revoke and RevokeAll. It opens nothing, so it may be shown. User and
	// Device are as Login was given them, and empty before it.
	ID, User, Device string
	// Started is the time of the Login, or before one, of the first write. Ends is
	// when the session ends unless it is used again.
	Started, LastUsed, Ends time.Time
}

func infoOf(s *records.Snapshot) Info {
	return Info{ID: s.ID, User: s.User, Device: s.Device, Started: s.Started, LastUsed: s.LastUsed, Ends: s.Ends}
}

// New returns a Manager on client, which stays the caller's to close. Redis need
// not be up. New refuses a Ring, also behind a wrapper.
func New(client redis.UniversalClient, opts Options) (*Manager, error) {
	opts, optionsErr := opts.withDefaults()
	c, clientErr := conn.New(client, opts.Timeout)
	if clientErr == nil && conn.IsRing(client) {
		clientErr = errors.New("the client is a Ring, whose shards come and go: one that returned would undo logouts")
	}
	if err := errors.Join(optionsErr, clientErr); err != nil {
		return nil, fmt.Errorf("session: New: %w", err)
	}
	c.RegisterPrefix(opts.Prefix)
	return &Manager{opts: opts, events: newRecorder(opts), snapshotLife: time.Second, store: &records.Store{
		Conn: c, Layout: entry.HashAuto, Prefix: opts.Prefix, MaxPerUser: opts.MaxPerUser, MaxWeight: opts.maxSessionSize(),
	}}, nil
}

// Open returns the session of a token that came without a cookie, or of none for "".
// After Login, Rotate or a first write, send the client what Token returns.
func (m *Manager) Open(token string) *Session {
	s := m.newSession()
	if t, ok := parseToken(token); ok {
		s.presented = append(s.presented, t)
	}
	return s
}

// List returns the user's live sessions, most recently used first. It renews none.
func (m *Manager) List(ctx context.Context, user string) ([]Info, error) {
	var infos []Info
	err := m.runFor(ctx, operation{name: "List"}, user, func(ctx context.Context, bucket string) error {
		live, err := m.store.List(ctx, bucket)
		for i := range live {
			infos = append(infos, infoOf(&live[i]))
		}
		return err
	})
	return infos, err
}

// Revoke ends the user's session with that Info.ID. One that has ended, or is
// another user's, is no error and stays as it is. It is sent even if ctx has ended.
func (m *Manager) Revoke(ctx context.Context, user, id string) error {
	return m.runFor(ctx, operation{name: "Revoke", removal: true}, user, func(ctx context.Context, bucket string) error {
		if !isPart(id) {
			return fmt.Errorf("the id is not an Info.ID, which has %d hex digits", partLength)
		}
		_, err := m.store.End(ctx, records.Ref{Bucket: bucket, ID: id})
		return err
	})
}

// RevokeAll ends all the user's sessions at once, but for those with the given Info.IDs.
// It is sent even if ctx has ended.
func (m *Manager) RevokeAll(ctx context.Context, user string, exceptIDs ...string) error {
	op := operation{name: "RevokeAll", removal: true}
	return m.runFor(ctx, op, user, func(ctx context.Context, bucket string) error {
		ended, err := m.store.EndAll(ctx, bucket, exceptIDs)
		m.purge(ctx, op.name, bucket, ended)
		return err
	})
}

// runFor runs an operation on a user's sessions.
func (m *Manager) runFor(ctx context.Context, op operation, user string, do func(ctx context.Context, bucket string) error) error {
	return m.run(ctx, op, func(ctx context.Context, _ events.Call) error {
		if err := checkName("the user", user); err != nil {
			return err
		}
		return do(ctx, bucketOf(user))
	})
}

// purge frees the memory of ended sessions. If that fails they expire, so op has succeeded all the same.
func (m *Manager) purge(ctx context.Context, op, bucket string, ids []string) {
	if err := m.store.Purge(ctx, bucket, ids); err != nil {
		m.events.Named(op).Report(ctx, events.Ref{}, fmt.Errorf("deleting the hashes of ended sessions: %w", err))
	}
}
