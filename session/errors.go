package session

import (
	"errors"
	"fmt"

	"github.com/typedcache/typedcache"
)

// These two, typedcache.ErrMiss, a context's errors and those of Update's function are
// returned unwrapped. Any other failure holds a *typedcache.OpError whose Key is empty. Its
// message names the operation and the Prefix, but never a token, a user, a field or a value.
var (
	// ErrAnonymous means that nobody is logged in.
	ErrAnonymous = errors.New("session: nobody is logged in")
	// ErrEnded means that the session ended while this request ran, or that a Login
	// or Rotate has just replaced its token. The client's next request may well succeed.
	ErrEnded = errors.New("session: the session has ended, or its token was replaced")
)

// ErrNoCookie is the cause when a call would make a token that the response cannot carry:
// the response has begun, or a first write would replace a cookie that the browser has left
// out of another site's request. Nothing has been changed.
var ErrNoCookie = errors.New("the cookie cannot be set")

var (
	errWithheld = fmt.Errorf("%w: the request came from another site, so the browser may hold a login that it did not send", ErrNoCookie)
	errPublic   = errors.New("the response's headers have left, and let shared caches keep it: " +
		"use the Session before flushing, or set Cache-Control to private")
	errNoMiddleware = errors.New("this context has not passed through the Manager's Middleware")
	errNoManager    = errors.New("the Session is nil or zero: get one from Manager.Session or Manager.Open")
)

// callbackError carries the error of a caller's own function past Manager.run.
type callbackError struct{ error }

// opError gives an OpError a message that begins with this package's name.
type opError struct{ *typedcache.OpError }

func (e opError) Error() string {
	if e.Prefix == "" { // the Session has no Manager
		return fmt.Sprintf("session: %s: %v", e.Op, e.Err)
	}
	return fmt.Sprintf("session: %s (prefix %q): %v", e.Op, e.Prefix, e.Err)
}

func (e opError) Unwrap() error { return e.OpError }
