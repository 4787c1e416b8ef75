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

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	exitIfChild()
	m.Run()
}

var smallScale = scale{
	Keys: 100, Loaders: 100, LoadTime: 10 * time.Millisecond,
	FaultTime: 60 * time.Millisecond, SlowReply: 5 * time.Millisecond, OutageTime: 20 * time.Millisecond,
}

// smokeRun returns the settings of a tiny run on a copy of the page, and the run's server.
func smokeRun(t *testing.T) (settings, *redistest.Server) {
	server := redistest.Start(t, redistest.Newest(t))
	if !server.FieldExpiry() {
		t.Skip("needs a server with field expiry")
	}
	s := settings{scale: smallScale, addr: server.Addr, docs: t.TempDir(), rounds: 1, sampleTime: 8 * time.Millisecond, out: io.Discard}
	require.NoError(t, os.WriteFile(pagePath(s.docs), []byte(readPage(t, "../docs")), 0o600))
	return s, server
}

func readPage(t *testing.T, docs string) string {
	page, err := os.ReadFile(pagePath(docs))
	require.NoError(t, err)
	return string(page)
}

// without returns the page without the generated text whose markers match pattern.
func without(pattern, page string) string {
	return regexp.MustCompile(`(?s)<!-- begin (`+pattern+`) .*?<!-- end `).ReplaceAllString(page, "")
}

func TestRun_RefreshesThePageAndLeavesOtherKeysAlone(t *testing.T) {
	s, server := smokeRun(t)
	server.Do("set", "bench:theirs", 1)
	// One situation is enough here, since TestFaults_HaveTheirEffect causes them all.
	var faults []string
	for _, fault := range situations()[1:] {
		faults = append(faults, fault.name)
	}
	s.skip = strings.Join(faults, "|")

	require.NoError(t, s.run())
	expiresSoon := func(key string) bool { return strings.HasPrefix(key, "rueidisid:") }
	assert.Equal(t, []string{"bench:theirs"}, slices.DeleteFunc(server.Admin.Keys(ctx, "*").Val(), expiresSoon))
	text := readPage(t, s.docs)
	assert.Equal(t, without(`\w+`, readPage(t, "../docs")), without(`\w+`, text))
	assert.Contains(t, text, "Measured with "+describeGo())
	assert.Contains(t, text, "in 1 rounds of 8ms")
	for _, e := range slices.Concat(defaultsPlan(), speedPlan(), batchPlan(s.scale)) {
		skipped := strings.Contains(e.name, "on 7.2") && strings.Contains(find(`Not measured: (hash.*)`, text), e.name)
		if !skipped {
			rows := strings.Count(text, "\n| "+e.name+" | ") + strings.Count(text, "\n| "+e.name+": ")
			assert.GreaterOrEqual(t, rows, len(e.targets), "%s needs a row for each target", e.name)
		}
	}
	headline := find(`(?s)<!-- begin headline -->(.*?)<!-- end`, text)
	for _, e := range servicePlan() {
		assert.Regexp(t, regexp.QuoteMeta(e.name)+`( \| \*\*[^|]+){3} \|\n`, headline)
	}
	for _, row := range []string{
		"| login | plain | JSON | ", "| slow loaders, 100 keys | go-redis | ", "|  | " + peerByHand + " | ",
		"| No fault | untouched | ", "Not measured: Redis hangs; ", "| go-redis | 20 | 20 | ",
	} {
		assert.Contains(t, text, row)
	}
	for _, peer := range []string{"scs", "goredisstore", "rueidis", "rueidisaside", "go-redis", "cache", "redis_rate", "msgpack", "go-json", "cbor"} {
		assert.Contains(t, find(`- Libraries: (.*)`, text), "/"+peer+" v")
	}
	charts, err := filepath.Glob(filepath.Join(s.docs, "charts", "*.svg"))
	require.NoError(t, err)
	assert.Len(t, charts, 3)
}

// The test's own binary stands in for an earlier revision.
func TestRun_RefreshesOneSectionAndPrintsTheBaseline(t *testing.T) {
	s, server := smokeRun(t)
	var out strings.Builder
	s.out, s.sections, s.baseline = &out, "hits,loaders", must(os.Executable())

	require.NoError(t, s.run())
	for _, e := range append(servicePlan(), loaderPlan(s.scale)...) {
		assert.Contains(t, out.String(), "| "+e.name+" | typedcache | **")
	}
	before, after := readPage(t, "../docs"), readPage(t, s.docs)
	const refreshed = "headline|speed|loaders|setup"
	assert.NotEqual(t, before, after)
	assert.Equal(t, without(refreshed, before), without(refreshed, after))
	assert.NotContains(t, after, baselineSuffix)
	assert.Empty(t, server.Admin.Keys(ctx, "*").Val())
}

func TestRun_PrintsSelectedRowsAndLeavesThePageAlone(t *testing.T) {
	s, _ := smokeRun(t)
	var out strings.Builder
	s.out, s.only, s.contender = &out, "^cold key, 1 ", "typedcache|rueidisaside"
	require.NoError(t, s.run())
	assert.Contains(t, out.String(), "speed against rueidisaside, target ≥ 1")
	assert.NotContains(t, out.String(), plain)
	assert.Equal(t, readPage(t, "../docs"), readPage(t, s.docs))

	s.contender = "nobody"
	assert.ErrorContains(t, s.run(), "nothing was measured")
	s.sections = "hit"
	assert.ErrorContains(t, s.run(), `-section has no "hit"`)
}

func TestRun_ProfilesOurContenderInOneRow(t *testing.T) {
	s, _ := smokeRun(t)
	var out strings.Builder
	s.out, s.only, s.profile = &out, "^1,000,000 keys, Msgpack$", filepath.Join(s.docs, "cpu.prof")
	require.NoError(t, s.run())
	assert.NotContains(t, out.String(), plain)
	assert.NotEmpty(t, must(os.ReadFile(s.profile)))

	s.only = "^cold key"
	assert.ErrorContains(t, s.run(), "one contender in one row")
}

func TestTargets_PreferMoreOfEveryMetric(t *testing.T) {
	better := sample{PerSecond: 20, P50: 1, P99: 1, Bytes: 1, Peak: 1, Stored: 1}
	worse := sample{PerSecond: 1, P50: 20, P99: 20, Bytes: 20, Peak: 20, Stored: 0.989}
	for _, e := range allExperiments(fullScale) {
		for _, g := range e.targets {
			met := func(a, b sample) bool { return g.judge(result{rounds: map[string][]sample{g.a: {a}, g.b: {b}}}).met }
			assert.True(t, met(better, worse), "%s: %s", e.name, g.what)
			assert.Equal(t, g.bound == 0, met(worse, better), "%s: %s", e.name, g.what)
		}
	}
}

func TestReport_SeparatesLossesFromMissedTargets(t *testing.T) {
	rounds := map[string][]sample{ours: {{PerSecond: 8}}, oursPlain: {{PerSecond: 10}}, peerPipeline: {{PerSecond: 16}}, peerRueidis: {{PerSecond: 4}}}
	targets := []target{reported(ours, oursPlain), reported(ours, peerPipeline), faster(ours, peerRueidis, 3)}
	findings := []finding{{result: result{scenario{name: "hit"}, rounds}, targets: targets}}
	lost, others := splitLosses(findings)
	assert.Equal(t, ratioTable(nil)+"| hit | typedcache | go-redis AutoPipeline | **0.50** (0.50–0.50) |\n", ratioTable(lost))
	assert.Len(t, others, 2)
	assert.Equal(t, []string{"hit, typedcache: 2.00 (2.00–2.00) speed against rueidis, target ≥ 3"}, missedTargets(findings))
}
