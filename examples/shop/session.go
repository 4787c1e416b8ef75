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

// The fields of a session, each with its own life.
var (
	cart  = session.Field[Cart]{Name: "cart", TTL: 2 * time.Hour}
	flash = session.Field[string]{Name: "flash", TTL: time.Minute}
)

// Cart is a quantity for each product.
type Cart map[string]int

// Visitor is what the shop knows of a browser.
type Visitor struct {
	User string `json:"user"`
	Cart Cart   `json:"cart"`
}

// getVisitor takes one round trip to Redis, however many fields it reads.
func (s *shop) getVisitor(_ http.ResponseWriter, r *http.Request) (v Visitor, err error) {
	visit := s.sessions.Session(r.Context())
	v.User, err = visit.User(r.Context())
	if err != nil {
		return v, err
	}
	v.Cart, err = cart.Get(r.Context(), visit)
	return v, except(err, typedcache.ErrMiss)
}

// addToCart needs no login. The cart moves along with a later one.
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

func (s *shop) login(r *http.Request, visit *session.Session) (news string, err error) {
	name := r.FormValue("name")
	if name == "" {
		return "", fmt.Errorf("%w: give a name", errBadRequest)
	}
	if err := s.authenticate(r.Context(), name, r.FormValue("password")); err != nil {
		return "", err
	}
	opts := session.LoginOptions{Device: r.UserAgent(), Remember: r.FormValue("remember") != ""}
	return "Welcome.", visit.Login(r.Context(), name, opts)
}

func (s *shop) logout(r *http.Request, visit *session.Session) (news string, err error) {
	return "You are logged out.", visit.Logout(r.Context())
}

func (s *shop) logoutDevice(r *http.Request, visit *session.Session) (news string, err error) {
	user, err := visit.User(context.WithoutCancel(r.Context())) // a client that hangs up still means it
	if err != nil {
		return "", err
	}
	return "That device is logged out.", s.sessions.Revoke(r.Context(), user, r.PathValue("id"))
}

func (s *shop) logoutEverywhere(r *http.Request, visit *session.Session) (news string, err error) {
	user, err := visit.User(context.WithoutCancel(r.Context()))
	if err != nil {
		return "", err
	}
	if err := s.sessions.RevokeAll(r.Context(), user); err != nil {
		return "", err
	}
	// This session has ended with the others. Logout drops its token, so that a flash can follow.
	return "You are logged out everywhere.", visit.Logout(r.Context())
}

// form runs a form's action, and sends the browser home with its news as a flash.
func (s *shop) form(act func(*http.Request, *session.Session) (news string, err error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		visit := s.sessions.Session(r.Context())
		news, err := act(r, visit)
		if err == nil {
			err = except(flash.Set(r.Context(), visit, news), session.ErrEnded)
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
	Flash   string
	Own     session.Info // its User is empty before a login
	Devices []session.Info
}

// home shows a login form, or the user's devices.
func (s *shop) home(w http.ResponseWriter, r *http.Request) {
	page, err := s.readHome(r)
	if err != nil {
		fail(w, err)
		return
	}
	_ = homeTemplate.Execute(w, page) // it fails only if the client has left
}

func (s *shop) readHome(r *http.Request) (page homePage, err error) {
	visit := s.sessions.Session(r.Context())
	page.Own, err = visit.Info(r.Context())
	if err != nil {
		return page, except(err, typedcache.ErrMiss, session.ErrEnded)
	}
	page.Flash, err = flash.GetDel(r.Context(), visit)
	err = except(err, typedcache.ErrMiss)
	if err == nil && page.Own.User != "" {
		page.Devices, err = s.sessions.List(r.Context(), page.Own.User)
	}
	return page, err
}

// except returns err, or nil if that is one of the harmless ones.
func except(err error, harmless ...error) error {
	for _, other := range harmless {
		if errors.Is(err, other) {
			return nil
		}
	}
	return err
}
