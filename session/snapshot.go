package session

// This file decides when a Session checks its token in Redis, and keeps the reply as its snapshot.

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/session/internal/records"
)

// withLock locks the Session, checks its tokens if that has not been done, and calls do. The
// argument fresh is true if the snapshot has only just been fetched.
func (s *Session) withLock(ctx context.Context, why records.Purpose, do func(fresh bool) error) error {
	// Ending a session reveals nothing about it, so that is allowed even in a public response.
	if err := s.http.markUsed(false); err != nil && why != records.ToEnd {
		return err
	}
	select {
	case s.lock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer s.unlock()
	if s.loaded {
		return do(false)
	}
	s.readCookiesLocked()
	if err := s.checkTokensLocked(ctx, why); err != nil {
		return err
	}
	return do(true)
}

func (s *Session) unlock() { <-s.lock }

// withSnapshot is [Session.withLock] for a read. It refreshes an old snapshot, and refuses a token
// that has been replaced.
func (s *Session) withSnapshot(ctx context.Context, do func() error) error {
	return s.withLock(ctx, records.ToUse, func(bool) error {
		if err := s.refreshLocked(ctx); err != nil {
			return err
		}
		if s.snapshot.Status == records.Replaced {
			return ErrEnded
		}
		return do()
	})
}

// withWritable is [Session.withLock] for a write. A replaced token must not even start a new
// session, because that cookie would overwrite the one with the newer token.
func (s *Session) withWritable(ctx context.Context, do func(fresh bool) error) error {
	return s.withLock(ctx, records.ToUse, func(fresh bool) error {
		if s.snapshot.Status == records.Replaced {
			return ErrEnded
		}
		return do(fresh)
	})
}

func (s *Session) readCookiesLocked() {
	if !s.cookiesRead && s.http != nil {
		s.presented = s.http.tokens()
	}
	s.cookiesRead = true
}

// checkTokensLocked asks Redis about the presented tokens. It picks the first live one, or else the
// first replaced one. If it fails or fetches no values, the Session's next use calls it again.
func (s *Session) checkTokensLocked(ctx context.Context, why records.Purpose) error {
	proofs := make([]records.Proof, len(s.presented))
	for i, t := range s.presented {
		proofs[i] = t.proof
	}
	snapshots, err := s.manager.store.Load(ctx, proofs, why)
	if err != nil {
		return err
	}
	s.loaded, s.checked = why != records.ToEnd, time.Now()
	s.token, s.snapshot, s.shadowed = token{}, records.Snapshot{Status: records.Unknown}, nil
	known := s.presented[:0]
	for i, t := range s.presented {
		live := snapshots[i].Status == records.Live
		switch {
		case snapshots[i].Status == records.Unknown:
			continue
		case len(known) == 0, live && !s.existsLocked():
			s.token, s.snapshot = t, snapshots[i]
		case live && t.proof.SessionRef != s.token.proof.SessionRef:
			s.shadowed = append(s.shadowed, t.proof.SessionRef)
		}
		known = append(known, t)
	}
	s.presented = known
	return nil
}

// refreshLocked fetches the snapshot again if it is too old, so that a long request learns of a
// logout.
func (s *Session) refreshLocked(ctx context.Context) error {
	if !s.existsLocked() || time.Since(s.checked) < s.manager.snapshotTTL {
		return nil
	}
	snapshots, err := s.manager.store.Load(ctx, []records.Proof{s.token.proof}, records.ToUse)
	if err != nil {
		return err
	}
	s.snapshot, s.checked = snapshots[0], time.Now()
	if !s.existsLocked() {
		// With the status Unknown, a Set would start a session, whose cookie could overwrite that
		// of a newer login.
		s.snapshot.Status = records.Replaced
	}
	return nil
}

// existsLocked reports whether the session was live when the snapshot was taken.
func (s *Session) existsLocked() bool { return s.snapshot.Status == records.Live }

// adoptLocked makes a newly created token the current one, and sends it to the browser.
func (s *Session) adoptLocked(t token, snapshot records.Snapshot) {
	s.token, s.snapshot = t, snapshot
	s.loaded, s.checked = true, time.Now()
	var keep time.Duration
	if snapshot.Remember {
		keep = snapshot.LifetimeLeft
	}
	s.http.setCookie(t, keep)
}

// errorOfStatus returns [ErrEnded] if a script found that the token is no longer live, and
// otherwise err.
func errorOfStatus(status records.ScriptStatus, err error) error {
	if status == records.Unknown || status == records.Replaced {
		return ErrEnded
	}
	return err
}
