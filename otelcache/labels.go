package otelcache

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/events"
)

const (
	prefixKey     = attribute.Key("typedcache.prefix")
	operationKey  = attribute.Key("typedcache.operation.name")
	backgroundKey = attribute.Key("typedcache.background")
	resultKey     = attribute.Key("typedcache.result")
	tierKey       = attribute.Key("typedcache.tier")
	degradedKey   = attribute.Key("typedcache.degraded")
	errorTypeKey  = attribute.Key("error.type")
)

// labels are the attributes that all operations with one name and Prefix share. They are cached,
// because building them takes longer than a hit in the local tier.
type labels struct {
	isLoad      bool
	spanName    string
	spanOptions []trace.SpanStartOption
	duration    []metric.RecordOption

	localHit, redisHit, stale, miss, bypassed, joined []metric.AddOption
	allowed, denied, allowedDegraded, deniedDegraded  []metric.AddOption
}

// prefixAttribute replaces invalid UTF-8, because an exporter rejects a whole batch if one string has any.
func prefixAttribute(prefix string) attribute.KeyValue {
	return prefixKey.String(strings.ToValidUTF8(prefix, "\uFFFD"))
}

func newLabels(op typedcache.Op) *labels {
	prefix := prefixAttribute(op.Prefix)
	isLoad := op.Name == events.LoadName
	kind := operationKey.String(op.Name)
	if isLoad {
		kind = backgroundKey.Bool(op.Background)
	}
	read := func(result, tier string) []metric.AddOption {
		return []metric.AddOption{metric.WithAttributes(prefix, resultKey.String(result), tierKey.String(tier))}
	}
	decision := func(result string, degraded bool) []metric.AddOption {
		return []metric.AddOption{metric.WithAttributes(prefix, resultKey.String(result), degradedKey.Bool(degraded))}
	}
	return &labels{
		isLoad:      isLoad,
		spanName:    "typedcache." + op.Name,
		spanOptions: []trace.SpanStartOption{trace.WithAttributes(prefix, kind)},
		duration:    []metric.RecordOption{metric.WithAttributes(prefix, kind)},
		localHit:    read("hit", "local"),
		redisHit:    read("hit", "redis"),
		stale:       read("stale", "redis"),
		miss:        read("miss", "redis"),
		bypassed:    read("bypassed", "redis"),
		joined:      []metric.AddOption{metric.WithAttributes(prefix)},

		allowed:         decision("allowed", false),
		denied:          decision("denied", false),
		allowedDegraded: decision("allowed", true),
		deniedDegraded:  decision("denied", true),
	}
}

// These constants bound the labelCache, since a program may open a cache for each tenant. Beyond
// them, labels are built for each call.
const (
	maxCachedLabels = 4096
	maxCachedPrefix = 1024
)

type labelCache struct {
	// byOp maps a typedcache.Op whose Keys is 0 to its *labels.
	byOp  sync.Map
	count atomic.Int64
}

func (c *labelCache) of(op typedcache.Op) *labels {
	op.Keys = 0
	if cached, ok := c.byOp.Load(op); ok {
		return cached.(*labels)
	}
	made := newLabels(op)
	if len(op.Prefix) <= maxCachedPrefix && c.count.Add(1) <= maxCachedLabels {
		c.byOp.Store(op, made)
	}
	return made
}

// errorTypes give errors their error.type attribute. The first match counts, because an error may
// match several: ErrUnavailable can wrap a deadline's error, and a lossy load is also corrupt.
var errorTypes = []struct {
	err  error
	name string
}{
	{typedcache.ErrUnavailable, "unavailable"},
	{typedcache.ErrOutOfMemory, "out_of_memory"},
	{typedcache.ErrLossy, "lossy"},
	{typedcache.ErrTooLarge, "too_large"},
	{typedcache.ErrCorrupt, "corrupt"},
	{typedcache.ErrInvalidTTL, "invalid_ttl"},
	{typedcache.ErrHeld, "held"},
	{typedcache.ErrClosed, "closed"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
	{events.ErrPanicked, "panic"},
}

// errorType returns the error.type attribute for err, which is one of a few fixed words. It returns
// "" for nil.
func errorType(err error) string {
	if err == nil {
		return ""
	}
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			return known.name
		}
	}
	if _, ok := errors.AsType[*typedcache.PanicError](err); ok {
		return "panic"
	}
	// This is OpenTelemetry's value for an error that has no type of its own.
	return "_OTHER"
}
