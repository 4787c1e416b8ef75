package value_test

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value"
)

func newWith[T any](c codec.Codec, unstored ...string) (*value.Coder[T], error) {
	return value.New[T](value.Config{Codec: c, MaxSize: 1000, Verify: true, Unstored: unstored})
}

// assertNeeds checks that New asks for exactly these names, and that they are enough.
func assertNeeds[T any](t *testing.T, given T, names ...string) {
	t.Helper()
	for _, c := range append(generalCodecs, compress.S2(codec.Fallback(codec.JSON{}), 0)) {
		_, err := newWith[T](c)
		require.ErrorContains(t, err, fmt.Sprintf("\n\tUnstored: %#v,", names))
		coder, err := newWith[T](c, names...)
		require.NoError(t, err)
		_, err = coder.EncodeWrite(given)
		require.NoError(t, err)
	}
}

type Price struct {
	Currency string
	cents    int64
	TenantID int `json:"-"`
}

func TestNew_NamesEachHiddenField(t *testing.T) {
	type shadows struct {
		Item
		ID string
	}
	type skips struct {
		Item   `json:"-"`
		Loader func() `json:"-"`
		N      int
	}

	assertNeeds(t, Price{"EUR", 1, 2}, "Price.cents", "Price.TenantID")
	assertNeeds(t, map[string][]*Box[Price]{"k": {{Price{cents: 1}}}}, "Price.cents", "Price.TenantID")
	assertNeeds(t, struct{ *Price }{&Price{cents: 1}}, "Price.cents", "Price.TenantID")
	assertNeeds(t, struct{ A, b int }{1, 2}, "struct.b")
	assertNeeds(t, shadows{Item{1, 2}, "a"}, "Item.ID")
	assertNeeds(t, skips{Item: Item{1, 2}}, "skips.Item", "skips.Loader")
}

func TestATypeWithNoStoredFieldIsNotOfferedUnstored(t *testing.T) {
	type Date time.Time
	type embeds struct {
		Date
		Price Price
	}
	type counts struct{ Hits atomic.Int64 }
	type advised struct{ time.Time }
	for _, c := range generalCodecs {
		for _, err := range []error{errOfNew[Date](c), errOfNew[Box[[]*Date]](c), errOfNew[embeds](c)} {
			require.ErrorContains(t, err, "nothing of a value_test.Date would be stored")
			assert.ErrorContains(t, err, "Give it marshalers, or embed")
			assert.NotContains(t, err.Error(), "Unstored")
		}
		assertKeeps(t, c, Box[advised]{advised{time.Now()}})

		coder, err := newWith[*counts](c, "Int64")
		require.NoError(t, err, "whoever names the type all the same may lose it")
		hits := &counts{}
		hits.Hits.Add(1)
		_, err = coder.EncodeWrite(hits)
		assert.NoError(t, err)
	}
}

func TestHiddenFields_DependOnTheCodec(t *testing.T) {
	type row struct {
		N      int
		Packed int `json:"-" msgpack:"p"`
		Text   int `msgpack:"-"`
	}
	_, err := newWith[row](codec.JSON{})
	assert.ErrorContains(t, err, `[]string{"row.Packed"}`)
	_, err = newWith[row](codec.Msgpack{})
	assert.ErrorContains(t, err, `[]string{"row.Text"}`)
	_, err = newWith[row](codec.Funcs(json.Marshal, json.Unmarshal))
	assert.NoError(t, err)
}

func TestUnstored_AcceptsTypesAndPackages(t *testing.T) {
	for _, name := range []string{"Price", "value_test.*"} {
		_, err := newWith[Box[Price]](codec.JSON{}, "Gone.field", name)
		assert.NoError(t, err)
	}
	_, err := newWith[Box[Price]](codec.JSON{}, "Box", "value.*", "Price.cents")
	assert.ErrorContains(t, err, `Unstored: []string{"Box", "value.*", "Price.cents", "Price.TenantID"},`, "the line keeps the names that were given")
}

func TestUnstored_IsNotNeededForLocksAndEmptyFields(t *testing.T) {
	//nolint:unused // They are there to be passed over.
	type row struct {
		sync.RWMutex
		once   *sync.Once
		shards [4]sync.Mutex
		_      int
		marker struct{}
		Total  money
		At     time.Time
	}
	for _, c := range generalCodecs {
		assert.NoError(t, errOfNew[*row](c))
	}
}

func TestUnstored_StillComparesStoredFields(t *testing.T) {
	type row struct {
		*Price
		Any any
	}
	coder, err := newWith[row](codec.JSON{}, "Price")
	require.NoError(t, err)
	_, err = coder.EncodeWrite(row{Price: &Price{Currency: "\xff"}})
	require.ErrorIs(t, err, errs.ErrLossy)
	assert.ErrorContains(t, err, "row.Currency changes")
}

func TestDeferHiddenCheck_StillAllowsReads(t *testing.T) {
	coder, err := value.New[Price](value.Config{Codec: codec.JSON{}, MaxSize: 100, DeferHiddenCheck: true})
	require.NoError(t, err)
	got, err := coder.DecodeStored(`{"Currency":"EUR"}`)
	require.NoError(t, err)
	_, err = coder.EncodeWrite(got)
	assert.ErrorContains(t, err, "Unstored")
}
