package compare_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/internal/value/compare"
)

func losses[T any](want, got T) []string {
	return compare.Rules{}.Compare(reflect.ValueOf(&want).Elem(), reflect.ValueOf(&got).Elem()).Paths
}

type opaque struct{ n int }

type Base struct{ dirty bool }

// caseless has its own idea of equality.
type caseless struct{ Text string }

func (c caseless) Equal(other caseless) bool { return strings.EqualFold(c.Text, other.Text) }

// fragile has an Equal that panics on the zero value.
type fragile struct{ N *int }

func (f *fragile) Equal(other *fragile) bool { return *f.N == *other.N }

// lazy remembers its text once it has been asked for it.
type lazy struct {
	at   time.Time
	once sync.Once
	text string
}

func (l *lazy) MarshalJSON() ([]byte, error) {
	l.once.Do(func() { l.text = l.at.Format(time.RFC3339) })
	return json.Marshal(l.text)
}

type counter struct {
	mu sync.Mutex //nolint:unused // Its presence is the point.
	n  int
}

func atomicOf(n int64) *atomic.Int64 {
	var a atomic.Int64
	a.Store(n)
	return &a
}

func TestLosses_IgnoresHarmlessDifferences(t *testing.T) {
	type date time.Time
	now := time.Now()
	elsewhere := now.Round(0).In(time.FixedZone("", 3600))
	for name, found := range map[string][]string{
		"empty slice":      losses([]int{}, nil),
		"empty map":        losses(nil, map[int]int{}),
		"nil in any":       losses[any]([]string(nil), nil),
		"zone":             losses(now, elsewhere),
		"defined time":     losses(date(now), date(elsewhere)),
		"zone of a key":    losses(map[time.Time]int{now: 1}, map[time.Time]int{elsewhere: 1}),
		"pointer keys":     losses(map[*int]int{new(1): 1, new(1): 2}, map[*int]int{new(1): 2, new(1): 1}),
		"numbers":          losses([]any{7, uint64(1 << 63), float32(0.1), json.Number("0.10"), time.Second}, []any{int8(7), 0x1p63, 0.1, 0.1, 1e9}),
		"NaN":              losses(math.NaN(), math.NaN()),
		"raw JSON":         losses(json.RawMessage(`{"b": "<", "a": 1}`), json.RawMessage(`{"a":1,"b":"\u003c"}`)),
		"nil raw JSON":     losses(nil, json.RawMessage(`null`)),
		"Equal":            losses(caseless{"a"}, caseless{"A"}),
		"Equal that fails": losses(fragile{}, fragile{}),
		"Cmp":              losses(big.NewFloat(1).SetPrec(200), big.NewFloat(1)),
		"opaque":           losses(netip.MustParseAddr("fe80::1%eth0"), netip.MustParseAddr("fe80::1%eth0")),
		"error":            losses(io.EOF, io.EOF),
		"lazily filled":    losses(&lazy{at: now}, &lazy{at: elsewhere}),
		"atomic":           losses(atomicOf(1), atomicOf(1)),
	} {
		assert.Empty(t, found, name)
	}
}

func TestLosses_FindsRealDifferences(t *testing.T) {
	for name, found := range map[string][]string{
		"length":           losses([]int{1}, nil),
		"bytes":            losses([2]byte{1}, [2]byte{}),
		"pointer to zero":  losses(new(0), nil),
		"pointer from nil": losses(nil, new(0)),
		"key":              losses(map[string]int{"\xff": 1}, map[string]int{"\ufffd": 1}),
		"rounded integer":  losses[any](1<<53+1, 0x1p53),
		"printed integer":  losses[any](uint64(9223372036854776000), 0x1p63),
		"rounded decimal":  losses[any](json.Number("0.10000000000000000001"), 0.1),
		"vanished decimal": losses[any](json.Number("1e-999999999"), 0.0),
		"type in any":      losses[any]([]string{"a"}, []any{"a"}),
		"instant":          losses(time.Unix(1, 5), time.Unix(1, 0)),
		"raw JSON":         losses(json.RawMessage(`9007199254740993`), json.RawMessage(`9007199254740992`)),
		"Cmp":              losses(big.NewInt(1), big.NewInt(2)),
		"opaque":           losses(opaque{1}, opaque{}),
		"lazily filled":    losses(&lazy{at: time.Now()}, &lazy{}),
		"guarded":          losses(&counter{n: 1}, &counter{}),
		"atomic":           losses(atomicOf(1), atomicOf(0)),
		"error":            losses(errors.New("a"), errors.New("a")),
		"function":         losses(func() {}, nil),
	} {
		assert.Equal(t, []string{""}, found, name)
	}
}

func TestCompare_SkipsOnlyTheHiddenFieldsThatAreNamed(t *testing.T) {
	type row struct {
		opaque
		Base
		Name   string
		JSON   int `json:"-"`
		Packed int `msgpack:"-"`
		cached int
	}
	want, got := reflect.ValueOf(row{opaque{1}, Base{true}, "a", 1, 1, 1}), reflect.ValueOf(row{Name: "a"})
	found := compare.Rules{}.Compare(want, got)
	assert.Equal(t, []string{".opaque", ".Base", ".JSON", ".Packed", ".cached"}, found.Paths)
	assert.Equal(t, "[opaque.n Base.dirty row.JSON row.Packed row.cached]", fmt.Sprint(found.Hidden))
	assert.Equal(t, []string{".Base", ".JSON"}, compare.Rules{Unstored: []string{"opaque", "row.Packed", "row.cached"}}.Compare(want, got).Paths)
	assert.Empty(t, compare.Rules{Unstored: []string{"compare_test.*"}}.Compare(want, got))
}

func TestLosses_PathsNameOnlyFields(t *testing.T) {
	type row struct {
		Tags map[string][]caseless
		Dash int `json:"-,"` //nolint:staticcheck // A field named "-", as users may write it.
	}
	want := row{map[string][]caseless{"secret": {{"a"}, {"b"}}}, 1}
	got := row{map[string][]caseless{"secret": {{"x"}, {"y"}}}, 0}
	assert.Equal(t, []string{".Tags[][].Text", ".Dash"}, losses(want, got))
}

type node struct {
	Next *node
	Any  any
	N    int
}

func chain(length, last int) *node {
	n := &node{N: last}
	for range length - 1 {
		n = &node{Next: n}
	}
	return n
}

func TestLosses_EndsOnCyclicAndDeepValues(t *testing.T) {
	ring := func(n int) *node {
		r := &node{N: n}
		r.Next, r.Any = r, []any{r, r}
		return r
	}
	assert.Equal(t, []string{".N"}, losses(ring(1), ring(2)))
	assert.True(t, compare.IsEndless(reflect.ValueOf(ring(1))))

	assert.Equal(t, []string{strings.Repeat(".Next", 32) + "..."}, losses(chain(20_000, 1), chain(20_000, 2)))
	assert.Empty(t, losses(chain(20_001, 1), chain(20_001, 2)), "this is deeper than is followed")
}
