package session

// This file decides when a Session asks Redis about its token, and keeps what it is told.

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/session/internal/records"
)

// locked calls do with the lock held and the token checked. It tells do whether
// the snapshot was fetched just now.
func (s *Session) locked(ctx context.Context, why records.Purpose, do func(fresh bool) error) error {
	// To end a session tells the response nothing about it, so that is never too late.
	if err := s.http.use(false); err != nil && why != records.ToEnd {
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
		if err := s.refresh(ctx); err != nil {
			return err
		}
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
		s.presented = s.http.tokens()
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
	s.loaded, s.checked = why != records.ToEnd, time.Now()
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

// refresh replaces a snapshot that has grown old, so that a long request learns of a logout.
func (s *Session) refresh(ctx context.Context) error {
	if !s.exists() || time.Since(s.checked) < s.manager.snapshotLife {
		return nil
	}
	snapshots, err := s.manager.store.Load(ctx, []records.Proof{s.token.proof}, records.ToRead)
	if err != nil {
		return err
	}
	s.snapshot, s.checked = snapshots[0], time.Now()
	if !s.exists() {
		// Not Unknown, or a Set would start a session, whose cookie could replace a newer login's.
		s.snapshot.Status = records.Replaced
	}
	return nil
}

// exists reports whether there was a session when this one last looked.
func (s *Session) exists() bool { return s.snapshot.Status == records.Live }

// adopt makes a token of our own making the current one, and sends it to the browser.
func (s *Session) adopt(t token, snapshot records.Snapshot) {
	s.token, s.snapshot = t, snapshot
	s.loaded, s.checked = true, time.Now()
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
