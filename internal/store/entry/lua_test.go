package entry_test

import (
	"context"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Both Go and Lua read and write the format, so they must agree on damaged headers too.
func TestHeaders_AreReadAlikeInLuaAndGo(t *testing.T) {
	source, err := os.ReadFile("lua/header.lua")
	require.NoError(t, err)
	clock, err := os.ReadFile("lua/clock.lua")
	require.NoError(t, err)
	script := string(clock) + string(source) + `
		local reply = {}
		for i, raw in ipairs(ARGV) do
			local e = parse(raw)
			e.changed = e.kind ~= '?' and e.kind ~= '!'
			reply[i] = {e.kind, e.d or 0, e.r or 0, e.s or '', e.t or '', e.w or 0, string.sub(raw, e.at), e.T or '', encode(e)}
		end
		return reply`

	random := rand.New(rand.NewPCG(1, 1))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	raws := make([]any, 900)
	for i := range raws {
		e := entry.Entry{
			Kind: entry.Kind(pick("v", "l", "n")[0]), Deadline: random.Int64N(2) * 999_999_999_999_999, Refresh: random.Int64N(3),
			Schema: pick("", "s", strings.Repeat("s", 300)), Token: pick("", "t\x00"), StaleWindow: random.Int64N(20), Payload: pick("", "p", "\xc1"),
		}
		if e.Kind != entry.Lease && i%2 == 0 {
			e.Tagged, e.TagTokens = true, entry.TagTokens(strings.Repeat("T", 32*random.IntN(3)))
		}
		raw := []byte(e.Encode())
		if at := random.IntN(len(raw) + 1); at < len(raw) && i%3 == 0 {
			raw = raw[:at]
		} else if at < len(raw) && i%3 == 1 {
			raw[at] = pick("\x00", "\x01", "\x02", "d", "s", "t", "T", "V", "x", "0", "-", "+", " ", ".", "\xff")[0]
		}
		raws[i] = string(raw)
	}

	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		replies, err := s.Admin.Eval(context.Background(), script, nil, raws...).Slice()
		require.NoError(t, err)
		for i, raw := range raws {
			e, lua := entry.Parse(raw.(string)), replies[i].([]any)
			require.Equal(t, []any{string(e.Kind), e.Deadline, e.Refresh, e.Schema, e.Token, e.StaleWindow, e.Payload, string(e.TagTokens)}, lua[:8], "%q", raw)
			require.Equal(t, e, entry.Parse(lua[8].(string)), "%q", raw)
		}
	})
}
