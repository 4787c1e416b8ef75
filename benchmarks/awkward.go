package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/compare"
)

// money has only unexported fields, and JSON marshalers.
type money struct{ cents int64 }

func (m money) MarshalJSON() ([]byte, error)     { return json.Marshal(m.cents) }
func (m *money) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &m.cents) }

// public has a MarshalJSON that leaves out its ID.
type public struct {
	ID   int
	Name string
}

func (p public) MarshalJSON() ([]byte, error) { return json.Marshal(struct{ Name string }{p.Name}) }

// Row is for embedding.
type Row struct{ ID, Age int }

type (
	sealed   struct{ n int }
	nullTime struct {
		time.Time
		Valid bool
	}
	shadowing struct {
		Row
		ID string
	}
	optional[T any] struct {
		Value T `json:",omitempty"`
	}
	holder[T any] struct{ Value T }
)

// awkward is a value that some codec has trouble with.
type awkward struct {
	name    string
	outcome func(codec.Codec) string
}

func awkwardValues() []awkward {
	moment := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	return []awkward{
		try("a `netip.Addr`, `omitempty`", optional[netip.Addr]{netip.MustParseAddr("192.0.2.1")}),
		try("a `big.Int` of 5000, `omitempty`", optional[big.Int]{*big.NewInt(5000)}),
		try("a pointer to decimal 0, `omitempty`", optional[*decimal.Decimal]{new(decimal.NewFromInt(0))}),
		try("a UUID as a map key", map[uuid.UUID]int{{1}: 1}),
		try("a `time.Duration`", holder[time.Duration]{time.Second}),
		try("unexported fields, with JSON marshalers", holder[money]{money{5}}),
		try("unexported fields, without marshalers", holder[sealed]{sealed{5}}),
		try("a `MarshalJSON` that leaves out the ID", public{7, "Ann"}),
		try("`struct{ time.Time; Valid bool }`", nullTime{moment, true}),
		try("`struct{ Row; ID string }`, `Row.ID` zero", shadowing{Row{0, 40}, "u7"}),
		try("`struct{ Row; ID string }`, `Row.ID` set", shadowing{Row{7, 40}, "u7"}),
		try("invalid UTF-8", "caf\xe9"),
		try("NaN", math.NaN()),
		try("a struct as a map key", map[Row]int{{1, 2}: 3}),
		try("2^53+1 in an `any`", holder[any]{int64(1<<53 + 1)}),
		try("a time in an `any`", holder[any]{moment}),
		try("a struct in an `any`", holder[any]{Row{1, 2}}),
		try("a `map[int]string` in an `any`", holder[any]{map[int]string{1: "a"}}),
		try("a non-nil `fmt.Stringer`", holder[fmt.Stringer]{time.March}),
	}
}

func try[T any](name string, value T) awkward {
	return awkward{name, func(c codec.Codec) string {
		data, err := c.Marshal(&value)
		if err != nil {
			return "refuses"
		}
		var got T
		if c.Unmarshal(data, &got) != nil {
			return "**unreadable**"
		}
		if len(compare.Rules{}.Compare(reflect.ValueOf(&value), reflect.ValueOf(&got)).Paths) > 0 {
			return "**loses**"
		}
		return "keeps"
	}}
}

func awkwardTable() string {
	heads := []string{"Value"}
	for _, c := range formats {
		heads = append(heads, c.name)
	}
	t := newTable(len(heads), heads...)
	for _, value := range awkwardValues() {
		cells := []string{value.name}
		for _, c := range formats {
			cells = append(cells, value.outcome(c.Codec))
		}
		t.row(cells...)
	}
	return t.String()
}
