package ratelimit_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/ratelimit"
)

func TestByIP_FindsClient(t *testing.T) {
	key := ratelimit.ByIP(netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::ffff:172.16.0.0/108"), netip.MustParsePrefix("fe80::/10"), netip.Prefix{})
	for _, c := range []struct {
		peer      string
		forwarded []string
		want      string
	}{
		{"192.0.2.1:80", nil, "192.0.2.1"},
		{"192.0.2.1:80", []string{"198.51.100.1"}, "192.0.2.1"},
		{"192.0.2.1", nil, "192.0.2.1"},
		{"[::ffff:192.0.2.1]:80", nil, "192.0.2.1"},
		{"[2001:db8:1:2:3:4:5:6]:80", nil, "2001:db8:1:2::/64"},
		{"10.0.0.1:80", nil, "10.0.0.1"},
		{"10.0.0.1:80", []string{"203.0.113.9, 198.51.100.1 ,10.0.0.2"}, "198.51.100.1"},
		{"10.0.0.1:80", []string{"203.0.113.9", "198.51.100.1", "10.0.0.3, ::ffff:10.0.0.2"}, "198.51.100.1"},
		{"10.0.0.1:80", []string{"junk, 198.51.100.1:4711"}, "198.51.100.1"},
		{"10.0.0.1:80", []string{"[2001:db8::1]"}, "2001:db8::/64"},
		{"10.0.0.1:80", []string{"2001:db8::1:46532"}, "2001:db8::/64"},
		{"10.0.0.1:80", []string{"2001:db8:0:0:0:0:0:1:443, 10.0.0.2"}, "2001:db8::/64"},
		{"10.0.0.1:80", []string{"198.51.100.1:80:80"}, "10.0.0.1"},
		{"10.0.0.1:80", []string{"198.51.100.1:99999"}, "10.0.0.1"},
		{"10.0.0.1:80", []string{"10.0.0.3,10.0.0.2"}, "10.0.0.3"},
		{"10.0.0.1:80", []string{"198.51.100.1, junk"}, "10.0.0.1"},
		{"10.0.0.1:80", []string{"198.51.100.1", ""}, "198.51.100.1"},
		{"10.0.0.1:80", []string{",198.51.100.1, ,10.0.0.2,"}, "198.51.100.1"},
		{"10.0.0.1:80", []string{" , "}, "10.0.0.1"},
		{"172.16.0.1:80", []string{"198.51.100.1"}, "198.51.100.1"},
		{"[fe80::1%eth0]:80", []string{"198.51.100.1"}, "198.51.100.1"},
		{"", []string{"198.51.100.1"}, "unknown"},
		{"[64:ff9b::203.0.113.7]:80", nil, "203.0.113.7"},
		{"[64:ff9b::c633:6409]:80", nil, "198.51.100.9"},
		{"10.0.0.1:80", []string{"64:FF9B::203.0.113.7"}, "203.0.113.7"},
		{"[64:ff9b::10.0.0.1]:80", []string{"198.51.100.1"}, "10.0.0.1"},
		{"[64:ff9b:1::203.0.113.7]:80", nil, "64:ff9b:1::cb00:7107"},
		{"@", []string{"198.51.100.1"}, "unknown"},
		{"@", nil, "unknown"},
	} {
		assert.Equal(t, c.want, key(&http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": c.forwarded}}), c)
	}
}

const proxyIP = "10.0.0.1"

var proxies = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}

func byClient(t testing.TB, opts ratelimit.ClientOptions) func(*http.Request) string {
	t.Helper()
	key, err := ratelimit.ByClient(opts)
	require.NoError(t, err)
	return key
}

// from returns a request of peer with these values of one header.
func from(peer, header string, values ...string) *http.Request {
	r := &http.Request{RemoteAddr: net.JoinHostPort(peer, "80"), Header: http.Header{}}
	for _, value := range values {
		r.Header.Add(header, value)
	}
	return r
}

// checkForms takes the values of a header by the subject that they give. A newline starts another value.
func checkForms(t *testing.T, header string, forms map[string][]string) {
	key := byClient(t, ratelimit.ClientOptions{TrustedProxies: proxies, Header: header})
	for want, values := range forms {
		for _, value := range values {
			values := strings.Split(value, "\n")
			assert.Equal(t, want, key(from(proxyIP, header, values...)), value)
			assert.Equal(t, "192.0.2.1", key(from("192.0.2.1", header, values...)), "an untrusted peer sent %s", value)
		}
	}
}

func TestByClient_ParsesForwarded(t *testing.T) {
	checkForms(t, "forwarded", map[string][]string{
		"203.0.113.7": {
			`for=203.0.113.7`, `For="203.0.113.7"`, `FOR="203.0.113.7:4711"`, `for=203.0.113.7:4711`, `for="203.0.113.7:_p-1"`,
			`by=10.0.0.1;for=203.0.113.7;host=example.com:8443;proto=https`, `proto=https; for=203.0.113.7 ;`, `for=203.0.113.7;host=;by=_lb`,
			`for="[::ffff:203.0.113.7]:80"`, `for="[64:ff9b::203.0.113.7]"`, `for="203.0.113.\7"`,
			`for=198.51.100.1,for=203.0.113.7, for=10.0.0.2`, "for=198.51.100.1\nfor=203.0.113.7\nfor=10.0.0.2",
			`for=203.0.113.7;host="a,for=198.51.100.1"`, `for=203.0.113.7;host="a\";for=198.51.100.1;x=\"\\"`,
			`for="198.51.100.1, for=203.0.113.7`, `for=198.51.100.1;x=", for="203.0.113.7"`, `for=unknown, for=203.0.113.7`,
			`for=203.0.113.7,`, `,for=203.0.113.7, ,,for=10.0.0.2`, "for=203.0.113.7\n",
		},
		"2001:db8:cafe::/64": {
			`for="[2001:db8:cafe::17]"`, `for="[2001:DB8:CAFE::17]:4711"`, `for="[2001:db8:cafe::17]:_x"`,
			`for=[2001:db8:cafe::17]:4711`, `for=2001:db8:cafe::17`, `for="2001:db8:cafe::17"`, `for="[2001:db8:cafe::17%25eth0]:80"`,
		},
		"10.0.0.3": {`for=10.0.0.3, for=10.0.0.2`},
		proxyIP: {
			``, `for=`, `for=""`, `for`, `203.0.113.7`, `for=unknown`, `for="UNKNOWN:80"`, `for=_hidden`, `for="_hidden:_port"`, `for=example.com`,
			`by=203.0.113.7`, `xfor=203.0.113.7`, `for="203.0.113.7`, `for=203.0.113.7"`, `for="203.0.113.7"x`, `for=203.0.113.7;for=198.51.100.1`,
			`,`, `for=203.0.113.7, proto=https`, `for=203.0.113.7, for=_hidden`, `for=203.0.113.7, for=unknown, for=10.0.0.2`,
			`for=203.0.113.7;x=", for=198.51.100.1"x`, `for=203.0.113.0/24`, `for=203.0.113.007`,
		},
	})
}

func TestByClient_ParsesHeaderWithOneAddress(t *testing.T) {
	checkForms(t, "X-REAL-IP", map[string][]string{
		"203.0.113.7":   {"203.0.113.7", " 203.0.113.7\t", "203.0.113.7:4711", "::ffff:203.0.113.7"},
		"2001:db8::/64": {"2001:db8::1", "[2001:DB8::1]", "[2001:db8::1]:80", "2001:db8::1%eth0", "2001:db8::1:46532", "2001:db8:0:0:0:0:0:1:443"},
		"10.0.0.2":      {"10.0.0.2"},
		proxyIP:         {"", "unknown", "unix:", "198.51.100.1, 203.0.113.7", "198.51.100.1\n203.0.113.7", "2001:db8::1%x,203.0.113.7", "203.0.113.7:x", "203.0.113.7:80:80"},
	})
}

func TestByClient_ReadsOnlyChosenHeader(t *testing.T) {
	values := map[string]string{"X-Forwarded-For": "203.0.113.7", "Forwarded": "for=203.0.113.7", "X-Real-IP": "203.0.113.7"}
	for chosen := range values {
		key := byClient(t, ratelimit.ClientOptions{TrustedProxies: proxies, Header: chosen})
		for sent, value := range values {
			assert.Equal(t, sent == chosen, key(from(proxyIP, sent, value)) == "203.0.113.7", "%s chosen, %s sent", chosen, sent)
		}
	}
}

func TestByClient_GroupsByIPv6Bits(t *testing.T) {
	for bits, want := range map[int]string{0: "2001:db8:1:2ff::/64", 56: "2001:db8:1:200::/56", 128: "2001:db8:1:2ff::9/128"} {
		key := byClient(t, ratelimit.ClientOptions{IPv6Bits: bits})
		assert.Equal(t, want, key(from("2001:db8:1:2ff::9", "")))
		assert.Equal(t, "203.0.113.7", key(from("64:ff9b::203.0.113.7", "")))
	}
}

func TestByClient_TrustsProxyOnUnixSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // The path of a socket must be short.
	listener, err := net.Listen("unix", "socket")
	require.NoError(t, err)
	trusting, wary := byClient(t, ratelimit.ClientOptions{TrustUnixSocket: true}), byClient(t, ratelimit.ClientOptions{})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Subjects"] = []string{trusting(r), wary(r)}
	})}}
	server.Start()
	defer server.Close()
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", "socket") }
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}

	for value, want := range map[string]string{"198.51.100.1, 203.0.113.7": "203.0.113.7", "junk": "unknown"} {
		r, err := http.NewRequest(http.MethodGet, "http://localhost/", nil)
		require.NoError(t, err)
		r.Header.Set("X-Forwarded-For", value)
		response, err := client.Do(r)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, []string{want, "unknown"}, response.Header["Subjects"])
	}

	overTCP := from("192.0.2.1", "X-Forwarded-For", "203.0.113.7")
	assert.Equal(t, "192.0.2.1", trusting(overTCP))
	overTCP.RemoteAddr = "" // A careless middleware may leave it empty.
	assert.Equal(t, "unknown", trusting(overTCP.WithContext(context.WithValue(ctx, http.LocalAddrContextKey, &net.TCPAddr{}))))
}

func TestByClient_NamesBadOption(t *testing.T) {
	for cause, opts := range map[string]ratelimit.ClientOptions{
		"IPv6Bits is -1":         {IPv6Bits: -1},
		"IPv6Bits is 129":        {IPv6Bits: 129},
		`Header is "X-Real-IP:"`: {Header: "X-Real-IP:"},
		"TrustedProxies[1]":      {TrustedProxies: []netip.Prefix{proxies[0], {}}},
	} {
		_, err := ratelimit.ByClient(opts)
		assert.ErrorContains(t, err, cause)
	}
}

// Whatever a client writes, it is charged to an address, and cannot change what its proxy adds.
func FuzzClientHeaders(f *testing.F) {
	for _, seed := range []string{"", "198.51.100.1", `for="[2001:db8::1%x]:80";by=_a, for=10.0.0.2`, `for="\`, `a=";for=1.2.3.4`, "::1%"} {
		f.Add(seed)
	}
	keys := map[string]func(*http.Request) string{}
	added := map[string]string{"X-Forwarded-For": "203.0.113.7", "Forwarded": `for="203.0.113.7:80";host="a,b"`, "X-Real-IP": "203.0.113.7"}
	for header := range added {
		keys[header] = byClient(f, ratelimit.ClientOptions{TrustedProxies: proxies, Header: header})
	}
	f.Fuzz(func(t *testing.T, written string) {
		for header, key := range keys {
			subject := key(from(proxyIP, header, written))
			_, err := netip.ParseAddr(strings.TrimSuffix(subject, "/64"))
			require.NoError(t, err)
			require.Equal(t, "192.0.2.1", key(from("192.0.2.1", header, written)))

			want := "203.0.113.7"
			if header == "X-Real-IP" {
				want = proxyIP
			}
			require.Equal(t, want, key(from(proxyIP, header, written+","+added[header])))
			require.Equal(t, want, key(from(proxyIP, header, written, added[header])))
		}
	})
}
