package main

import (
	"context"
	"errors"
	"log"
	"time"
)

const (
	// demoPassword is the password of every user. A real shop would compare with a hash from its
	// database.
	demoPassword = "teapot"

	maxFailures = 5
	lockout     = 15 * time.Minute
)

var (
	errWrongPassword = errors.New("wrong password")
	errLockedOut     = errors.New("too many wrong passwords")
)

// authenticate counts the attempt first, and refunds it if the password is right. If it counted
// only after checking the password, any number of concurrent guesses would be checked.
func (s *shop) authenticate(ctx context.Context, user, password string) error {
	result, err := s.failures.Allow(ctx, user)
	switch {
	case err != nil:
		// A guess that cannot be counted must not be checked.
		return err
	case !result.Allowed:
		return errLockedOut
	case password != demoPassword:
		return errWrongPassword
	}
	// A client that hangs up gets its refund too. If the refund fails, the login still succeeds.
	if err := s.failures.Refund(context.WithoutCancel(ctx), user, 1); err != nil {
		log.Print(err)
	}
	return nil
}
