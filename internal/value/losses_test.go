package value_test

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value"
)

// assertLoses checks all four ways of meeting a loss: a write and a load, with and without Verify.
func assertLoses[T any](t *testing.T, value T, path string) {
	t.Helper()
	writer, written := newCoder[T](t, codec.JSON{}, false)
	loader, loaded := newCoder[T](t, codec.JSON{}, false)
	for range 3 {
		stored, err := writer.EncodeWrite(t.Context(), value)
		require.NoError(t, err)
		assert.NotEmpty(t, stored)
		_, _, err = loader.EncodeLoaded(t.Context(), value)
		require.NoError(t, err)
	}
	require.Len(t, *written, 1)
	require.Len(t, *loaded, 1)

	verifier, verified := newCoder[T](t, codec.JSON{}, true)
	_, refusedWrite := verifier.EncodeWrite(t.Context(), value)
	_, _, refusedLoad := verifier.EncodeLoaded(t.Context(), value)
	assert.Empty(t, *verified)

	for _, err := range []error{(*written)[0], (*loaded)[0], refusedWrite, refusedLoad} {
		require.ErrorIs(t, err, errs.ErrLossy)
		require.NotErrorIs(t, err, errs.ErrCorrupt)
		assert.EqualError(t, err, "value would not come back as it was given: "+path+" changes")
	}
}

type (
	Line  struct{ Price opaque }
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
)

func (a Account) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]string{"Name": a.Name})
}

func TestLossesAreReportedOnceOrRefused(t *testing.T) {
	assertLoses(t, &Order{[]Line{{opaque{"secret"}}, {opaque{"more"}}}}, "Order.Lines[].Price")
	assertLoses(t, Account{7, "Ann"}, "Account.ID")
	assertLoses(t, NullTime{time.Now(), true}, "NullTime.Valid")
	assertLoses(t, "caf\xe9", "string")
	assertLoses(t, map[string]any{"secret": 1<<53 + 1}, "(map[string]interface {})[]")
	assertLoses(t, Box[any]{Account{}}, "Box.Item")
}

func TestEachPathIsReported(t *testing.T) {
	coder, told := newCoder[struct{ A, B, C string }](t, codec.JSON{}, false)
	for _, value := range []struct{ A, B, C string }{{A: "\xff", B: "\xff"}, {B: "\xff", C: "\xff"}} {
		_, err := coder.EncodeWrite(t.Context(), value)
		require.NoError(t, err)
	}
	require.Len(t, *told, 3)
	assert.ErrorContains(t, (*told)[2], "struct.C")
}

func TestReportedPathsAreBounded(t *testing.T) {
	type node struct {
		Text        string
		Left, Right *node
	}
	coder, told := newCoder[*node](t, codec.JSON{}, false)
	// The sampler's first 16 checks can find 64 paths each.
	for batch := range 16 {
		var full func(depth int) *node
		full = func(depth int) *node {
			if depth == 0 {
				return &node{Text: "\xff"}
			}
			return &node{Left: full(depth - 1), Right: full(depth - 1)}
		}
		tree := full(6)
		for range batch {
			tree = &node{Left: tree}
		}
		_, _, err := coder.EncodeLoaded(t.Context(), tree)
		require.NoError(t, err)
	}
	assert.Len(t, *told, 1000)
}

// countingJSON counts its decodings.
func countingJSON(count *int) codec.Codec {
	return codec.Funcs(json.Marshal, func(data []byte, v any) error { *count++; return json.Unmarshal(data, v) })
}

func decodingsOf[T any](t *testing.T, value T, writes int, verify bool) (count int) {
	t.Helper()
	coder, _ := newCoder[T](t, countingJSON(&count), verify)
	for range writes {
		_, err := coder.EncodeWrite(t.Context(), value)
		require.NoError(t, err)
	}
	return count
}

func TestTheFirstWritesAreCheckedAndThenOneInAThousand(t *testing.T) {
	assert.Equal(t, 16, decodingsOf(t, 1, 16, false))
	assert.Equal(t, 16, decodingsOf(t, 1, 900, false))
	assert.Equal(t, 16+3, decodingsOf(t, 1, 3000, false))
	assert.Equal(t, 100, decodingsOf(t, 1, 100, true))
	assert.Equal(t, 16, decodingsOf(t, Box[any]{map[string]any{"k": []any{1, "x"}}}, 100, false), "plain values in an any always decode")
}

func TestALoadIsDecodedOnce(t *testing.T) {
	count := 0
	coder, _ := newCoder[[]int](t, countingJSON(&count), true)
	value := []int{1}
	stored, decoded, err := coder.EncodeLoaded(t.Context(), value)
	require.NoError(t, err)
	value[0] = 2
	assert.Equal(t, "[1]", stored)
	assert.Equal(t, []int{1}, decoded)
	assert.Equal(t, 1, count)
}

func assertUnreadable[T any](t *testing.T, c codec.Codec, value T, path string) {
	t.Helper()
	coder, told := newCoder[T](t, c, false)
	for range 20 { // past those that are always checked
		_, err := coder.EncodeWrite(t.Context(), *new(T))
		require.NoError(t, err)
	}
	for range 2 {
		stored, err := coder.EncodeWrite(t.Context(), value)
		require.NoError(t, err)
		assert.NotEmpty(t, stored, "a program may write for others to read")
	}
	require.Len(t, *told, 1)

	stored, _, refusedLoad := coder.EncodeLoaded(t.Context(), value)
	assert.Empty(t, stored)
	verifier, _ := newCoder[T](t, c, true)
	_, refusedWrite := verifier.EncodeWrite(t.Context(), value)
	for _, err := range []error{(*told)[0], refusedLoad, refusedWrite} {
		require.ErrorIs(t, err, errs.ErrLossy)
		require.ErrorIs(t, err, errs.ErrCorrupt)
		assert.ErrorContains(t, err, "because of "+path+":")
	}
}

func TestAValueThatWouldNotDecodeIsFoundAtOnce(t *testing.T) {
	for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}} {
		assertUnreadable(t, c, &Box[map[string][]fmt.Stringer]{map[string][]fmt.Stringer{"secret": {nil, time.Second}}}, "Box.Item[][]")
	}
	assertUnreadable(t, codec.JSON{}, Box[any]{json.Number("1e999")}, "Box.Item")
	assertUnreadable(t, codec.Msgpack{}, Box[any]{map[[1]int]int{{1}: 1}}, "Box.Item")
	type base struct{ ID int }
	type Row struct{ *base }
	assertUnreadable(t, codec.JSON{}, Row{&base{1}}, "Row.base")
}

// Profile fills in a field lazily, under a lock.
type Profile struct {
	sync.Mutex
	Name     string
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
func TestTheCheckReadsNothingThatALockGuards(t *testing.T) {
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
		coder, _ := newCoder[*Profile](t, c, true)
		_, err := coder.EncodeWrite(t.Context(), profile)
		require.NoError(t, err)
	}
	coder, err := value.New[*Scores](value.Config{Codec: codec.JSON{}, MaxSize: 100})
	require.NoError(t, err)
	_, err = coder.EncodeWrite(t.Context(), scores)
	require.NoError(t, err)
}
