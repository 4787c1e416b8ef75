package fields_test

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/internal/value/fields"
)

func of[T any]() string { return fields.Schema(reflect.TypeFor[T]()) }

type (
	Row     struct{ ID int }
	Renamed struct{ ID int }
	Changed struct{ Key int }

	Box[T any]      struct{ Item T }
	Optional[T any] struct{ value *T }

	Cents int64
	Euros int64

	Node struct{ Next *Node }
	Ping struct{ Next *Pong }
	Pong struct{ Next *Ping }
)

func (o Optional[T]) MarshalJSON() ([]byte, error) { return json.Marshal(o.value) }
func (Cents) MarshalText() ([]byte, error)         { return nil, nil }
func (*Euros) MarshalText() ([]byte, error)        { return nil, nil }

// Entries contain these, so no release may change them.
func TestSchema_GoldenValues(t *testing.T) {
	type everything struct {
		*Row
		Name   string `json:"name,omitempty"`
		Blob   [4]byte
		Lists  map[int64][]float32
		Any    any
		At     time.Time
		Raw    json.RawMessage
		Addr   netip.Addr
		Big    *big.Int
		Maybe  Optional[Row]
		Linked Node
	}
	assert.Equal(t, []string{"0c68feae3aa59d3d", "c1087498f0a26bf6", "2da76174342579d9"}, []string{of[string](), of[Row](), of[everything]()})
}

func TestSchema_IgnoresWhatIsNotStored(t *testing.T) {
	type cached struct {
		sync.Mutex
		ID      int
		Skipped string `json:"-"`
		hidden  bool   //nolint:unused // It is there to be ignored.
	}
	type seconds int64
	for i, pair := range [][2]string{
		{of[Row](), of[Renamed]()},
		{of[Row](), of[cached]()},
		{of[int64](), of[seconds]()},
		{of[struct{ Row }](), of[struct{ Renamed }]()},
		{of[struct{ A, B Row }](), of[struct {
			A Row
			B Renamed
		}]()},
		{of[Box[Row]](), of[struct{ Item Renamed }]()},
		{of[Optional[Row]](), of[Optional[Renamed]]()},
		{of[Node](), of[Ping]()},
	} {
		assert.Equal(t, pair[0], pair[1], i)
	}
}

func TestSchema_DiffersForEveryStoredShape(t *testing.T) {
	seen := map[string]int{}
	for i, s := range []string{
		of[int](), of[int64](), of[uint](), of[string](), of[any](), of[Cents](), of[Euros](), of[time.Time](), of[netip.Addr](),
		of[[]byte](), of[json.RawMessage](), of[[1]byte](), of[[2]byte](), of[map[int]string](), of[map[string]int](),
		of[Row](), of[*Row](), of[Changed](), of[struct{ ID string }](), of[struct{ Row }](), of[struct{ Row Row }](),
		of[struct{ A, B int }](), of[struct{ B, A int }](), of[Node](), of[struct{ Next *Row }](),
		of[[]map[string]*Row](), of[[]map[string]*Changed](), of[Optional[Row]](), of[Optional[Changed]](),
		of[struct {
			ID int `json:"id"`
		}](),
		of[struct {
			ID int `json:"-" msgpack:"id"`
		}](),
		of[struct {
			_msgpack struct{} `msgpack:",as_array"`
			ID       int
		}](),
		// Msgpack stores these embedded structs under their names, as their fields clash.
		of[struct {
			ID string
			Row
		}](),
		of[struct {
			ID string
			Renamed
		}](),
	} {
		assert.NotContains(t, seen, s, i)
		seen[s] = i
	}
}
