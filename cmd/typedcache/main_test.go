package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

func TestArgs_AllowFlagsAnywhereAndKeysWithADash(t *testing.T) {
	t.Parallel()
	for line, want := range map[string][]string{
		"-json -tags t: del a":          {"a"},
		"del a --json --tags=t: b":      {"a", "b"},
		"del -tags t: -json -42 - -:x":  {"-42", "-", "-:x"},
		"-json del -tags t: -- -url --": {"-url", "--"},
		"-json=true -tags t: -- del -h": {"-h"},
	} {
		call, err := parseArgs(strings.Fields(line), "from the environment")
		require.NoError(t, err, line)
		assert.Equal(t, flagValues{url: "from the environment", tagsPrefix: "t:", json: true}, call.flagValues, line)
		assert.Equal(t, want, call.operands, line)
	}
	call, err := parseArgs([]string{"doctor", "-url", "from the flag"}, "from the environment")
	require.NoError(t, err)
	assert.Equal(t, "from the flag", call.url)
}

func TestArgs_ThatAreWrongDoNothing(t *testing.T) {
	s := onMiniredis(t)
	s.do("set", "k", 1)
	for line, words := range map[string]string{
		"":             "no command",
		"delete k":     `"delete" is not a command`,
		"del":          "del KEY...",
		"show a b c":   "show KEY [FIELD]",
		"del k -ulr x": "put -- before a key",
		"del k -tags":  "needs an argument",
		"invalidate a": "needs -tags",
		"revoke ann":   "needs -sessions",
	} {
		o := s.run(strings.Fields(line)...)
		o.failed(t, words)
		assert.Equal(t, statusMisused, o.status)
	}
	assert.Contains(t, s.run("del", "k", "-h").done(t), "revoke USER [ID]")
	assert.Equal(t, []string{"k"}, s.Keys())
}

func TestPassword_IsNeverPrinted(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "")
	addr := server.Addr
	_, port, _ := strings.Cut(addr, ":")
	check := func(o outcome, words string) {
		t.Helper()
		o.failed(t, words)
		assert.NotContains(t, o.stdout+o.stderr, "s3c")
	}
	for _, url := range []string{
		"redis://u:s3c%zz@" + addr, "redis://u:s3c ret@" + addr, "redis://u:s3c/ret@" + addr, "redis://u:s3c", "u:s3c@" + addr, "redis:s3c",
		"redis://" + addr + "#s3c@x", "redis://" + addr + "/s3c@x", "redis://" + addr + "?s3c@x", "redis://127.0.0.1:" + port + "?password=s3c",
		"s3c://" + addr, "redis://u:s3c@" + addr + "?db=s3c", "redis://u:s3c\n@" + addr, "redis://u:s3c@",
	} {
		check(runAt(t, url, "doctor"), "the URL is wrong")
		check(runAt(t, url, "-cluster", "doctor"), "the URL is wrong")
	}
	url := "redis://u:s3c@" + addr
	check(runAt(t, url, url, "doctor"), "not a command")
	check(runAt(t, url, "-url"+url, "doctor"), "not defined")
	check(runAt(t, url, "-cluster="+url, "doctor"), "invalid")
	check(runAt(t, url+"/3", "-cluster", "doctor"), "only one")
	assert.NotContains(t, runAt(t, url, "-h").done(t), "s3c")
}

func TestURL_ThatIsEmptyIsNotTheDefault(t *testing.T) {
	onMiniredis(t).run("-url", "", "doctor").failed(t, "the URL is wrong")
}

func TestServerErrors_AreEscapedAndContainNoPassword(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "")
	s, err := newServer(flagValues{url: "redis://:s3c@" + server.Addr}, nil)
	require.NoError(t, err)
	defer s.client.Close()
	for _, reply := range []string{"ERR \x1b[2J\u009b\u202e s3c", "ERR \x1b[2J\u009b\u202e, with args beginning with: 's3"} {
		var stderr strings.Builder
		refusal := server.Admin.Eval(ctx, "return {err = ARGV[1]}", nil, reply).Err()
		environment{stderr: &stderr}.fail(statusFailed, s.describe(refusal))
		assert.Contains(t, stderr.String(), `says: ERR \x1b[2J\u009b\u202e`)
		assert.NotContains(t, stderr.String(), "s3")
	}
}

func TestLogin_ThatIsRefusedIsOneClearLine(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		s = s.as("~*", "+@all")
		s.run("show", "k").done(t)
		s.login = "oncall:s3c@"
		o := s.run("show", "k")
		o.failed(t, "refuses the login")
		assert.NotContains(t, o.stderr, "s3c")
	})
}

func TestServer_ThatNeedsALoginOrIsDownIsOneClearLine(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Newest(t), "appendonly no")
	server.Do("config", "set", "requirepass", "s3c")
	runAt(t, "redis://"+server.Addr, "scan", "p:").failed(t, "refuses the login")
	runAt(t, "redis://:s3c@"+server.Addr, "scan", "p:").done(t)
	runAt(t, "redis://:s3c@"+server.Addr+"/99", "scan", "p:").failed(t, "DB index is out of range")

	proxy, _ := server.Proxy()
	proxy.HangUp()
	runAt(t, "redis://:s3c@"+proxy.Addr, "del", "k").failed(t, "no answer from "+proxy.Addr)
}

func TestClusterFlag_MustMatchTheServer(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		url := "redis://" + s.Servers[0].Addr
		switch {
		case len(s.Servers) > 1:
			runAt(t, url, "scan", "p:").failed(t, "add -cluster")
			runAt(t, url+"?protocol=2", "scan", "p:").failed(t, "add -cluster")
		case s.Servers[0].Real():
			runAt(t, url, "-cluster", "scan", "p:").failed(t, "leave out -cluster")
		default:
			t.Skip("miniredis passes for either")
		}
	})
}
