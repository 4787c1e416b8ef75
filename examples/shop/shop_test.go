package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestDemo_PrintsEachStep(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var url string
		if s.Real() {
			url = "redis://" + s.Addr
		}
		for range 2 {
			var out strings.Builder
			require.NoError(t, run(t.Context(), url, "", &out))
			for _, output := range []string{
				`a miss .* loads: 1  200`, `a hit .* loads: 0  200`, `100 callers .* loads: 1  200`, `the new price .*1900`,
				`remembered .* loads: 0  404`, `none of them lost .*"1":10,"2":1`, `another site.* 403`, `the first device .* 401`,
				`in the list too .* loads: 1 .*1900`, `wrong guesses .* 429`,
			} {
				assert.Regexp(t, output, out.String())
			}
		}
	})
}

func TestListen_ServesHTTP(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	done := make(chan error)
	go func() { done <- run(ctx, "", "127.0.0.1:0", out) }()
	output, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)
	response, err := http.Get(strings.Fields(output)[3])
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)
	stop()
	assert.NoError(t, <-done)
}

func openShop(t *testing.T, server *cachetest.Server) (*shop, *browser) {
	s, err := newShop(server.Client())
	require.NoError(t, err)
	t.Cleanup(s.close)
	return s, &browser{handler: s.routes()}
}

// loggedIn returns a browser that has logged in as guest.
func loggedIn(t *testing.T, server *cachetest.Server) *browser {
	_, b := openShop(t, server)
	require.Equal(t, http.StatusSeeOther, b.do("POST", "/login", guestLogin).Code)
	return b
}

func (b *browser) home() string { return b.do("GET", "/", "").Body.String() }

func TestLogin_IsRenewedByUse(t *testing.T) {
	server := cachetest.New(t)
	b := loggedIn(t, server)
	for range 3 {
		server.Advance(time.Hour)
		require.Equal(t, http.StatusOK, b.do("GET", "/session", "").Code)
	}
	server.Advance(2 * time.Hour)
	assert.Equal(t, http.StatusUnauthorized, b.do("GET", "/session", "").Code)
}

func TestFlash_IsShownOnce(t *testing.T) {
	b := loggedIn(t, cachetest.New(t))
	assert.Contains(t, b.home(), "Welcome.")
	assert.NotContains(t, b.home(), "Welcome.")
	b.do("POST", "/logout", "")
	assert.Regexp(t, `(?s)You are logged out\..*Log in`, b.home())
}

func TestLogoutDevice_EndsAnotherSession(t *testing.T) {
	server := cachetest.New(t)
	laptop, phone := loggedIn(t, server), loggedIn(t, server)
	others := regexp.MustCompile(`/devices/\w+/logout`)
	actions := others.FindAllString(laptop.home(), -1)
	require.Len(t, actions, 1)
	laptop.do("POST", actions[0], "")
	assert.NotRegexp(t, others, laptop.home())
	assert.Contains(t, laptop.home(), "Devices of guest")
	assert.Contains(t, phone.home(), "Log in")
}

func TestLockout_ChecksOnlyFiveOfThirtyParallelGuesses(t *testing.T) {
	server := cachetest.New(t)
	_, b := openShop(t, server)
	var mu sync.Mutex
	var guesses sync.WaitGroup
	statuses := map[int]int{}
	for range 30 {
		guesses.Go(func() {
			status := b.do("POST", "/login", guestGuess).Code
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
		})
	}
	guesses.Wait()
	assert.Equal(t, maxFailures, statuses[http.StatusUnauthorized])
	// On a busy machine a few may run out of time, which checks no password either.
	assert.Equal(t, 30-maxFailures, statuses[http.StatusTooManyRequests]+statuses[http.StatusServiceUnavailable])
	assert.Equal(t, http.StatusTooManyRequests, b.do("POST", "/login", guestLogin).Code)
	assert.Equal(t, http.StatusSeeOther, b.do("POST", "/login", "name=other&password="+demoPassword).Code)
	server.Advance(2 * lockout)
	assert.Equal(t, http.StatusSeeOther, b.do("POST", "/login", guestLogin).Code)
}

func TestLockout_DoesNotCountRightPasswords(t *testing.T) {
	_, b := openShop(t, cachetest.New(t))
	for range maxFailures {
		require.Equal(t, http.StatusSeeOther, b.do("POST", "/login", guestLogin).Code)
		require.Equal(t, http.StatusUnauthorized, b.do("POST", "/login", guestGuess).Code)
	}
	assert.Equal(t, http.StatusTooManyRequests, b.do("POST", "/login", guestLogin).Code)
}

func TestOutage_StopsLoginsButNotBrowsing(t *testing.T) {
	server := cachetest.New(t)
	_, b := openShop(t, server)
	server.Down()
	assert.Equal(t, http.StatusServiceUnavailable, b.do("POST", "/login", guestGuess).Code)
	assert.Equal(t, http.StatusOK, b.do("GET", "/products/1", "").Code)
}

func TestPutProduct_MovesProductBetweenLists(t *testing.T) {
	s, b := openShop(t, cachetest.New(t))
	list := func(category string) string { return b.do("GET", "/categories/"+category, "").Body.String() }
	for range 2 {
		assert.Contains(t, list("kitchen"), "Teapot")
		assert.NotContains(t, list("garden"), "Teapot")
		assert.JSONEq(t, "{}", list("toys"))
	}
	require.EqualValues(t, 3, s.loads())

	require.Equal(t, http.StatusOK, b.do("PUT", "/products/1", `{"name":"Teapot","cents":900,"category":"garden"}`).Code)
	assert.NotContains(t, list("kitchen"), "Teapot")
	assert.Contains(t, list("garden"), "Teapot")
	list("toys")
	assert.EqualValues(t, 5, s.loads(), "the third list is still cached")
}

func TestPutProduct_WritesWhileRedisIsDown(t *testing.T) {
	server := cachetest.New(t)
	_, b := openShop(t, server)
	assert.Contains(t, b.do("GET", "/products/1", "").Body.String(), `"cents":2400`)
	server.Down()
	assert.Equal(t, http.StatusOK, b.do("PUT", "/products/1", `{"name":"Teapot","cents":900}`).Code)
	server.Up()
	assert.Contains(t, b.do("GET", "/products/1", "").Body.String(), `"cents":900`)
}
