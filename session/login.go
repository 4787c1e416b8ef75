package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/session/internal/records"
)

// maxLoginAttempts leaves room for a freeze that lapses and then a logout.
const maxLoginAttempts = 3

// errLapsed means that an attempt lost its hold on the old session, and left nothing behind.
var errLapsed = errors.New("the old session did not stay frozen until its successor had started")

// Login starts a session of user under a new token, and ends the old one. The fields
// move over with their remaining lives, unless they are another user's. Once the
// response has begun, it gives ErrNoCookie.
//
// For 30 seconds, the same user's Login with the old token, as from a double click or
// a retry, joins that same session. Any other use of the old token gives ErrEnded.
func (s *Session) Login(ctx context.Context, user string, opts LoginOptions) error {
	return s.run(ctx, "Login", func(ctx context.Context) error {
		if err := errors.Join(checkName("the user", user), opts.check()); err != nil {
			return err
		}
		opts := opts.withDefaults(&s.manager.opts)
		l := login{manager: s.manager, bucket: bucketOf(user), start: records.Start{
			User: user, Device: opts.Device, Idle: opts.Idle, Lifetime: opts.Lifetime, Remember: opts.Remember,
		}}
		return s.http.issue(func() error { return s.login(ctx, l) })
	})
}

func (s *Session) login(ctx context.Context, l login) error {
	return s.locked(ctx, records.ToEnd, func(bool) error {
		if err := s.endShadowed(ctx); err != nil {
			return err
		}
		next, err := l.replace(ctx, s.token)
		if err == nil {
			s.adopt(next.token, next.snapshot)
		}
		return err
	})
}

// endShadowed ends the sessions of the request's other cookies, any of which the browser
// may send ahead of the new one. They end before the freeze, or a second click would
// take one of them for the session to replace.
func (s *Session) endShadowed(ctx context.Context) error {
	for _, ref := range s.shadowed {
		if _, err := s.manager.store.End(ctx, ref); err != nil {
			return err
		}
	}
	s.shadowed = nil
	return nil
}

// login is one call of Login. The old session and the new may be on different Cluster
// nodes, so no one script can move the fields, and an attempt has three steps:
//
//  1. Freeze the old session. No write succeeds from now on, so the copy misses none.
//  2. Start the successor with that copy, or join it if another click has started it.
//  3. Seal the old session. Only then is the new token handed out, so a freeze that
//     lapses, or a logout between the steps, leaves nobody holding the copy.
type login struct {
	manager *Manager
	bucket  string
	start   records.Start
}

// started is a session whose token has not been handed out yet.
type started struct {
	token    token
	snapshot records.Snapshot
}

func (l login) replace(ctx context.Context, old token) (started, error) {
	if old == (token{}) {
		return l.open(ctx, newRef(l.bucket), nil)
	}
	for range maxLoginAttempts {
		next, err := l.attempt(ctx, old)
		if !errors.Is(err, errLapsed) {
			return next, err
		}
	}
	return started{}, fmt.Errorf("%w: %w", typedcache.ErrUnavailable, errLapsed)
}

func (l login) attempt(ctx context.Context, old token) (started, error) {
	sessions := l.manager.store
	freeze, err := sessions.Freeze(ctx, old.proof, newRef(l.bucket))
	if err != nil {
		return started{}, err
	}
	if freeze.Status == records.Unknown {
		return l.open(ctx, newRef(l.bucket), nil)
	}
	next, err := l.succeed(ctx, freeze)
	if err != nil {
		return started{}, err
	}
	sealed, err := sessions.Seal(ctx, freeze)
	if err != nil {
		return started{}, err
	}
	// A user's own old session left the index as its successor started, and cannot come back.
	replacedOwn := freeze.SameUser() && next.token.proof.Ref == freeze.Successor
	if sealed || replacedOwn {
		return next, nil
	}
	if err := sessions.Withdraw(ctx, next.token.proof); err != nil {
		return started{}, err
	}
	return started{}, errLapsed
}

// succeed opens the frozen session's successor. If that is another user's, or has
// ended, it starts an empty session instead.
func (l login) succeed(ctx context.Context, freeze *records.Freeze) (started, error) {
	if freeze.Successor.Bucket == l.bucket {
		next, err := l.open(ctx, freeze.Successor, freeze)
		if next.snapshot.Status == records.Lapsed {
			return started{}, errLapsed
		}
		if next.snapshot.Status != records.Ended {
			return next, err
		}
	}
	return l.open(ctx, newRef(l.bucket), nil)
}

func (l login) open(ctx context.Context, ref records.Ref, freeze *records.Freeze) (started, error) {
	t, start := newToken(ref), l.start
	start.Succeeds = freeze
	snapshot, evicted, err := l.manager.store.Start(ctx, t.proof, start)
	l.manager.purge(ctx, "Login", l.bucket, evicted)
	return started{t, snapshot}, err
}
