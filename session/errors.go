package session

import (
	"errors"
	"fmt"
)

// These errors are returned unwrapped.
var (
	// ErrAnonymous means that nobody is logged in. Answer it with your login page or status 401.
	ErrAnonymous = errors.New("session: nobody is logged in")
	// ErrEnded means that the session ended while this request was running, or that a Login or
	// Rotate has just replaced its token. Answer with an error and leave the cookie alone: the
	// browser may already have a newer token, so its next request may succeed.
	ErrEnded = errors.New("session: the session has ended, or its token was replaced")
)

// ErrNoCookie means that a call would have created a token that the response cannot deliver. The
// call has changed nothing. There are two causes:
//
//   - The response has already begun. Call Login, Rotate or the first Set before writing it.
//   - The request came from another site, so the browser may have left out its cookie. A first
//     write would replace that cookie, and so log the user out.
var ErrNoCookie = errors.New("the cookie cannot be set")

var (
	errWithheld = fmt.Errorf("%w: the request came from another site, so the browser may have a session cookie that it did not send", ErrNoCookie)
	errPublic   = errors.New("the response's headers have been sent, and they allow shared caches to store it: " +
		"use the Session before flushing, or set Cache-Control to private")
	errNoMiddleware = errors.New("this context has not passed through the Manager's Middleware")
	errNoManager    = errors.New("the Session is nil or zero: get one from Manager.Session or Manager.Open")
)

// callbackError marks the error of the caller's own function, so that [Manager.run] returns it
// unwrapped.
type callbackError struct{ error }
