package main

import (
	"context"
	"errors"
	"log"
	"time"
)

const (
	// demoPassword is every user's. A real shop compares with a hash from its database.
	demoPassword = "teapot"

	maxFailures = 5
	lockout     = 15 * time.Minute
)

var (
	errWrongPassword = errors.New("wrong password")
	errLockedOut     = errors.New("too many wrong passwords")
)

// authenticate counts an attempt first, and takes it back if the password is right. If
// it counted only after the check, any number of parallel guesses would be checked.
func (s *shop) authenticate(ctx context.Context, user, password string) error {
	result, err := s.failures.Allow(ctx, user)
	switch {
	case err != nil:
		return err // a guess that cannot be counted is not checked
	case !result.Allowed:
		return errLockedOut
	case password != demoPassword:
		return errWrongPassword
	}
	// A client that hangs up gets its refund too. If that fails, the login still holds.
	if err := s.failures.Refund(context.WithoutCancel(ctx), user, 1); err != nil {
		log.Print(err)
	}
	return nil
}
