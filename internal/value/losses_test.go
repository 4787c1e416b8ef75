package value_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/codec/encrypt"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value"
)

var (
	jsonCodecs = []codec.Codec{
		codec.JSON{}, &codec.JSON{}, compress.S2(codec.JSON{}, 0), codec.Funcs(json.Marshal, json.Unmarshal),
		codec.JSONFuncs(json.Marshal, json.Unmarshal), codec.Wrap(codec.JSON{}, reversed, reversed), encrypt.XChaCha20(codec.JSON{}, make([]byte, 32)),
	}
	msgpackCodecs = []codec.Codec{codec.Msgpack{}, codec.Msgpack{ArrayStructs: true}}
	generalCodecs = []codec.Codec{codec.JSON{}, codec.Msgpack{}, codec.Msgpack{ArrayStructs: true}}
)

// assertLoses checks all four ways of meeting a loss: a write and a load, with and without Verify.
func assertLoses[T any](t *testing.T, c codec.Codec, given T, message string) {
	t.Helper()
	coder, reported := newCoder[T](t, c, false)
	for range 20 {
		loaded, err := coder.EncodeLoaded(t.Context(), given)
		require.NoError(t, err)
		require.Equal(t, value.Loaded[T]{Value: given, Lossy: true}, loaded, "%T", c)
	}
	_, refused := coder.EncodeWrite(given)
	require.Len(t, *reported, 1)

	verifier, verified := newCoder[T](t, c, true)
	_, refusedWrite := verifier.EncodeWrite(given)
	_, refusedLoad := verifier.EncodeLoaded(t.Context(), given)
	assert.Empty(t, *verified)

	for _, err := range []error{(*reported)[0], refused, refusedWrite, refusedLoad} {
		require.ErrorIs(t, err, errs.ErrLossy)
		assert.Equal(t, strings.Contains(message, "read back"), errors.Is(err, errs.ErrCorrupt))
		assert.ErrorContains(t, err, "value would not come back as it was given: "+message)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func assertKeeps[T any](t *testing.T, c codec.Codec, given T) {
	t.Helper()
	coder, reported := newCoder[T](t, c, false)
	_, err := coder.EncodeWrite(given)
	require.NoError(t, err, "%+v in %#v", given, c)
	loaded, err := coder.EncodeLoaded(t.Context(), given)
	require.NoError(t, err)
	assert.False(t, loaded.Lossy)
	assert.Empty(t, *reported)
}

type (
	Line  struct{ Note string }
	Order struct{ Lines []Line }

	Account struct {
		ID   int
		Name string
	}
	NullTime struct {
		time.Time
		Valid bool
	}
	Box[T any] struct{ Item T }

	// Word can be written, but not read.
	Word int
	// Negative is left out by omitzero, though it is not the zero value.
	Negative int
)

func (a Account) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]string{"Name": a.Name})
}

func (Word) MarshalText() ([]byte, error) { return []byte("word"), nil }
func (n Negative) IsZero() bool           { return n <= 0 }

var oddZone = time.FixedZone("LMT", -(4*3600 + 56*60 + 2))

func TestLossCheck_RefusesValueThatWouldChange(t *testing.T) {
	for _, c := range jsonCodecs {
		assertLoses(t, c, &Order{[]Line{{"fine"}, {"secret \xff"}}}, "Order.Lines[].Note changes")
		assertLoses(t, c, Account{7, "secret"}, "Account.ID changes")
		assertLoses(t, c, NullTime{time.Now(), true}, "NullTime.Valid changes")
		assertLoses(t, c, "café"[:4], "string changes")
		assertLoses(t, c, map[string]any{"secret": int64(1234567890123456789)}, "(map[string]interface {})[] changes")
	}
}

func TestLossCheck_ChecksTypesThatOnlyLookPlain(t *testing.T) {
	type Marker struct {
		N int `json:",omitempty"`
	}
	type embeds struct{ *Marker }
	type asks struct {
		N  Negative   `json:",omitzero"`
		At *time.Time `json:",omitzero"`
	}
	type quoted struct {
		Text *string `json:",string"`
	}
	for _, c := range jsonCodecs {
		assertLoses(t, c, Box[map[string]int]{map[string]int{"\xff": 1}}, "Box.Item changes")
		assertLoses(t, c, Box[[]*time.Time]{[]*time.Time{nil, new(time.Unix(0, 0).In(oddZone))}}, "Box.Item[] changes")
		assertLoses(t, c, Box[json.Number]{}, "Box.Item changes")
		assertLoses(t, c, Box[***int]{new(new((*int)(nil)))}, "Box.Item changes")
		assertLoses(t, c, embeds{&Marker{}}, "embeds.Marker changes")
		assertLoses(t, c, asks{N: -1}, "asks.N changes")
		assertLoses(t, c, asks{At: &time.Time{}}, "asks.At changes")
		assertLoses(t, c, quoted{new("\xff")}, "quoted.Text changes")
	}
}

func TestLossCheck_AcceptsPlainValues(t *testing.T) {
	type row struct {
		Text  string
		Zero  float64 `json:",omitempty"`
		Empty []int   `json:",omitempty"`
		At    time.Time
	}
	for _, c := range append(jsonCodecs, msgpackCodecs...) {
		assertKeeps(t, c, row{"\ufffd, and \\ufffd", math.Copysign(0, -1), []int{}, time.Now()})
	}
	for _, c := range msgpackCodecs {
		assertKeeps(t, c, row{Text: "\xff", At: time.Unix(0, 0).In(oddZone)})
	}
}

func TestEncodeWrite_DoesNotDecodePlainValue(t *testing.T) {
	order := Order{make([]Line, 100)}
	for i := range order.Lines {
		order.Lines[i].Note = "needs an allocation to be decoded"
	}
	for _, c := range append(generalCodecs, compress.S2(codec.JSON{}, 0)) {
		coder, err := value.New[Order](value.Config{Codec: c, MaxSize: 1 << 20})
		require.NoError(t, err)
		assert.Less(t, testing.AllocsPerRun(20, func() { _, _ = coder.EncodeWrite(order) }), 50.0, "%T", c)
	}
}

func TestAny_MayComeBackAsAnotherTypeWithTheSameContent(t *testing.T) {
	type row struct {
		Z, A int64
		At   time.Time
	}
	for _, c := range append(jsonCodecs, msgpackCodecs...) {
		for _, inner := range []any{
			row{1, 2, time.Now()}, &row{}, []string{"a"}, map[int]string{1: "a"}, Word(1), money{5}, sealedNull{}, []any{[]row{{}}},
		} {
			assertKeeps(t, c, Box[any]{inner})
		}
		assertKeeps(t, c, map[string]any{"at": time.Now(), "bytes": []byte("x"), "n": 7})

		verifier, _ := newCoder[Box[any]](t, c, true)
		_, err := verifier.EncodeWrite(Box[any]{row{}})
		assert.ErrorIs(t, err, errs.ErrLossy)
	}
}

type sealedNull struct{}

func (sealedNull) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

func TestAny_MustNotLoseContent(t *testing.T) {
	// JSON prints the nearest float64 with these very digits.
	const printsAlike = 1234567890123456800
	for _, c := range jsonCodecs {
		for _, inner := range []any{
			int64(printsAlike), []int64{printsAlike}, Box[int64]{1<<53 + 1}, []string{"\xff"}, Line{"\xff"}, time.Unix(0, 0).In(oddZone),
		} {
			assertLoses(t, c, Box[any]{inner}, "Box.Item changes")
		}
	}
	for _, c := range generalCodecs {
		for _, inner := range []any{errors.New("secret"), Box[opaque]{opaque{"secret"}}, money{1<<53 + 1}} {
			assertLoses(t, c, Box[any]{inner}, "Box.Item changes")
		}
	}
}

type codeError struct{ Code int }

func (codeError) Error() string { return "secret" }

func TestLossCheck_RefusesNonNilError(t *testing.T) {
	for _, c := range slices.Concat(generalCodecs, namedCodecs) {
		assertKeeps(t, c, Box[error]{})
		assertKeeps(t, c, Box[*codeError]{&codeError{1}})
		coder, _ := newCoder[Box[[]error]](t, c, false)
		for _, cause := range []error{io.EOF, fmt.Errorf("secret: %w", io.EOF), codeError{1}} {
			_, err := coder.EncodeWrite(Box[[]error]{[]error{nil, cause}})
			require.ErrorIs(t, err, errs.ErrLossy)
			assert.ErrorContains(t, err, "Box.Item[]")
			assertLoses(t, c, Box[any]{cause}, "Box.Item changes")
			assertLoses(t, c, Box[any]{Box[error]{cause}}, "Box.Item changes")
		}
	}
}

// Meeting says that its zone matters, which neither JSON nor Msgpack stores.
type Meeting struct{ At time.Time }

func (m Meeting) Equal(other Meeting) bool {
	return m.At.Equal(other.At) && m.At.Location().String() == other.At.Location().String()
}

func TestLossCheck_BelievesAnEqualThatSaysNo(t *testing.T) {
	for _, c := range slices.Concat(generalCodecs, namedCodecs) {
		assertKeeps(t, c, Box[Meeting]{Meeting{time.Unix(1, 0).UTC()}})
		assertLosesHidden(t, c, Box[Meeting]{Meeting{time.Unix(1, 0).In(time.FixedZone("Paris", 3660))}})
	}
}

// Transfer has a mutex, and an unmarshaler that does not always restore the order of what it reads.
type Transfer struct {
	mu       sync.Mutex
	accounts []int
	labels   map[int]bool
	reorder  byte
}

func (tr *Transfer) MarshalJSON() ([]byte, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return json.Marshal([][]int{tr.accounts, slices.Collect(maps.Keys(tr.labels)), {int(tr.reorder)}})
}

func (tr *Transfer) UnmarshalJSON(data []byte) error {
	var parts [3][]int
	err := json.Unmarshal(data, &parts)
	tr.accounts, tr.labels, tr.reorder = parts[0], map[int]bool{}, byte(parts[2][0])
	for _, label := range parts[1] {
		tr.labels[label] = true
	}
	switch tr.reorder {
	case 'r':
		slices.Reverse(tr.accounts)
	case 's':
		slices.Sort(tr.accounts)
	}
	return err
}

func TestLossCheck_RefusesAnagramUnlessAMapExplainsIt(t *testing.T) {
	set := map[int]bool{1: true, 2: true}
	for _, c := range generalCodecs {
		for range 50 {
			assertKeeps(t, c, &Transfer{accounts: []int{2, 1}, labels: set})
		}
		assertLoses(t, c, &Transfer{accounts: []int{2, 1}, reorder: 'r'}, "Transfer changes")
		assertLoses(t, c, &Transfer{accounts: []int{2, 1}, reorder: 's'}, "Transfer changes")
		assertLoses(t, c, &Transfer{accounts: []int{2, 1}, reorder: 'r', labels: set}, "Transfer changes")
	}
}

func TestWrap_WhoseDecodeDoesNotUndoEncodeIsRefused(t *testing.T) {
	upper := func(data []byte) ([]byte, error) { return bytes.ToUpper(data), nil }
	assertLoses(t, codec.Wrap(codec.JSON{}, upper, upper), Line{"secret"}, "Line.Note changes")
	assertLoses(t, codec.Wrap(codec.Raw{}, upper, upper), "secret", "string changes")
	assertLoses(t, codec.Wrap(codec.JSON{}, reversed, upper), Line{"secret"}, "Line cannot be read back")
}

// sparse is one byte in Msgpack, and 1 KiB in memory.
type sparse struct {
	ID int `json:",omitempty"`
	_  [1024 - unsafe.Sizeof(0)]byte
}

func TestEncodeWrite_RefusesValueThatIsTooLargeToDecode(t *testing.T) {
	// The limit is 128 MiB plus 4 bytes for each byte of the payload, which has a header of 5 bytes.
	const most = (128<<20 + 4*5) / int(1024+unsafe.Sizeof(&sparse{})-4)
	many := slices.Repeat([]*sparse{{}}, 300_000)
	for _, c := range []codec.Codec{codec.Msgpack{}, compress.S2(codec.Msgpack{}, 0)} {
		coder, err := value.New[[]*sparse](value.Config{Codec: c, MaxSize: 1 << 20})
		require.NoError(t, err)
		for _, count := range []int{most + 1, len(many)} {
			_, err = coder.EncodeWrite(many[:count])
			require.ErrorIs(t, err, errs.ErrTooLarge)
		}
		loaded, err := coder.EncodeLoaded(t.Context(), many)
		require.NoError(t, err)
		assert.True(t, loaded.Lossy, "a loader's result is returned, but not stored")
		assert.Len(t, loaded.Value, len(many))

		payload, err := coder.EncodeWrite(many[:most])
		require.NoError(t, err)
		got, err := coder.Decode(payload)
		require.NoError(t, err)
		assert.Len(t, got, most)
	}
}

// countingJSON counts its decodings.
func countingJSON(count *int) codec.Codec {
	return codec.Funcs(json.Marshal, func(data []byte, v any) error { *count++; return json.Unmarshal(data, v) })
}

func TestEncodeWrite_AlwaysChecksAnUnknownCodec(t *testing.T) {
	count := 0
	coder, _ := newCoder[int](t, countingJSON(&count), false)
	for range 100 {
		_, err := coder.EncodeWrite(1)
		require.NoError(t, err)
	}
	assert.Equal(t, 100, count)
}

func TestLossCheck_RefusesValueThatWouldNotDecode(t *testing.T) {
	for _, c := range generalCodecs {
		given := &Box[map[string][]fmt.Stringer]{map[string][]fmt.Stringer{"secret": {nil, time.Second}}}
		assertLoses(t, c, given, "Box cannot be read back, probably because of the interface Box.Item[][]:")
	}
	assertLoses(t, codec.JSON{}, Box[any]{json.Number("1e999")}, "Box cannot be read back")
	assertLoses(t, codec.JSON{}, Box[Word]{1}, "Box cannot be read back")
	assertLoses(t, codec.Msgpack{}, Box[any]{map[[1]int]int{{1}: 1}}, "Box cannot be read back")
	type base struct{ ID int }
	type Row struct{ *base }
	assertLoses(t, codec.JSON{}, Row{&base{1}}, "Row cannot be read back")
}

// Profile fills in a field lazily, under a lock.
type Profile struct {
	sync.Mutex
	Name     any // An any makes the cache decode and compare the value.
	greeting string
}

// Scores changes under the lock that its marshaler takes.
type Scores struct {
	mu     sync.Mutex
	Points map[int]int
}

func (s *Scores) MarshalJSON() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.Marshal(map[string]int{"Count": len(s.Points)})
}

// The race detector is what fails this test.
func TestLossCheck_ReadsNothingThatALockGuards(t *testing.T) {
	profile, scores := &Profile{Name: "Ann"}, &Scores{Points: map[int]int{}}
	var changing sync.WaitGroup
	defer changing.Wait()
	changing.Go(func() {
		for i := range 200 {
			profile.Lock()
			profile.greeting = fmt.Sprint("hello ", i)
			profile.Unlock()
			scores.mu.Lock()
			scores.Points[i] = i
			scores.mu.Unlock()
		}
	})
	for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}} {
		coder, err := newWith[*Profile](c, "Profile.greeting")
		require.NoError(t, err)
		_, err = coder.EncodeWrite(profile)
		require.NoError(t, err)
	}
	coder, err := value.New[*Scores](value.Config{Codec: codec.JSON{}, MaxSize: 100})
	require.NoError(t, err)
	_, err = coder.EncodeLoaded(t.Context(), scores)
	require.NoError(t, err)
}
