package telemetry_test

import (
	"context"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/examples/telemetry"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/otelcache"
)

// process is a cache with otelcache, on a client with redisotel.
type process struct {
	*typedcache.Typed[string]
	spans *tracetest.SpanRecorder
	trips atomic.Int64
	down  atomic.Bool
}

func newProcess(t *testing.T, server *cachetest.Server) *process {
	p, client := &process{spans: tracetest.NewSpanRecorder()}, server.Client()
	require.NoError(t, client.Ping(t.Context()).Err())
	require.NoError(t, telemetry.TraceCommands(client, p.spans))
	client.AddHook(redistest.Hook(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		defer p.trips.Add(1)
		if !p.down.Load() {
			return send()
		}
		for _, cmd := range cmds {
			cmd.SetErr(io.EOF)
		}
		return io.EOF
	}))
	observer, err := otelcache.Observer(otelcache.Options{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(p.spans))})
	require.NoError(t, err)
	p.Typed = newCache(t, client, observer)
	return p
}

// assertNoSpansIn waits for round trips that nobody asked for.
func (p *process) assertNoSpansIn(t *testing.T, trips int64) {
	t.Helper()
	spans, until := len(p.spans.Started()), p.trips.Load()+trips
	redistest.Eventually(t, "the round trips are made", func() bool { return p.trips.Load() >= until })
	assert.Len(t, p.spans.Started(), spans)
}

func TestTraceCommands_SkipsPollsAndRenewals(t *testing.T) {
	server := cachetest.New(t)
	holder, waiter := newProcess(t, server), newProcess(t, server)
	entered, finish := make(chan struct{}), make(chan struct{})
	var calls sync.WaitGroup
	getIn := func(p *process) {
		calls.Go(func() {
			_, err := p.GetOrLoad(t.Context(), secret, func(context.Context) (string, error) {
				close(entered)
				<-finish
				return secret, nil
			})
			assert.NoError(t, err)
		})
	}
	getIn(holder)
	<-entered
	getIn(waiter)
	redistest.Eventually(t, "the waiter has missed", func() bool { return waiter.Stats().Misses > 0 })
	waiter.assertNoSpansIn(t, 10)
	holder.assertNoSpansIn(t, 1)
	close(finish)
	calls.Wait()

	for _, p := range []*process{holder, waiter} {
		spans := tracetest.SpanStubsFromReadOnlySpans(p.spans.Ended())
		call := p.spans.Started()[0]
		assert.Equal(t, "typedcache.GetOrLoad", call.Name())
		assert.Equal(t, call.SpanContext(), spans[0].Parent, "the read has a span of redisotel")
		recorded, err := json.Marshal(spans)
		require.NoError(t, err)
		assert.NotContains(t, string(recorded), secret)
	}
}

func TestTraceCommands_SkipsProbes(t *testing.T) {
	p := newProcess(t, cachetest.New(t))
	p.down.Store(true)
	_, err := p.Get(t.Context(), secret)
	require.ErrorIs(t, err, typedcache.ErrUnavailable)
	p.assertNoSpansIn(t, 3)
}
