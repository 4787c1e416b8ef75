package otelcache_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/otelcache"
)

func TestSpans_OfConcurrentHitsAreUnderTheirCallers(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		tel := newTelemetry(t)
		cache := newCache(t, s.Client(), tel.observer, typedcache.Options{})
		require.NoError(t, cache.Set(ctx, "k", "v"))
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				ctx, request := tel.tracer.Start(ctx, "request")
				defer request.End()
				_, err := cache.Get(ctx, "k")
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		for _, request := range tel.spans("request") {
			assert.Equal(t, 1, request.ChildSpanCount)
		}
		gets := tel.spans("typedcache.Get")
		require.Len(t, gets, 50)
		assert.Equal(t, "hits=1,keys=1,operation.name=Get,prefix=p:", text(gets[0].Attributes))
	})
}

func TestSpans_OfLoadIsBetweenCallerAndLoader(t *testing.T) {
	tel := newTelemetry(t)
	cache := newCache(t, cachetest.New(t).Client(), tel.observer, typedcache.Options{})
	_, err := cache.GetOrLoad(ctx, "k", func(ctx context.Context) (string, error) {
		_, query := tel.tracer.Start(ctx, "query")
		query.End()
		return "v", nil
	})
	require.NoError(t, err)
	call, load := tel.span("typedcache.GetOrLoad"), tel.span("typedcache.load")
	assert.Equal(t, call.SpanContext, load.Parent)
	assert.Equal(t, load.SpanContext, tel.span("query").Parent)
	assert.Equal(t, "keys=1,misses=1,operation.name=GetOrLoad,prefix=p:", text(call.Attributes))
	assert.Equal(t, "background=false,keys=1,prefix=p:", text(load.Attributes))
}

func TestSpans_OfRefreshBeginsLinkedTrace(t *testing.T) {
	tel, server := newTelemetry(t), cachetest.New(t)
	cache := newCache(t, server.Client(), tel.observer, typedcache.Options{StaleWhileRevalidate: time.Hour})
	require.NoError(t, cache.Set(ctx, "k", "old"))
	server.Advance(90 * time.Minute)
	_, err := cache.GetOrLoad(ctx, "k", loadV)
	require.NoError(t, err)
	redistest.Eventually(t, "the refresh has ended", func() bool { return len(tel.spans("typedcache.load")) > 0 })

	trigger, refresh := tel.span("typedcache.GetOrLoad"), tel.span("typedcache.load")
	assert.False(t, refresh.Parent.IsValid())
	assert.NotEqual(t, trigger.SpanContext.TraceID(), refresh.SpanContext.TraceID())
	require.Len(t, refresh.Links, 1)
	assert.Equal(t, trigger.SpanContext, refresh.Links[0].SpanContext)
	assert.Equal(t, map[string]int{"background=true,prefix=p:": 1}, tel.counts("typedcache.load.duration"))
	assert.Equal(t, map[string]int{"prefix=p:,result=stale,tier=redis": 1}, tel.counts("typedcache.reads"))
}

func TestObserver_TellsMissFromOutage(t *testing.T) {
	tel, server := newTelemetry(t), cachetest.New(t)
	cache := newCache(t, server.Client(), tel.observer, typedcache.Options{OnError: redistest.OnError(t, typedcache.ErrUnavailable)})
	_, err := cache.Get(ctx, "k")
	require.ErrorIs(t, err, typedcache.ErrMiss)
	_, err = cache.GetOrLoad(ctx, "k", func(context.Context) (string, error) { return "", typedcache.ErrNotFound })
	require.ErrorIs(t, err, typedcache.ErrNotFound)
	server.Down()
	_, err = cache.GetOrLoad(ctx, "k", loadV)
	require.NoError(t, err)
	for _, span := range tel.exporter.GetSpans() {
		assert.Equal(t, codes.Unset, span.Status.Code, span.Name)
	}
	require.Error(t, cache.Set(ctx, "k", "v"))
	assert.Equal(t, codes.Error, tel.span("typedcache.Set").Status.Code)

	assert.Equal(t, map[string]int{"prefix=p:,result=miss,tier=redis": 2, "prefix=p:,result=bypassed,tier=redis": 1}, tel.counts("typedcache.reads"))
	assert.Equal(t, map[string]int{
		"operation.name=Get,prefix=p:":                        1,
		"operation.name=GetOrLoad,prefix=p:":                  2,
		"error.type=unavailable,operation.name=Set,prefix=p:": 1,
	}, tel.counts("typedcache.operation.duration"))
}

func TestMetrics_GiveLocalHitsTheirOwnTier(t *testing.T) {
	tel := newTelemetry(t)
	cache := newLocalCache(t, redistest.Start(t, redistest.Newest(t)).Client(), tel.observer)
	assert.Equal(t, map[string]int{
		"prefix=p:,result=hit,tier=local": 1,
		"prefix=p:,result=hit,tier=redis": int(cache.Stats().Hits) - 1,
	}, tel.counts("typedcache.reads"))
}

func TestMetrics_AreAsDocumented(t *testing.T) {
	docs, err := os.ReadFile("../docs/observability.md")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		tel := newTelemetry(t)
		_, endCall := tel.observer(ctx, typedcache.Op{Name: "GetManyOrLoad", Prefix: "p:", Keys: 19})
		_, endLoad := tel.observer(ctx, typedcache.Op{Name: "load", Prefix: "p:", Keys: 9})
		time.Sleep(1500 * time.Millisecond)
		endLoad(typedcache.Outcome{})
		endCall(typedcache.Outcome{Hits: 3, LocalHits: 1, StaleHits: 4, Misses: 7, Bypassed: 5, Joined: 6})

		assert.Equal(t, map[string]int{
			"prefix=p:,result=hit,tier=local": 1, "prefix=p:,result=hit,tier=redis": 2, "prefix=p:,result=stale,tier=redis": 4,
			"prefix=p:,result=miss,tier=redis": 7, "prefix=p:,result=bypassed,tier=redis": 5,
		}, tel.counts("typedcache.reads"))
		assert.Equal(t, map[string]int{"prefix=p:": 6}, tel.counts("typedcache.joins"))
		assert.Equal(t, "bypassed=5,hits=3,joined=6,keys=19,local_hits=1,misses=7,operation.name=GetManyOrLoad,prefix=p:,stale_hits=4",
			text(tel.span("typedcache.GetManyOrLoad").Attributes))
		require.Len(t, tel.metrics(), 4)
		for _, m := range tel.metrics() {
			assert.Contains(t, string(docs), "`"+m.Name+"`")
			if histogram, ok := m.Data.(metricdata.Histogram[float64]); ok {
				assert.Equal(t, "s", m.Unit)
				assert.Equal(t, 1.5, histogram.DataPoints[0].Sum)
			}
		}
	})
}

func TestErrorType_IsAFixedWord(t *testing.T) {
	for want, err := range map[string]error{
		"unavailable":   &typedcache.OpError{Err: fmt.Errorf("%w: %w", typedcache.ErrUnavailable, context.DeadlineExceeded)},
		"lossy":         errors.Join(typedcache.ErrCorrupt, typedcache.ErrLossy),
		"out_of_memory": typedcache.ErrOutOfMemory, "too_large": typedcache.ErrTooLarge, "corrupt": typedcache.ErrCorrupt,
		"invalid_ttl": typedcache.ErrInvalidTTL, "closed": typedcache.ErrClosed, "timeout": context.DeadlineExceeded,
		"held": typedcache.ErrHeld, "canceled": context.Canceled, "panic": &typedcache.PanicError{}, "_OTHER": errors.New("no row 42"),
	} {
		tel := newTelemetry(t)
		_, end := tel.observer(ctx, typedcache.Op{Name: "load", Prefix: "p:"})
		end(typedcache.Outcome{Err: err})
		assert.Equal(t, map[string]int{"error.type=" + want + ",background=false,prefix=p:": 1}, tel.counts("typedcache.load.duration"))
		assert.Equal(t, want, tel.span("typedcache.load").Status.Description)
	}
}

func TestObserver_RecordsNoKeyFieldTagOrValue(t *testing.T) {
	const secret = "s3cret"
	tel, client := newTelemetry(t), cachetest.New(t).Client()
	tags, err := typedcache.NewTags(client, typedcache.TagOptions{Prefix: "t:", Observer: tel.observer, Timeout: redistest.Patience, OnError: redistest.OnError(t)})
	require.NoError(t, err)
	defer tags.Close()
	hash, err := typedcache.NewHashField[string](client, typedcache.HashOptions{TTL: time.Hour, Observer: tel.observer, Timeout: redistest.Patience, OnError: redistest.OnError(t)})
	require.NoError(t, err)
	defer hash.Close()
	cache := newCache(t, client, tel.observer, typedcache.Options{Tags: tags})

	require.NoError(t, hash.Set(ctx, secret, secret, secret))
	require.NoError(t, cache.Set(ctx, secret, secret, typedcache.WithTags(secret)))
	require.NoError(t, tags.Invalidate(ctx, secret))
	_, err = cache.GetOrLoad(ctx, secret, func(context.Context) (string, error) { return "", errors.New(secret) })
	require.ErrorContains(t, err, secret)
	_, err = cache.GetOrLoad(ctx, secret, func(context.Context) (string, error) { panic(secret) })
	require.ErrorContains(t, err, secret)
	require.Panics(t, func() { _, _ = cache.Update(ctx, secret, func(string, bool) (string, error) { panic(secret) }) })

	assert.Equal(t, "panic", tel.span("typedcache.Update").Status.Description)
	recorded, err := json.Marshal([]any{tel.exporter.GetSpans(), tel.metrics()})
	require.NoError(t, err)
	assert.Contains(t, string(recorded), `"Value":"Invalidate"`)
	assert.NotContains(t, string(recorded), secret)
}

func TestLabels_WorkForAnyNumberAndKindOfPrefixes(t *testing.T) {
	tel := newTelemetry(t)
	prefixes := []string{"", "\xff:", strings.Repeat("x", 5000)}
	for i := range 4200 { // The observer keeps the labels of fewer than this.
		prefixes = append(prefixes, fmt.Sprint("tenant", i))
	}
	for _, prefix := range prefixes {
		_, end := tel.observer(ctx, typedcache.Op{Name: "Get", Prefix: prefix})
		end(typedcache.Outcome{Joined: 1})
	}
	joins := tel.counts("typedcache.joins")
	assert.Len(t, joins, len(prefixes))
	assert.Equal(t, 1, joins["prefix=tenant4199"])
	assert.Equal(t, 1, joins["prefix=\uFFFD:"])
}

var errRefused = errors.New("no more instruments")

type refusingProvider struct{ noop.MeterProvider }

func (refusingProvider) Meter(string, ...metric.MeterOption) metric.Meter { return refusingMeter{} }

type refusingMeter struct{ noop.Meter }

func (refusingMeter) Int64Counter(string, ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	return nil, errRefused
}

func TestObserver_ReturnsProvidersError(t *testing.T) {
	_, err := otelcache.Observer(otelcache.Options{MeterProvider: refusingProvider{}})
	assert.ErrorIs(t, err, errRefused)
}
