package value_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
)

var builtInCodecs = map[string]codec.Codec{"JSON": codec.JSON{}, "Msgpack": codec.Msgpack{}}

type basket struct {
	Owner  *string        `json:",omitempty"`
	Items  []string       `json:",omitempty"`
	Counts map[string]int `json:",omitempty"`
	Photo  []byte         `json:",omitempty"`
	Total  int            `json:",omitempty"`
}

func TestDecode_TakesNothingFromAnEarlierDecoding(t *testing.T) {
	first := basket{Owner: new("ann"), Items: []string{"tea"}, Counts: map[string]int{"tea": 1}, Photo: []byte{1}, Total: 1}
	second := basket{Owner: new("bob"), Items: []string{"jam"}, Counts: map[string]int{"jam": 2}, Photo: []byte{2}}
	for name, c := range builtInCodecs {
		t.Run(name, func(t *testing.T) {
			coder, _ := newCoder[basket](t, c, false)
			roundTrip := func(b basket) basket {
				payload, err := coder.EncodeWrite(b)
				require.NoError(t, err)
				decoded, err := coder.Decode(payload)
				require.NoError(t, err)
				return decoded
			}
			assert.Equal(t, []basket{first, second, {}}, []basket{roundTrip(first), roundTrip(second), roundTrip(basket{})})

			// This decoding fills Items before it fails at Total.
			wrong, err := c.Marshal(&struct{ Items, Total []string }{first.Items, first.Items})
			require.NoError(t, err)
			partial, err := coder.Decode(string(wrong))
			require.ErrorIs(t, err, errs.ErrCorrupt)
			assert.Zero(t, partial)
			assert.Zero(t, roundTrip(basket{}))
		})
	}
}

// erasingText and erasingJSON overwrite the bytes that they are given.
type (
	erasingText string
	erasingJSON string
)

func (e *erasingText) UnmarshalText(text []byte) error {
	*e = erasingText(text)
	clear(text)
	return nil
}

func (e *erasingJSON) UnmarshalJSON(data []byte) error {
	*e = erasingJSON(data)
	clear(data)
	return nil
}

func assertPayloadKept[T any](t *testing.T, c codec.Codec, text string) {
	t.Helper()
	coder, _ := newCoder[T](t, c, false)
	payload := strings.Clone(text) // A write to a constant would end the process.
	_, err := coder.Decode(payload)
	require.NoError(t, err)
	assert.Equal(t, text, payload)
}

func TestDecode_NeverLetsTheProgramChangeAPayload(t *testing.T) {
	assertPayloadKept[erasingText](t, codec.JSON{}, `"tea"`)
	assertPayloadKept[map[erasingText]int](t, codec.JSON{}, `{"tea":1}`)
	assertPayloadKept[struct{ Items []*erasingJSON }](t, codec.JSON{}, `{"Items":["tea"]}`)
	assertPayloadKept[basket](t, codec.JSONFuncs(json.Marshal, func(data []byte, v any) error {
		defer clear(data)
		return json.Unmarshal(data, v)
	}), `{"Total":1}`)
}

// selfPointing keeps a pointer to the value that was decoded into.
type selfPointing struct {
	Name  string
	Label *string
}

func (s *selfPointing) UnmarshalJSON(data []byte) error {
	s.Label = &s.Name
	return json.Unmarshal(data, &s.Name)
}

func TestDecode_KeepsWhatAnUnmarshalerPointsTo(t *testing.T) {
	coder, _ := newCoder[selfPointing](t, codec.JSON{}, false)
	decoded, err := coder.Decode(`"tea"`)
	require.NoError(t, err)
	assert.Equal(t, "tea", *decoded.Label)
}
