package manual_test

// This file compiles the Go blocks of docs/sessions.md.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/session"
)

func _(client *redis.Client, mux http.Handler) error {
	sessions, err := session.New(client, session.Options{Prefix: "session:"})
	if err != nil {
		return err
	}
	handler := http.NewCrossOriginProtection().Handler(sessions.Middleware(mux))
	http.Handle("/", handler)
	return nil
}

func _(sessions *session.Manager, r *http.Request, userID string) error {
	s := sessions.Session(r.Context())
	err := s.Login(r.Context(), userID, session.LoginOptions{Device: r.UserAgent()})
	return err
}

func _(sessions *session.Manager, w http.ResponseWriter, r *http.Request) {
	userID, err := sessions.Session(r.Context()).User(r.Context())
	switch {
	case errors.Is(err, session.ErrAnonymous), errors.Is(err, session.ErrEnded):
		http.Error(w, "please log in", http.StatusUnauthorized)
	case err != nil:
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "Hello,", userID)
	}
}

func _(sessions *session.Manager, r *http.Request) error {
	err := sessions.Session(r.Context()).Logout(r.Context())
	return err
}

func _(ctx context.Context, s *session.Session, userID string) error {
	err := s.Login(ctx, userID, session.LoginOptions{Remember: true, Lifetime: 30 * 24 * time.Hour})
	return err
}

var (
	cart  = session.Field[[]string]{Name: "cart"}
	flash = session.Field[string]{Name: "flash", TTL: time.Minute}
)

func _(ctx context.Context, s *session.Session) ([]string, error) {
	items, err := cart.Update(ctx, s, func(old []string, found bool) ([]string, error) {
		return append(old, "teapot"), nil
	})
	return items, errors.Join(err, flash.Set(ctx, s, "Added."))
}

func _(ctx context.Context, sessions *session.Manager, userID string) ([]session.Info, error) {
	devices, err := sessions.List(ctx, userID)
	return devices, err
}

func _(ctx context.Context, sessions *session.Manager, s *session.Session) error {
	current, err := s.Info(ctx)
	if err != nil {
		return err
	}
	return sessions.RevokeAll(ctx, current.User, current.ID)
}

func _(ctx context.Context, sessions *session.Manager, w http.ResponseWriter, userID string) error {
	s := sessions.Open("")
	if err := s.Login(ctx, userID, session.LoginOptions{}); err != nil {
		return err
	}
	token := s.Token() // Send this to the client, and pass it to Open in later requests.
	fmt.Fprintln(w, token)
	return nil
}
