package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
	jsonv2 "github.com/go-json-experiment/json"
	goccy "github.com/goccy/go-json"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/codec/encrypt"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
	"github.com/typedcache/typedcache/internal/value/fields"
)

type namedCodec struct {
	name string
	codec.Codec
}

// formats are the codecs that differ in what they keep of a value.
var formats = []namedCodec{
	{"JSON", codec.JSON{}},
	{"goccy JSON", codec.JSONFuncs(goccy.Marshal, goccy.Unmarshal)},
	// JSONFuncs needs names to match in any case, which json/v2 does only on request.
	{"json/v2", codec.JSONFuncs(
		func(v any) ([]byte, error) { return jsonv2.Marshal(v) },
		func(data []byte, v any) error {
			return jsonv2.Unmarshal(data, v, jsonv2.MatchCaseInsensitiveNames(true))
		})},
	// By default CBOR cuts a time to whole seconds.
	{"CBOR", codec.Funcs(must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()).Marshal, cbor.Unmarshal)},
	{"Msgpack", codec.Msgpack{}},
	{"Msgpack arrays", codec.Msgpack{ArrayStructs: true}},
}

// The compressors have no minimum size here, to show what they do to small values.
var codecs = slices.Concat(formats, []namedCodec{
	{"Msgpack + S2", compress.S2(codec.Msgpack{}, 0)},
	{"Msgpack + Zstd", compress.Zstd(codec.Msgpack{}, 0)},
	{"JSON + S2", compress.S2(codec.JSON{}, 0)},
	{"JSON + Zstd", compress.Zstd(codec.JSON{}, 0)},
	{"Msgpack, encrypted", encrypt.XChaCha20(codec.Msgpack{}, make([]byte, 32))},
	{"JSON, encrypted", encrypt.XChaCha20(codec.JSON{}, make([]byte, 32))},
})

// checked names the codecs for which the check for losses is measured.
var checked = []string{"JSON", "Msgpack"}

// These are the steps for which each codec is measured.
const (
	encoding = "encode"
	decoding = "decode"
	setting  = "Set"
	getting  = "Get"

	// These are measured only for the checked codecs.
	loading       = "miss"
	checkingWrite = "check"           // This times encoding and checking.
	checkingLoad  = "check of a load" // This times encoding, decoding and checking.
)

// trial is the measurement of one codec on one value.
type trial struct {
	codec        string
	size, memory int  // These are the encoded size, and the answer of MEMORY USAGE.
	isPlain      bool // The value's type is plain, so a write need not decode it.
	header       int  // Redis stores this many bytes before the encoded value.
	steps        []contender
}

func step(codec, step string) string { return codec + " " + step }

// shape is one kind of value, with its type erased.
type shape struct {
	name      string
	trials    func(*lab) []trial
	overheads []experiment
}

func shapes() []shape {
	s := newSource()
	return []shape{
		shapeOf("login", s.login(), true), shapeOf("product", s.product(), true),
		shapeOf("list", s.list(), false), shapeOf("document", s.document(), false), shapeOf("event", s.event(), false),
		shapeOf("issue", s.issue(), false),
	}
}

// event has an any, so each write of it is decoded and compared.
type event struct {
	ID      int64
	Kind    string
	At      time.Time
	Details map[string]any
}

func (s *source) event() event {
	return event{s.Int64N(1e9), s.text(1), s.time(), map[string]any{
		"sku": s.sku(), "title": s.text(6), "quantity": 1 + s.IntN(9), "gift": true, "labels": []any{s.text(1), s.text(1)},
	}}
}

func shapeOf[T any](name string, value T, tuned bool) shape {
	s := shape{name: name, trials: func(l *lab) (trials []trial) {
		for i, c := range codecs {
			prefix := fmt.Sprint("codec", i, ":")
			cache := newCache[T](l, l.addr, typedcache.Options{Prefix: prefix, Codec: c.Codec})
			check(cache.Set(ctx, name, value))
			client, key := l.client(l.addr), l.prefix+prefix+name
			stored := must(client.Get(ctx, key).Result())
			t := trial{
				codec:   c.name,
				isPlain: fields.JSON.IsPlain(reflect.TypeFor[T]()),
				size:    len(must(c.Marshal(&value))),
				memory:  int(must(client.MemoryUsage(ctx, key).Result())),
				header:  len(stored) - len(entry.Parse(stored).Payload),
				steps: append(coding(c, value),
					contender{name: step(c.name, setting), op: func(int) error { return cache.Set(ctx, name, value) }},
					contender{name: step(c.name, getting), op: func(int) error { return errOf(cache.Get(ctx, name)) }}),
			}
			if slices.Contains(checked, c.name) {
				t.steps = append(t.steps, checksOf(c, cache, value)...)
			}
			trials = append(trials, t)
		}
		return trials
	}}
	versus := func(own, bare namedCodec, encodes, decodes float64) experiment {
		return experiment{
			name:       fmt.Sprintf("%s of a %s", own.name, name),
			goroutines: 1,
			setUp:      func(*lab) []contender { return append(coding(own, value), coding(bare, value)...) },
			targets:    []target{faster(step(own.name, encoding), step(bare.name, encoding), encodes), faster(step(own.name, decoding), step(bare.name, decoding), decodes)},
		}
	}
	if tuned {
		s.overheads = []experiment{
			versus(namedCodec{"codec.Msgpack", codec.Msgpack{}}, namedCodec{"msgpack", codec.Funcs(msgpack.Marshal, msgpack.Unmarshal)}, 1, 1.3),
			versus(namedCodec{"codec.JSON", codec.JSON{}}, namedCodec{"encoding/json", codec.Funcs(json.Marshal, json.Unmarshal)}, 0.95, 0.95),
		}
	}
	return s
}

func checksOf[T any](c namedCodec, cache *typedcache.Typed[T], v T) []contender {
	coder := must(value.New[T](value.Config{Codec: c.Codec, MaxSize: math.MaxInt}))
	next, load := newKeys(), func(context.Context) (T, error) { return v, nil }
	return []contender{
		{name: step(c.name, loading), verify: throughRedis(cache.Stats), op: func(int) error { return errOf(cache.GetOrLoad(ctx, next(), load)) }},
		{name: step(c.name, checkingWrite), op: func(int) error { return errOf(coder.EncodeWrite(v)) }},
		{name: step(c.name, checkingLoad), op: func(int) error { return errOf(coder.EncodeLoaded(ctx, v)) }},
	}
}

func coding[T any](c namedCodec, value T) []contender {
	data := must(c.Marshal(&value))
	return []contender{
		{name: step(c.name, encoding), op: func(int) error { return errOf(c.Marshal(&value)) }},
		{name: step(c.name, decoding), op: func(int) error { return c.Unmarshal(data, new(T)) }},
	}
}
