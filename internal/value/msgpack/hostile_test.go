package msgpack_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	vmsgpack "github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/internal/value/fields"
	"github.com/typedcache/typedcache/internal/value/msgpack"
)

// careless reads the start of a string, and leaves its text unread.
type careless struct{}

func (*careless) DecodeMsgpack(d *vmsgpack.Decoder) error {
	_, err := d.DecodeBytesLen()
	return err
}

func TestUnmarshal_RefusesDecoderThatStopsShort(t *testing.T) {
	var target struct {
		A careless
		B []int
	}
	// Read from the wrong place, the text of A is a key, and a length of four thousand million.
	assert.Error(t, msgpack.Unmarshal([]byte("\x82\xa1A\xa7\xa1B\xdd\xff\xff\xff\xff\xa1B\x90"), &target))
}

// delegating asks the msgpack package for a map.
type delegating struct{ entries map[string]any }

func (m *delegating) DecodeMsgpack(d *vmsgpack.Decoder) error { return d.Decode(&m.entries) }

func TestUnmarshal_DoesNotReadExtensionAsMap(t *testing.T) {
	const data = "\xd7\x01\xdf\xff\xff\xff\xff\x00\x00\x00"
	assert.Error(t, msgpack.Unmarshal([]byte(data), new(delegating)))
	assert.Error(t, msgpack.Unmarshal([]byte(data), new(map[string]int)))
}

func TestEndlessPointer_CanOnlyBeNil(t *testing.T) {
	type endless *endless
	assertKept(t, endless(nil))
	assert.ErrorIs(t, msgpack.Unmarshal([]byte{1}, new(endless)), msgpack.ErrTooDeep)
}

// Ring has a MarshalJSON that would overflow the stack on a cycle.
type Ring struct {
	Next *Ring
	note string
}

func (r *Ring) MarshalJSON() ([]byte, error) {
	if r == nil {
		return []byte("null"), nil
	}
	return r.Next.MarshalJSON()
}

func TestMarshal_RefusesCycleWithoutCallingMarshalJSON(t *testing.T) {
	ring := &Ring{note: "x"}
	ring.Next = ring
	_, err := msgpack.Marshal(ring, false)
	assert.ErrorIs(t, err, msgpack.ErrTooDeep)
}

func TestBudget_CountsClearingAHugeField(t *testing.T) {
	var target struct{ A [1 << 17]int64 }
	assert.ErrorContains(t, msgpack.Unmarshal([]byte("\xde\xff\xff"+strings.Repeat("\xa1A\xc0", 0xffff)), &target), "memory")
}

// The seed chooses the type, so that the bytes meet every part of a plan.
func FuzzUnmarshal(f *testing.F) {
	typeFor := func(seed uint8) (reflect.Type, *rand.Rand) {
		r := rand.New(rand.NewPCG(uint64(seed), 7))
		return randomStruct(r, 3), r
	}
	for seed := range uint8(200) {
		t, r := typeFor(seed)
		value := reflect.New(t)
		fill(r, value.Elem(), 0)
		if data, err := msgpack.Marshal(value.Interface(), seed%2 == 0); err == nil {
			f.Add(seed, data)
		}
	}
	f.Fuzz(func(t *testing.T, seed uint8, data []byte) {
		typ, _ := typeFor(seed)
		// A Link's UnmarshalBinary is promoted from a nil pointer, so that panic is not ours.
		everyField := func(reflect.StructField) bool { return true }
		mayPanic := fields.Reaches(typ, everyField, func(t reflect.Type) bool { return t == reflect.TypeFor[Link]() })
		for _, target := range []any{reflect.New(typ).Interface(), new(any)} {
			_ = msgpack.Unmarshal([]byte{0xc0}, target) // Making the plan is not counted.
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := msgpack.Unmarshal(data, target)
			runtime.ReadMemStats(&after)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4<<20+2000*len(data)))
			if err != nil && !mayPanic {
				require.NotContains(t, err.Error(), "panicked", "%v in a %v", errors.Unwrap(err), typ)
			}
		}
	})
}
