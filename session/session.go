package session

import (
	"context"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/session/internal/records"
)

// Session is one request's view of a session: a snapshot that its first use fetches, and its own
// writes since. A read fetches the snapshot again once it is a second old. It is safe for concurrent use.
type Session struct {
	manager  *Manager
	http     *exchange
	unusable error

	// lock guards the rest, and is held across exchanges with Redis, so that no write
	// carries a token that another goroutine is replacing. It is a channel so that a
	// wait for it can end with its context.
	lock  chan struct{}
	begun bool // the request's cookies have been read
	// presented are the client's tokens: until they are checked all the well-formed
	// ones, and then those that Redis knew.
	presented []token
	shadowed  []records.Ref // the other live sessions that presented opens
	token     token         // zero if the snapshot's Status is Unknown
	snapshot  records.Snapshot
	loaded    bool      // the snapshot is whole
	checked   time.Time // when Redis last vouched for token
}

func (m *Manager) newSession() *Session {
	return &Session{manager: m, lock: make(chan struct{}, 1)}
}

// User returns who is logged in, or ErrAnonymous.
func (s *Session) User(ctx context.Context) (string, error) {
	var user string
	err := s.run(ctx, "User", func(ctx context.Context) error {
		return s.view(ctx, func() error {
			user = s.snapshot.User
			if user == "" {
				return ErrAnonymous
			}
			return nil
		})
	})
	return user, err
}

// Info describes the session. It gives typedcache.ErrMiss if nothing is stored yet.
func (s *Session) Info(ctx context.Context) (Info, error) {
	var info Info
	err := s.run(ctx, "Info", func(ctx context.Context) error {
		return s.view(ctx, func() error {
			if !s.exists() {
				return typedcache.ErrMiss
			}
			info = infoOf(&s.snapshot)
			return nil
		})
	})
	return info, err
}

// Token returns the current token, or "" if there is none. It sends nothing, so
// before the session's first use this is the client's own, unchecked. The response
// may then hold the token, and so is no-store, or private if its headers have left already. If
// those let shared caches keep it, Token returns "".
func (s *Session) Token() string {
	if s == nil || s.manager == nil || s.http.use(true) != nil {
		return ""
	}
	s.lock <- struct{}{}
	defer s.unlock()
	s.begin()
	switch {
	case s.exists():
		return s.token.text
	case !s.loaded && len(s.presented) > 0:
		return s.presented[0].text
	}
	return ""
}

// Rotate gives the session a new token and keeps all else, as is wise after a change of
// privilege. Without a session it does nothing. Once the response has begun, it gives ErrNoCookie.
func (s *Session) Rotate(ctx context.Context) error {
	return s.run(ctx, "Rotate", func(ctx context.Context) error {
		return s.http.issue(func() error { return s.rotate(ctx) })
	})
}

func (s *Session) rotate(ctx context.Context) error {
	return s.change(ctx, func(bool) error {
		if !s.exists() {
			return nil
		}
		next := newToken(s.token.proof.Ref)
		status, lifetimeLeft, err := s.manager.store.Rotate(ctx, s.token.proof, next.proof.Digest)
		if err := refusal(status, err); err != nil {
			return err
		}
		s.snapshot.LifetimeLeft = lifetimeLeft
		s.adopt(next, s.snapshot)
		return nil
	})
}

// Logout ends the session with all its fields, and clears the cookie. The Session is
// then as one without a token, so a Set starts a new one. It is sent even if ctx has ended.
//
// If a Login has just put another user's session in the place of this one, or any
// user's in the place of an anonymous one, that session and its cookie stay.
func (s *Session) Logout(ctx context.Context) error {
	return s.runOperation(ctx, operation{name: "Logout", removal: true}, func(ctx context.Context, _ events.Call) error {
		return s.locked(ctx, records.ToEnd, func(bool) error { return s.logout(ctx) })
	})
}

func (s *Session) logout(ctx context.Context) error {
	// Any other live cookie of our name would log the next request in again.
	refs := map[records.Ref]bool{}
	for _, t := range s.presented {
		refs[t.proof.Ref] = true
	}
	if s.token != (token{}) {
		refs[s.token.proof.Ref] = true
	}
	superseded := false
	for ref := range refs {
		successorLeft, err := s.manager.store.End(ctx, ref)
		if err != nil {
			return err
		}
		if ref == s.token.proof.Ref {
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

// runOperation is Manager.run for a Session that may be of no use.
func (s *Session) runOperation(ctx context.Context, op operation, do body) error {
	if s == nil || s.manager == nil {
		return opError{&typedcache.OpError{Op: op.name, Field: op.field, Err: errNoManager}}
	}
	if s.unusable != nil {
		do = func(context.Context, events.Call) error { return s.unusable }
	}
	return s.manager.run(ctx, op, do)
}
