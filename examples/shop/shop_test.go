package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestDemo(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var url string
		if s.Real() {
			url = "redis://" + s.Addr
		}
		for range 2 {
			var out strings.Builder
			require.NoError(t, run(t.Context(), url, "", &out))
			for _, line := range []string{
				`a miss .* loads: 1  200`, `a hit .* loads: 0  200`, `100 callers .* loads: 1  200`, `the new price .*1900`,
				`remembered .* loads: 0  404`, `no CSRF token .* 403`, `none of them lost .*"1":10`, `the old cookie .* 401`, `6th login .* 429`,
			} {
				assert.Regexp(t, line, out.String())
			}
		}
	})
}

func TestListen(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	done := make(chan error)
	go func() { done <- run(ctx, "", "127.0.0.1:0", out) }()
	line, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)
	response, err := http.Get(strings.Fields(line)[3])
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)
	stop()
	assert.NoError(t, <-done)
}

func TestLoginSlides(t *testing.T) {
	server := cachetest.New(t)
	s, err := newShop(server.Client())
	require.NoError(t, err)
	defer s.close()
	b := &browser{handler: s.routes()}
	b.cookie, err = http.ParseSetCookie(b.do("POST", "/login?name=guest", "").Header().Get("Set-Cookie"))
	require.NoError(t, err)
	for range 3 {
		server.Advance(23 * time.Hour)
		require.Equal(t, http.StatusOK, b.do("GET", "/session", "").Code)
	}
	server.Advance(24 * time.Hour)
	assert.Equal(t, http.StatusUnauthorized, b.do("GET", "/session", "").Code)
}
