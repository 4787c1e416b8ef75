package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/typedcache/typedcache"
)

const (
	cookieName = "session"
	loginLife  = 24 * time.Hour
)

// User is who is logged in.
type User struct {
	Name string `json:"name"`
}

// Session is all that is kept of a login.
type Session struct {
	User User           `json:"user"`
	Cart map[string]int `json:"cart"`
	CSRF string         `json:"csrf"`
}

// login asks for no password, which is beside the point here.
func (s *shop) login(w http.ResponseWriter, r *http.Request) (User, error) {
	id, user := rand.Text(), User{Name: r.FormValue("name")}
	if user.Name == "" {
		return user, fmt.Errorf("%w: give a name", errBadRequest)
	}
	if err := s.users.Set(r.Context(), id, "", user); err != nil {
		return user, err
	}
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: id, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
	return user, nil
}

// authenticate renews the login with each request. It gives ErrMiss if there is none.
func (s *shop) authenticate(r *http.Request) (id string, user User, err error) {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return "", user, typedcache.ErrMiss
	}
	user, err = s.users.GetEx(r.Context(), cookie.Value, "", loginLife)
	return cookie.Value, user, err
}

// authorize is authenticate for the requests that change something.
func (s *shop) authorize(r *http.Request) (id string, err error) {
	if id, _, err = s.authenticate(r); err != nil {
		return "", err
	}
	token, err := s.csrf.Get(r.Context(), id, "")
	if errors.Is(err, typedcache.ErrMiss) || err == nil && subtle.ConstantTimeCompare([]byte(token), []byte(r.Header.Get("X-CSRF-Token"))) == 0 {
		return "", errForged
	}
	return id, err
}

func (s *shop) getSession(_ http.ResponseWriter, r *http.Request) (session Session, err error) {
	id, user, err := s.authenticate(r)
	if err != nil {
		return session, err
	}
	session.User = user
	if session.Cart, err = s.carts.GetAll(r.Context(), id); err != nil {
		return session, err
	}
	// Parallel requests get the same new token, and none brings back a session that was logged out.
	newToken := func(context.Context) (string, error) { return rand.Text(), nil }
	session.CSRF, err = s.csrf.GetOrLoad(r.Context(), id, "", newToken, typedcache.IfKeyExists())
	return session, err
}

func (s *shop) addToCart(w http.ResponseWriter, r *http.Request) (quantity int, err error) {
	id, err := s.authorize(r)
	if err != nil {
		return 0, err
	}
	if _, err := s.getProduct(w, r); err != nil {
		return 0, err
	}
	addOne := func(old int, _ bool) (int, error) { return old + 1, nil }
	return s.carts.Update(r.Context(), id, r.PathValue("id"), addOne, typedcache.IfKeyExists())
}

func (s *shop) logout(w http.ResponseWriter, r *http.Request) (string, error) {
	id, err := s.authorize(r)
	if err == nil {
		err = s.users.DeleteKey(r.Context(), id)
	}
	if err != nil {
		return "", err
	}
	http.SetCookie(w, &http.Cookie{Name: cookieName, Path: "/", MaxAge: -1})
	return "logged out", nil
}
