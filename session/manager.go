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

// Manager keeps the sessions under one Prefix. Create one with [New]. It is safe for concurrent
// use, and does not need to be closed.
type Manager struct {
	opts  Options
	store *records.Sessions
	// coders maps the reflect.Type of each Field's value to its *value.Coder.
	coders  sync.Map
	updates work.KeyLocks[fieldRef]
	events  *events.Recorder

	// snapshotTTL is how long a Session answers reads before it asks Redis again.
	snapshotTTL time.Duration
}

// Info describes a session. Its times come from the Redis server's clock.
type Info struct {
	// ID identifies the session for [Manager.Revoke] and [Manager.RevokeAll]. It cannot be used as
	// a token, so it is safe to show on a page.
	ID string
	// User is the user that was given to [Session.Login]. It is empty for an anonymous session.
	User string
	// Device is the [LoginOptions.Device] of the login.
	Device string
	// Started is the time of the login. For an anonymous session it is the time of the first write.
	Started time.Time
	// LastUsed is the time at which the session was last renewed.
	LastUsed time.Time
	// Ends is the time at which the session will end unless it is used again.
	Ends time.Time
}

func infoOf(s *records.Snapshot) Info {
	return Info{ID: s.ID, User: s.User, Device: s.Device, Started: s.Started, LastUsed: s.LastUsed, Ends: s.Ends}
}

// New returns a [Manager] that uses client. It sends nothing, so Redis need not be up yet. The
// Manager never closes the client.
//
// New refuses a [redis.Ring], even inside a wrapper, because a shard that left and came back would
// undo logouts.
func New(client redis.UniversalClient, opts Options) (*Manager, error) {
	opts, optionsErr := opts.withDefaults()
	c, clientErr := conn.New(client, opts.Timeout)
	if clientErr == nil && conn.IsRing(client) {
		clientErr = errors.New("the client is a Ring, which sessions do not support: a shard that leaves and comes back would undo logouts")
	}
	if err := errors.Join(optionsErr, clientErr); err != nil {
		return nil, fmt.Errorf("session: New: %w", err)
	}
	c.RegisterPrefix(opts.Prefix)
	return &Manager{opts: opts, events: newRecorder(opts), snapshotTTL: time.Second, store: &records.Sessions{
		Conn: c, Layout: entry.HashAuto, Prefix: opts.Prefix, MaxPerUser: opts.MaxPerUser, MaxWeight: opts.maxSessionSize(),
	}}, nil
}

// Open returns the [Session] for a token that did not come in a cookie, such as a bearer token.
// Pass "" if the client has none. Open sends nothing: the token is checked on first use.
//
// After Login, Rotate or a first write, send the result of [Session.Token] to the client.
func (m *Manager) Open(token string) *Session {
	s := m.newSession()
	if t, ok := parseToken(token); ok {
		s.presented = append(s.presented, t)
	}
	return s
}

// List returns the user's sessions, most recently used first. It does not renew them.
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

// Revoke ends the session of user that has the given [Info.ID]. If that session has already ended
// or belongs to another user, Revoke does nothing and returns nil.
//
// Revoke is sent to Redis even if ctx has ended.
func (m *Manager) Revoke(ctx context.Context, user, id string) error {
	return m.runFor(ctx, operation{name: "Revoke", endsSession: true}, user, func(ctx context.Context, bucket string) error {
		if !isPart(id) {
			return fmt.Errorf("the id is not an Info.ID, which has %d hex digits", partLength)
		}
		_, err := m.store.End(ctx, records.SessionRef{Bucket: bucket, ID: id})
		return err
	})
}

// RevokeAll ends all the user's sessions in one step, except those whose [Info.ID] is in exceptIDs.
// Call it when a user changes their password.
//
// RevokeAll is sent to Redis even if ctx has ended.
func (m *Manager) RevokeAll(ctx context.Context, user string, exceptIDs ...string) error {
	op := operation{name: "RevokeAll", endsSession: true}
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

// purge frees the memory of sessions that op has ended. A failure is only reported, because the
// sessions have ended anyway, and their keys will expire.
func (m *Manager) purge(ctx context.Context, op, bucket string, ids []string) {
	if err := m.store.Purge(ctx, bucket, ids); err != nil {
		m.events.Named(op).Report(ctx, events.NoRef, fmt.Errorf("deleting the hashes of ended sessions: %w", err))
	}
}
