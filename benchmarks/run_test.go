package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

func TestMain(m *testing.M) {
	exitAfterJob()
	m.Run()
}

// smokeRun returns the settings of a tiny run, and its server.
func smokeRun(t *testing.T) (settings, *redistest.Server) {
	server := redistest.Start(t, redistest.Newest(t))
	if !server.FieldExpiry() {
		t.Skip("needs a server with field expiry")
	}
	small := scale{keys: 100, loaders: 100, loadTime: 10 * time.Millisecond}
	return settings{scale: small, addr: server.Addr, docs: t.TempDir(), rounds: 1, turn: 8 * time.Millisecond, out: io.Discard}, server
}

// prose is the page without what is generated.
func prose(page []byte) string {
	return regexp.MustCompile(`(?s)<!-- begin .*?<!-- end `).ReplaceAllString(string(page), "")
}

func TestRunRewritesThePageAndLeavesOtherKeysAlone(t *testing.T) {
	s, server := smokeRun(t)
	server.Do("set", "bench:theirs", 1)
	page, err := os.ReadFile("../docs/benchmarks.md")
	require.NoError(t, err)
	path := filepath.Join(s.docs, "benchmarks.md")
	require.NoError(t, os.WriteFile(path, page, 0o600))

	require.NoError(t, s.run())
	expiresSoon := func(key string) bool { return strings.HasPrefix(key, "rueidisid:") }
	assert.Equal(t, []string{"bench:theirs"}, slices.DeleteFunc(server.Admin.Keys(ctx, "*").Val(), expiresSoon))
	rewritten, err := os.ReadFile(path)
	require.NoError(t, err)
	text := string(rewritten)
	assert.Equal(t, prose(page), prose(rewritten))
	assert.Contains(t, text, "Rounds: 1, with turns of 8ms")
	for _, e := range slices.Concat(speedPlan(), batchPlan(s.scale), loaderPlan(s.scale)) {
		skipped := strings.Contains(e.name, "on 7.2") && strings.Contains(text, "Skipped: "+e.name)
		if !skipped {
			rows := strings.Count(text, "\n| "+e.name+" | ") + strings.Count(text, "\n| "+e.name+": ")
			assert.GreaterOrEqual(t, rows, max(len(e.targets), 1), "%s needs a row for each target", e.name)
		}
	}
	headline := find(`(?s)<!-- begin headline -->(.*?)<!-- end`, text)
	for _, e := range servicePlan() {
		assert.Regexp(t, regexp.QuoteMeta(e.name)+`( \| \*\*[^|]+){3} \|\n`, headline)
	}
	assert.Contains(t, text, "| login | plain | JSON | ")
	assert.Contains(t, text, "| event | has an `any` | JSON | ")
	assert.NotContains(t, text, "| Target |")
	for _, peer := range []string{"scs", "goredisstore", "rueidis", "rueidisaside", "go-redis", "cache", "redis_rate", "msgpack", "go-json", "json", "cbor"} {
		assert.Contains(t, find(`- Libraries: (.*)`, text), "/"+peer+" v")
	}
	charts, err := filepath.Glob(filepath.Join(s.docs, "charts", "*.svg"))
	require.NoError(t, err)
	assert.Len(t, charts, 3)
}

func TestAPartIsPrintedWithItsRatiosAndCanBeProfiled(t *testing.T) {
	s, _ := smokeRun(t)
	var out strings.Builder
	s.out, s.profile = &out, filepath.Join(s.docs, "cpu.prof")
	s.only, s.contender = "^cold key, 1 ", "typedcache|rueidisaside"
	require.NoError(t, s.run())
	assert.Contains(t, out.String(), "server CPU")
	assert.Contains(t, out.String(), "speed against rueidisaside, target ≥ 1")
	assert.NotContains(t, out.String(), plain)
	assert.NotEmpty(t, must(os.ReadFile(s.profile)))

	s.contender = "nobody"
	assert.ErrorContains(t, s.run(), "nothing was measured")
}

func TestMoreIsBetterInEveryTarget(t *testing.T) {
	better := sample{perSecond: 20, p99: 1, bytes: 1, peak: 1, stored: 1}
	worse := sample{perSecond: 1, p99: 20, bytes: 20, peak: 20, stored: 0.989}
	for _, e := range slices.Concat(servicePlan(), speedPlan(), batchPlan(fullScale), loaderPlan(fullScale)) {
		for _, g := range e.targets {
			met := func(a, b sample) bool { return g.judge(result{rounds: map[string][]sample{g.a: {a}, g.b: {b}}}).met }
			assert.True(t, met(better, worse), "%s: %s", e.name, g.what)
			assert.Equal(t, g.bound == 0, met(worse, better), "%s: %s", e.name, g.what)
		}
	}
}

func TestLossesAreToOtherLibrariesAndMissesAreOfTargets(t *testing.T) {
	rounds := map[string][]sample{ours: {{perSecond: 8}}, oursPlain: {{perSecond: 10}}, peerPipeline: {{perSecond: 16}}, peerRueidis: {{perSecond: 4}}}
	targets := []target{reported(ours, oursPlain), reported(ours, peerPipeline), faster(ours, peerRueidis, 3)}
	r := report{speed: []finding{{result{scenario{name: "hit"}, rounds}, targets}}}
	lost, others := splitLosses(r.speed)
	assert.Equal(t, ratioTable(nil)+"| hit | typedcache | go-redis AutoPipeline | **0.50** (0.50–0.50) |\n", ratioTable(lost))
	assert.Len(t, others, 2)
	assert.Equal(t, "MISSED hit, typedcache: 2.00 (2.00–2.00) speed against rueidis, target ≥ 3\n", r.missedTargets())
}
