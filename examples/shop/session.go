package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/session"
)

// These are the fields of a session. Each has its own TTL.
var (
	cart  = session.Field[Cart]{Name: "cart", TTL: 2 * time.Hour}
	flash = session.Field[string]{Name: "flash", TTL: time.Minute}
)

// Cart maps the ID of each product to its quantity.
type Cart map[string]int

// Visitor is what the shop knows about a browser.
type Visitor struct {
	User string `json:"user"`
	Cart Cart   `json:"cart"`
}

// getVisitor takes one round trip to Redis, however many fields it reads.
func (s *shop) getVisitor(_ http.ResponseWriter, r *http.Request) (v Visitor, err error) {
	sess := s.sessions.Session(r.Context())
	v.User, err = sess.User(r.Context())
	if err != nil {
		return v, err
	}
	v.Cart, err = cart.Get(r.Context(), sess)
	return v, except(err, typedcache.ErrMiss)
}

// addToCart works without a login. If the visitor logs in later, the cart moves to the new session.
func (s *shop) addToCart(w http.ResponseWriter, r *http.Request) (Cart, error) {
	if _, err := s.getProduct(w, r); err != nil {
		return nil, err
	}
	return cart.Update(r.Context(), s.sessions.Session(r.Context()), func(c Cart, found bool) (Cart, error) {
		if !found {
			c = Cart{}
		}
		c[r.PathValue("id")]++
		return c, nil
	})
}

func (s *shop) login(r *http.Request, sess *session.Session) (message string, err error) {
	name := r.FormValue("name")
	if name == "" {
		return "", fmt.Errorf("%w: give a name", errBadRequest)
	}
	if err := s.authenticate(r.Context(), name, r.FormValue("password")); err != nil {
		return "", err
	}
	opts := session.LoginOptions{Device: r.UserAgent(), Remember: r.FormValue("remember") != ""}
	return "Welcome.", sess.Login(r.Context(), name, opts)
}

func (s *shop) logout(r *http.Request, sess *session.Session) (message string, err error) {
	return "You are logged out.", sess.Logout(r.Context())
}

func (s *shop) logoutDevice(r *http.Request, sess *session.Session) (message string, err error) {
	// The device must be logged out even if the client hangs up.
	user, err := sess.User(context.WithoutCancel(r.Context()))
	if err != nil {
		return "", err
	}
	return "That device is logged out.", s.sessions.Revoke(r.Context(), user, r.PathValue("id"))
}

func (s *shop) logoutEverywhere(r *http.Request, sess *session.Session) (message string, err error) {
	user, err := sess.User(context.WithoutCancel(r.Context()))
	if err != nil {
		return "", err
	}
	if err := s.sessions.RevokeAll(r.Context(), user); err != nil {
		return "", err
	}
	// This session has ended with the others. Logout drops its token, so that setting the flash
	// message can start a new one.
	return "You are logged out everywhere.", sess.Logout(r.Context())
}

// form runs a form's action, stores its message as a flash message, and redirects to the home page.
func (s *shop) form(act func(*http.Request, *session.Session) (message string, err error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sess := s.sessions.Session(r.Context())
		message, err := act(r, sess)
		if err == nil {
			err = except(flash.Set(r.Context(), sess, message), session.ErrEnded)
		}
		if err != nil {
			fail(w, err)
			return
		}
		http.Redirect(w, r, "/", http.StatusSeeOther)
	})
}

//go:embed home.html
var homeSource string

var homeTemplate = template.Must(template.New("home").Parse(homeSource))

type homePage struct {
	Flash string
	// Own is this browser's session. Its User is empty before a login.
	Own     session.Info
	Devices []session.Info
}

// home shows a login form, or the user's devices.
func (s *shop) home(w http.ResponseWriter, r *http.Request) {
	page, err := s.readHome(r)
	if err != nil {
		fail(w, err)
		return
	}
	// This fails only if the client has disconnected.
	_ = homeTemplate.Execute(w, page)
}

func (s *shop) readHome(r *http.Request) (page homePage, err error) {
	sess := s.sessions.Session(r.Context())
	page.Own, err = sess.Info(r.Context())
	if err != nil {
		return page, except(err, typedcache.ErrMiss, session.ErrEnded)
	}
	page.Flash, err = flash.GetDel(r.Context(), sess)
	err = except(err, typedcache.ErrMiss)
	if err == nil && page.Own.User != "" {
		page.Devices, err = s.sessions.List(r.Context(), page.Own.User)
	}
	return page, err
}

// except returns nil if err matches one of the harmless errors, and otherwise err.
func except(err error, harmless ...error) error {
	for _, other := range harmless {
		if errors.Is(err, other) {
			return nil
		}
	}
	return err
}
