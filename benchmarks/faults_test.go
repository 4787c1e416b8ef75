package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runFault measures go-redis under one situation, at a small scale.
func runFault(t *testing.T, fault situation) *faultRun {
	run := newFaultRun(fault, plain, smallScale)
	t.Cleanup(run.site.close)
	err := catch(run.startServers)
	if errors.Is(err, errNoServer) {
		t.Skip(err)
	}
	require.NoError(t, err)
	if run.idle {
		require.NoError(t, catch(run.warmUp))
	}
	require.NoError(t, catch(run.measure))
	return run
}

// A fault that had no effect would make both libraries look good, so each one is checked
// by what it does to go-redis, or to the server.
func TestFaults_HaveTheirEffect(t *testing.T) {
	losesCalls := func(t *testing.T, run *faultRun) {
		assert.Positive(t, run.touched.failed)
		assert.Positive(t, run.touched.loads)
	}
	refusesWrites := func(cause string) func(*testing.T, *faultRun) {
		return func(t *testing.T, run *faultRun) { assert.ErrorContains(t, run.touched.failures[setCall], cause) }
	}
	delaysCalls := func(atLeast time.Duration) func(*testing.T, *faultRun) {
		return func(t *testing.T, run *faultRun) { assert.GreaterOrEqual(t, run.touched.percentile(100), atLeast) }
	}
	serverReports := func(text string) func(*testing.T, *faultRun) {
		return func(t *testing.T, run *faultRun) {
			last := run.site.admin[len(run.site.admin)-1]
			assert.Regexp(t, text, last.Info(ctx, "everything").Val())
		}
	}
	effects := map[string]func(*testing.T, *faultRun){
		"No fault":                  func(t *testing.T, run *faultRun) { assert.Positive(t, run.untouched.completed) },
		"Redis hangs":               losesCalls,
		"Redis refuses connections": losesCalls,
		"Redis restarts":            serverReports(`rdb_last_load_keys_loaded:[1-9]`),
		"Writes are paused":         serverReports(`cmdstat_client\|pause`),
		"Redis is full":             refusesWrites("OOM"),
		"Redis is a read-only":      serverReports(`errorstat_READONLY`),
		"Scripts are flushed":       serverReports(`cmdstat_script\|flush:calls=6`),
		"A slot is migrating":       serverReports(`errorstat_ASK`),
		"One of three masters":      losesCalls,
		"PoolSize is 2":             delaysCalls(smallScale.SlowReply),
		"Idle connections were dropped with a reset": func(t *testing.T, run *faultRun) {
			assert.Greater(t, run.site.proxy.accepted.Load(), run.site.proxy.dropped.Load())
		},
		"Idle connections were dropped in silence": delaysCalls(redisTimeout),
		"A hook panics": func(t *testing.T, run *faultRun) {
			require.NotEmpty(t, run.touched.failures)
			for _, err := range run.touched.failures {
				assert.ErrorContains(t, err, "panics on purpose")
			}
		},
	}
	for _, fault := range situations() {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			run := runFault(t, fault)
			assert.Empty(t, run.untouched.failures)
			assert.Zero(t, run.untouched.loads)
			for prefix, effect := range effects {
				if strings.HasPrefix(fault.name, prefix) {
					effect(t, run)
					return
				}
			}
			t.Error("this situation has no expected effect")
		})
	}
}

func TestFaults_ReportWhereWeAreWorse(t *testing.T) {
	quick, slow := []time.Duration{time.Millisecond}, []time.Duration{time.Second}
	pair := faultPair{
		ours: &faultRun{
			situation: situation{name: "Trouble"},
			untouched: tally{completed: 10, loads: 1, latencies: slow},
			touched:   tally{completed: 5000, failed: 900, loads: 4000, latencies: quick},
		},
		plain: &faultRun{
			untouched: tally{completed: 100, latencies: quick},
			touched:   tally{completed: 50, failed: 9, loads: 40, latencies: slow},
		},
	}
	assert.Equal(t, []string{
		"Trouble, untouched keys: completed 10, against 100 with go-redis",
		"Trouble, untouched keys: loads 1, against 0 with go-redis",
		"Trouble, untouched keys: p99 1s, against 1ms with go-redis",
	}, pair.missed())
	assert.Contains(t, faultTable([]faultPair{pair}), "|  | touched | 5,000 / 50 | 900 / 9 | 4,000 / 40 | 1 ms / 1 s | 1 ms / 1 s |\n")
}
