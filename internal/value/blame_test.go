package value_test

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
)

// Color is an enum with one member, which is not its zero.
type Color int

func (c Color) MarshalText() ([]byte, error) {
	if c != 1 {
		return nil, errors.New("secret")
	}
	return []byte("red"), nil
}

func (c *Color) UnmarshalText([]byte) error {
	*c = 1
	return nil
}

func assertBlames[T any](t *testing.T, c codec.Codec, given T, part string) {
	t.Helper()
	coder, _ := newCoder[T](t, c, false)
	_, err := coder.EncodeWrite(given)
	require.ErrorContains(t, err, ", probably because of the "+part+": ")
	assert.NotContains(t, err.Error(), "secret")
}

type base struct{ Tint Color }

func TestEncodeWrite_EncodingErrorNamesThePart(t *testing.T) {
	type car struct {
		Roof  Color `json:",omitzero"`
		Trim  Color `json:",omitempty"`
		Doors map[string]*Color
		Body  Color
	}
	type embeds struct{ *base }
	for _, c := range append(generalCodecs, compress.S2(codec.JSON{}, 0)) {
		assertBlames(t, c, car{}, "value_test.Color car.Body")
		assertBlames(t, c, &car{Body: 1, Doors: map[string]*Color{"secret": new(Color(2))}}, "value_test.Color car.Doors[]")
		assertBlames(t, c, Box[any]{[]any{1, Color(2)}}, "value_test.Color Box.Item[]")
		assertBlames(t, c, Box[func()]{func() {}}, "func() Box.Item")
		assertBlames(t, c, embeds{&base{}}, "value_test.Color embeds.Tint")
	}
	assertBlames(t, codec.JSON{}, Box[[]float64]{[]float64{1, math.NaN()}}, "float64 Box.Item[]")
}

func TestEncodeWrite_DecodingErrorNamesThePart(t *testing.T) {
	type Row struct{ *base }
	type outer struct{ Row }
	assertBlames(t, codec.JSON{}, Row{&base{1}}, "unexported embedded pointer Row.base")
	assertBlames(t, codec.JSON{}, Box[[]outer]{[]outer{{}, {Row{&base{1}}}}}, "unexported embedded pointer Box.Item[].base")
	for _, c := range generalCodecs {
		assertBlames(t, c, Box[Word]{1}, "value_test.Word Box.Item")
	}
}

func TestEncodeWrite_RefusesCyclicValue(t *testing.T) {
	cyclic := &Tree{}
	cyclic.Children = []*Tree{cyclic, cyclic}
	inner := &Box[any]{}
	inner.Item = []any{inner, inner}
	for _, c := range generalCodecs {
		coder, _ := newCoder[any](t, c, false)
		for _, given := range []any{cyclic, inner} {
			_, err := coder.EncodeWrite(given)
			assert.ErrorContains(t, err, "cyclic")
		}
	}
}

func TestLossCheck_NamesTheCause(t *testing.T) {
	const because = " changes, because it contains "
	assertLoses(t, codec.JSON{}, &Order{[]Line{{"secret \xff"}}}, "Order.Lines[].Note"+because+"a string that is not valid UTF-8")
	assertLoses(t, codec.JSON{}, Box[map[string]int]{map[string]int{"\xff": 1}}, "Box.Item"+because+"a string that is not valid UTF-8")
	assertLoses(t, codec.JSON{}, time.Unix(0, 0).In(time.FixedZone("", 61)), "Time"+because+"a time whose offset is not in whole minutes")
	assertLoses(t, codec.JSON{}, Box[error]{io.EOF}, "Box cannot be read back, probably because of the non-nil error Box.Item (store a code")
	assertLoses(t, codec.JSON{}, Box[any]{int64(1<<60 + 1)}, "Box.Item"+because+"a large integer in an any")
	assertLoses(t, codec.JSON{}, Box[any]{uint64(math.MaxUint64)}, "Box.Item"+because+"a large integer in an any")
	assertLoses(t, codec.Msgpack{}, Box[error]{io.EOF}, "Box.Item"+because+"an error")

	type two struct {
		Item  json.Number
		Items string
	}
	coder, _ := newCoder[two](t, codec.JSON{}, false)
	_, err := coder.EncodeWrite(two{Items: "\xff"})
	require.ErrorContains(t, err, "two.Item changes")
	assert.NotContains(t, err.Error(), "two.Item"+because, "the cause belongs to another field")
}
