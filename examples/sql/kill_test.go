package shop_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
)

// writerVariable holds a setup, and makes the test binary the writer that is killed.
const writerVariable = "TYPEDCACHE_TEST_WRITER"

func openFields(t *testing.T, client *redis.Client) *typedcache.HashField[int] {
	fields, err := typedcache.NewHashField[int](client, typedcache.HashOptions{Prefix: "fields:", TTL: time.Hour})
	require.NoError(t, err)
	t.Cleanup(func() { _ = fields.Close() })
	return fields
}

// beWriter stops before and after its commit, each time until it is sent a line.
func beWriter(t *testing.T, encoded string) {
	var s setup
	require.NoError(t, json.Unmarshal([]byte(encoded), &s))
	client := redis.NewClient(&redis.Options{Addr: s.Redis})
	p, fields := s.openOn(t, client), openFields(t, client)
	input := bufio.NewScanner(os.Stdin)
	stopAt := func(step string) {
		fmt.Println(step)
		require.True(t, input.Scan())
	}
	require.NoError(t, typedcache.Change(t.Context(), func(ctx context.Context) error {
		require.NoError(t, p.InTx(ctx, func(ctx context.Context) error {
			require.NoError(t, errors.Join(p.SetPrice(ctx, "teapot", newPrice), fields.Delete(ctx, "teapot", "cents")))
			stopAt("removed")
			return nil
		}))
		stopAt("committed")
		return nil
	}))
}

// startWriter returns when the writer has removed, and before it commits.
func startWriter(t *testing.T, s setup) (commitAndKill func()) {
	encoded, err := json.Marshal(s)
	require.NoError(t, err)
	binary, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), binary, "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stderr = append(os.Environ(), writerVariable+"="+string(encoded)), os.Stderr
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	lines := bufio.NewScanner(output)
	await := func(step string) {
		var said []string
		for lines.Scan() && lines.Text() != step {
			said = append(said, lines.Text())
		}
		require.Equal(t, step, lines.Text(), "the writer said %q", said)
	}
	await("removed")
	return func() {
		fmt.Fprintln(input)
		await("committed")
		require.NoError(t, cmd.Process.Kill())
		require.EqualError(t, cmd.Wait(), "signal: killed")
	}
}

// It waits in real time, once for a key, a tag and a hash field together.
func TestAWriterIsKilledBetweenItsCommitAndItsRelease(t *testing.T) {
	if encoded := os.Getenv(writerVariable); encoded != "" {
		beWriter(t, encoded)
		return
	}
	t.Parallel()
	w := newWorld(t, "pgx")
	p, fields := w.open(t), openFields(t, w.redis.Client())
	allRead := func(want int) {
		p.reads(t.Context(), t, want)
		cents, err := fields.GetOrLoad(t.Context(), "teapot", "cents", func(context.Context) (int, error) {
			return p.Price(typedcache.Bypass(t.Context()), "teapot")
		})
		require.NoError(t, err)
		require.Equal(t, want, cents, "the field")
	}
	allStored := func() []int {
		values := p.stored(t)
		if cents, err := fields.Get(t.Context(), "teapot", "cents"); err == nil {
			values = append(values, cents)
		}
		return values
	}
	allRead(oldPrice)
	require.Len(t, allStored(), 3)

	commitAndKill := startWriter(t, w.setup)
	allRead(oldPrice)
	finishSlowLoads := w.beginSlowLoads(t)
	commitAndKill()
	killed := time.Now()

	for len(allStored()) < 3 && !t.Failed() {
		require.Less(t, time.Since(killed), 15*time.Second, "not cached again")
		time.Sleep(20 * time.Millisecond)
		allRead(newPrice)
	}
	t.Logf("cached again after %v", time.Since(killed))
	finishSlowLoads()
	allRead(newPrice)
	assert.Equal(t, []int{newPrice, newPrice, newPrice}, allStored())
}
