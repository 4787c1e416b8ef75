package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/session/internal/records"
)

// maxLoginAttempts allows for one freeze that lapses and then one concurrent logout.
const maxLoginAttempts = 3

// errFreezeLapsed means that the old session was no longer frozen when an attempt needed it to be.
// The attempt has left nothing behind, so it can be repeated.
var errFreezeLapsed = errors.New("the old session did not stay frozen until the new one had started")

// Login starts a session for user under a new token, and ends the old session. Call it once you
// have checked the user's credentials, and before you write the response. After the response has
// begun, the error matches [ErrNoCookie].
//
// The old session's fields move to the new one with their remaining TTLs, unless the old session
// belonged to another user.
//
// For the next 30 seconds, a Login of the same user with the old token joins the new session, so a
// double click or a retry does no harm. Reads and writes with the old token return [ErrEnded].
func (s *Session) Login(ctx context.Context, user string, opts LoginOptions) error {
	return s.run(ctx, "Login", func(ctx context.Context) error {
		if err := errors.Join(checkName("the user", user), opts.check()); err != nil {
			return err
		}
		opts := opts.withDefaults(&s.manager.opts)
		l := loginCall{manager: s.manager, bucket: bucketOf(user), start: records.StartRequest{
			User: user, Device: opts.Device, Idle: opts.Idle, Lifetime: opts.Lifetime, Remember: opts.Remember,
		}}
		return s.http.issueToken(func() error { return s.login(ctx, l) })
	})
}

func (s *Session) login(ctx context.Context, l loginCall) error {
	return s.withLock(ctx, records.ToEnd, func(bool) error {
		if err := s.endShadowedLocked(ctx); err != nil {
			return err
		}
		next, err := l.replace(ctx, s.token)
		if err == nil {
			s.adoptLocked(next.token, next.snapshot)
		}
		return err
	})
}

// endShadowedLocked ends the sessions of the request's other cookies, because the browser may send
// any of those before the new cookie. They must end before the freeze, or a second click could
// mistake one of them for the session to replace.
func (s *Session) endShadowedLocked(ctx context.Context) error {
	for _, ref := range s.shadowed {
		if _, err := s.manager.store.End(ctx, ref); err != nil {
			return err
		}
	}
	s.shadowed = nil
	return nil
}

// loginCall is one call of [Session.Login]. The new session is called the old one's successor. The
// two may be on different Cluster nodes, so one script cannot move the fields. Instead, each
// attempt has three steps:
//
//  1. Freeze the old session and copy its fields. No write to it succeeds from now on, so the
//     copy misses none. The freeze lapses after 30 seconds, in case the Login fails.
//  2. Start the successor with that copy, or join it if another click has started it.
//  3. Seal the old session, which makes the freeze final. The new token is handed out only after
//     this, so if the freeze lapses or the user logs out in between, nobody can open the copy.
type loginCall struct {
	manager *Manager
	bucket  string
	start   records.StartRequest
}

// startedSession is a new session whose token has not been handed out yet.
type startedSession struct {
	token    token
	snapshot records.Snapshot
}

func (l loginCall) replace(ctx context.Context, old token) (startedSession, error) {
	if old == (token{}) {
		return l.startSession(ctx, newRef(l.bucket), nil)
	}
	for range maxLoginAttempts {
		next, err := l.attempt(ctx, old)
		if !errors.Is(err, errFreezeLapsed) {
			return next, err
		}
	}
	return startedSession{}, fmt.Errorf("%w: %w", typedcache.ErrUnavailable, errFreezeLapsed)
}

func (l loginCall) attempt(ctx context.Context, old token) (startedSession, error) {
	sessions := l.manager.store
	freeze, err := sessions.Freeze(ctx, old.proof, newRef(l.bucket))
	if err != nil {
		return startedSession{}, err
	}
	if freeze.Status == records.Unknown {
		return l.startSession(ctx, newRef(l.bucket), nil)
	}
	next, err := l.startSuccessor(ctx, freeze)
	if err != nil {
		return startedSession{}, err
	}
	sealed, err := sessions.Seal(ctx, freeze)
	if err != nil {
		return startedSession{}, err
	}
	// If the old session was the same user's, it was removed from the index in the step that
	// started its successor. It cannot come back, even without the seal.
	replacedOwn := freeze.SameUser() && next.token.proof.SessionRef == freeze.Successor
	if sealed || replacedOwn {
		return next, nil
	}
	if err := sessions.Withdraw(ctx, next.token.proof); err != nil {
		return startedSession{}, err
	}
	return startedSession{}, errFreezeLapsed
}

// startSuccessor starts or joins the frozen session's successor. If the successor belongs to
// another user or has ended, it starts an empty session instead.
func (l loginCall) startSuccessor(ctx context.Context, freeze *records.Freeze) (startedSession, error) {
	if freeze.Successor.Bucket == l.bucket {
		next, err := l.startSession(ctx, freeze.Successor, freeze)
		if next.snapshot.Status == records.Lapsed {
			return startedSession{}, errFreezeLapsed
		}
		if next.snapshot.Status != records.Ended {
			return next, err
		}
	}
	return l.startSession(ctx, newRef(l.bucket), nil)
}

func (l loginCall) startSession(ctx context.Context, ref records.SessionRef, freeze *records.Freeze) (startedSession, error) {
	t, start := newToken(ref), l.start
	start.Succeeds = freeze
	snapshot, evicted, err := l.manager.store.Start(ctx, t.proof, start)
	l.manager.purge(ctx, "Login", l.bucket, evicted)
	return startedSession{t, snapshot}, err
}
