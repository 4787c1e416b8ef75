package session

import (
	"context"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/session/internal/records"
)

// Session is one request's view of a session. Get one from [Manager.Session] or [Manager.Open]. It
// is safe for concurrent use.
//
// Its first use fetches a snapshot of the session from Redis. Reads are answered from that
// snapshot, together with the Session's own writes. Once the snapshot is a second old, the next
// read fetches it again, so that a long request learns of a logout.
type Session struct {
	manager *Manager
	http    *httpState
	// If unusable is set, every operation fails with it.
	unusable error

	// lock guards the fields below. It stays locked during round trips to Redis, so that no write
	// uses a token that another goroutine is replacing. It is a channel so that a wait for it can
	// end with the caller's context.
	lock chan struct{}
	// cookiesRead is true once presented has been filled from the request's cookies.
	cookiesRead bool
	// presented are the client's tokens. Until they have been checked, these are all the
	// well-formed ones. Afterwards they are only those that Redis knew.
	presented []token
	// shadowed are the live sessions of the presented tokens, other than the session of token.
	shadowed []records.SessionRef
	// token is the token in use. It is zero if the snapshot's Status is Unknown.
	token    token
	snapshot records.Snapshot
	// loaded is true if the snapshot is complete, and has more than a Status.
	loaded bool
	// checked is when Redis last confirmed token.
	checked time.Time
}

func (m *Manager) newSession() *Session {
	return &Session{manager: m, lock: make(chan struct{}, 1)}
}

// User returns the user who is logged in, or [ErrAnonymous] if nobody is.
func (s *Session) User(ctx context.Context) (string, error) {
	var user string
	err := s.run(ctx, "User", func(ctx context.Context) error {
		return s.withSnapshot(ctx, func() error {
			user = s.snapshot.User
			if user == "" {
				return ErrAnonymous
			}
			return nil
		})
	})
	return user, err
}

// Info describes the session. It returns [typedcache.ErrMiss] if no session has been started yet.
func (s *Session) Info(ctx context.Context) (Info, error) {
	var info Info
	err := s.run(ctx, "Info", func(ctx context.Context) error {
		return s.withSnapshot(ctx, func() error {
			if !s.existsLocked() {
				return typedcache.ErrMiss
			}
			info = infoOf(&s.snapshot)
			return nil
		})
	})
	return info, err
}

// Token returns the current token, or "" if there is none. Use it with [Manager.Open], for clients
// that have no cookies. It sends nothing to Redis, so before the Session's first use it returns the
// client's own token, unchecked.
//
// Behind [Manager.Middleware], the response may contain the token after this call, so it is marked
// no-store. If its headers have already been sent as private, they stay so. If they allow shared
// caches to store the response, Token returns "".
func (s *Session) Token() string {
	if s == nil || s.manager == nil || s.http.markUsed(true) != nil {
		return ""
	}
	s.lock <- struct{}{}
	defer s.unlock()
	s.readCookiesLocked()
	switch {
	case s.existsLocked():
		return s.token.text
	case !s.loaded && len(s.presented) > 0:
		return s.presented[0].text
	}
	return ""
}

// Rotate gives the session a new token, and keeps its user, fields and Lifetime. Call it after a
// change of privilege, so that a token that was stolen earlier stops working. If there is no
// session, Rotate does nothing.
//
// Call it before you write the response. After the response has begun, the error matches
// [ErrNoCookie].
func (s *Session) Rotate(ctx context.Context) error {
	return s.run(ctx, "Rotate", func(ctx context.Context) error {
		return s.http.issueToken(func() error { return s.rotate(ctx) })
	})
}

func (s *Session) rotate(ctx context.Context) error {
	return s.withWritable(ctx, func(bool) error {
		if !s.existsLocked() {
			return nil
		}
		next := newToken(s.token.proof.SessionRef)
		status, lifetimeLeft, err := s.manager.store.Rotate(ctx, s.token.proof, next.proof.Digest)
		if err := errorOfStatus(status, err); err != nil {
			return err
		}
		s.snapshot.LifetimeLeft = lifetimeLeft
		s.adoptLocked(next, s.snapshot)
		return nil
	})
}

// Logout ends the session, deletes its fields and clears the cookie. The Session then has no token,
// so a later Set starts a new session. Logout is sent to Redis even if ctx has ended.
//
// If a concurrent Login has just replaced the session, Logout also ends the new one, as long as
// both belong to the same user. Otherwise the new session and its cookie are left alone.
func (s *Session) Logout(ctx context.Context) error {
	return s.runOperation(ctx, operation{name: "Logout", endsSession: true}, func(ctx context.Context, _ events.Call) error {
		return s.withLock(ctx, records.ToEnd, func(bool) error { return s.logoutLocked(ctx) })
	})
}

func (s *Session) logoutLocked(ctx context.Context) error {
	// End the sessions of all the cookies, since any that stayed live would log the next request
	// in.
	refs := map[records.SessionRef]bool{}
	for _, t := range s.presented {
		refs[t.proof.SessionRef] = true
	}
	if s.token != (token{}) {
		refs[s.token.proof.SessionRef] = true
	}
	superseded := false
	for ref := range refs {
		successorLeft, err := s.manager.store.End(ctx, ref)
		if err != nil {
			return err
		}
		if ref == s.token.proof.SessionRef {
			superseded = successorLeft
		}
	}
	s.loaded = true
	if superseded {
		s.snapshot = records.Snapshot{Status: records.Replaced}
		return nil
	}
	s.presented, s.shadowed, s.token = nil, nil, token{}
	s.snapshot = records.Snapshot{Status: records.Unknown}
	s.http.clearCookie()
	return nil
}

// run runs one of the Session's own methods.
func (s *Session) run(ctx context.Context, name string, do func(context.Context) error) error {
	return s.runOperation(ctx, operation{name: name}, func(ctx context.Context, _ events.Call) error { return do(ctx) })
}

// runOperation is like [Manager.run], but fails if the Session is nil, zero or unusable.
func (s *Session) runOperation(ctx context.Context, op operation, do operationFunc) error {
	if s == nil || s.manager == nil {
		return &typedcache.OpError{Package: packageName, Op: op.name, Field: op.field, Err: errNoManager}
	}
	if s.unusable != nil {
		do = func(context.Context, events.Call) error { return s.unusable }
	}
	return s.manager.run(ctx, op, do)
}
