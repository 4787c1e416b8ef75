package session

import (
	"context"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/session/internal/records"
)

// Session is one request's view of a session: what its first use fetched, and its
// own writes since. It is safe for concurrent use.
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
	loaded    bool // the snapshot is whole, so no later use checks the token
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
// before the session's first use this is the client's own, unchecked.
func (s *Session) Token() string {
	if s == nil || s.manager == nil {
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

// Rotate gives the session a new token and keeps all else, as is wise after a change
// of privilege. Without a session it does nothing.
func (s *Session) Rotate(ctx context.Context) error {
	return s.run(ctx, "Rotate", func(ctx context.Context) error {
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
	})
}

// Logout ends the session with all its fields, and clears the cookie. The Session is
// then as one without a token, so a Set starts a new one.
//
// If a Login has just put another user's session in the place of this one, or any
// user's in the place of an anonymous one, that session and its cookie stay.
func (s *Session) Logout(ctx context.Context) error {
	return s.run(ctx, "Logout", func(ctx context.Context) error {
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

// locked calls do with the lock held and the token checked. It tells do whether
// the snapshot was fetched just now.
func (s *Session) locked(ctx context.Context, why records.Purpose, do func(fresh bool) error) error {
	select {
	case s.lock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer s.unlock()
	if s.loaded {
		return do(false)
	}
	s.begin()
	if err := s.check(ctx, why); err != nil {
		return err
	}
	return do(true)
}

func (s *Session) unlock() { <-s.lock }

// view is locked for a read of the snapshot, which a replaced token may not make.
func (s *Session) view(ctx context.Context, do func() error) error {
	return s.locked(ctx, records.ToRead, func(bool) error {
		if s.snapshot.Status == records.Replaced {
			return ErrEnded
		}
		return do()
	})
}

// change is locked for a write. A replaced token must not even start a session,
// whose cookie would overwrite the one that replaced it.
func (s *Session) change(ctx context.Context, do func(fresh bool) error) error {
	return s.locked(ctx, records.ToWrite, func(fresh bool) error {
		if s.snapshot.Status == records.Replaced {
			return ErrEnded
		}
		return do(fresh)
	})
}

func (s *Session) begin() {
	if !s.begun && s.http != nil {
		s.presented = s.http.begin()
	}
	s.begun = true
}

// check picks the first live token, or else the first replaced one. After an error, or
// a check that fetched no values, the Session's next use asks again.
func (s *Session) check(ctx context.Context, why records.Purpose) error {
	proofs := make([]records.Proof, len(s.presented))
	for i, t := range s.presented {
		proofs[i] = t.proof
	}
	snapshots, err := s.manager.store.Load(ctx, proofs, why)
	if err != nil {
		return err
	}
	s.loaded = why != records.ToEnd
	s.token, s.snapshot, s.shadowed = token{}, records.Snapshot{Status: records.Unknown}, nil
	known := s.presented[:0]
	for i, t := range s.presented {
		live := snapshots[i].Status == records.Live
		switch {
		case snapshots[i].Status == records.Unknown:
			continue
		case len(known) == 0, live && !s.exists():
			s.token, s.snapshot = t, snapshots[i]
		case live && t.proof.Ref != s.token.proof.Ref:
			s.shadowed = append(s.shadowed, t.proof.Ref)
		}
		known = append(known, t)
	}
	s.presented = known
	return nil
}

// exists reports whether there was a session when this one last looked.
func (s *Session) exists() bool { return s.snapshot.Status == records.Live }

// adopt makes a token of our own making the current one, and sends it to the browser.
func (s *Session) adopt(t token, snapshot records.Snapshot) {
	s.token, s.snapshot, s.loaded = t, snapshot, true
	var keep time.Duration
	if snapshot.Remember {
		keep = snapshot.LifetimeLeft
	}
	s.http.setCookie(t, keep)
}

// refusal returns the error of a script that needed the token to be live still.
func refusal(status records.Status, err error) error {
	if status == records.Unknown || status == records.Replaced {
		return ErrEnded
	}
	return err
}
