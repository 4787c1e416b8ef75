package value_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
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
	for _, c := range slices.Concat(generalCodecs, namedCodecs) {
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

func TestNew_GivesThePathToATypeWithNoStoredField(t *testing.T) {
	type Date time.Time
	type embeds struct {
		Date
		Price Price
	}
	type counts struct{ Hits atomic.Int64 }
	type advised struct{ time.Time }
	assertNeeds(t, Box[[]*Date]{[]*Date{new(Date(time.Now()))}}, "Date")
	assertNeeds(t, embeds{Date: Date(time.Now())}, "Date", "Price.cents", "Price.TenantID")
	hits := &counts{}
	hits.Hits.Add(1)
	assertNeeds(t, hits, "Int64")
	for _, c := range generalCodecs {
		assert.ErrorContains(t, errOfNew[Date](c), "nothing of a value_test.Date would be stored")
		assert.ErrorContains(t, errOfNew[Box[[]*Date]](c), "Box.Item[] (nothing of a value_test.Date would be stored). If the type value_test.Date is yours, add marshalers")
		assert.ErrorContains(t, errOfNew[embeds](c), "embeds.Date (nothing of a value_test.Date would be stored), embeds.Price.cents, embeds.Price.TenantID")
		assert.ErrorContains(t, errOfNew[embeds](c), "must not be written back")
		assertKeeps(t, c, Box[advised]{advised{time.Now()}})
	}
}

func TestNew_GivesOneLineForAURL(t *testing.T) {
	link := Box[*url.URL]{&url.URL{Host: "example.com", User: url.User("ann")}}
	_, err := newWith[Box[*url.URL]](codec.JSON{})
	assert.ErrorContains(t, err, "Box.Item.User")
	assert.NotContains(t, err.Error(), "marshalers", "nobody can add those to another package's type")
	coder, err := newWith[Box[*url.URL]](codec.JSON{}, pasted(t, err)...)
	require.NoError(t, err)
	_, err = coder.EncodeWrite(link)
	assert.NoError(t, err)
	assert.Equal(t, link, through(t, codec.Msgpack{}, true, link), "Msgpack uses its MarshalBinary")
}

// pasted returns the names in the line that err ends with.
func pasted(t *testing.T, err error) (names []string) {
	t.Helper()
	require.Error(t, err)
	_, line, found := strings.Cut(err.Error(), "\n\tUnstored: []string{")
	require.True(t, found, err)
	require.NoError(t, json.Unmarshal([]byte("["+strings.TrimSuffix(line, "},")+"]"), &names))
	return names
}

func TestNew_SuggestsAPackageInsteadOfManyNames(t *testing.T) {
	type many struct {
		Name                            string
		URL                             struct{ User *url.Userinfo }
		a, b, c, d, e, f, g, h, i, j, k int
	}
	assertNeeds(t, many{a: 1, b: 1, c: 1, d: 1, e: 1, f: 1, g: 1, h: 1, i: 1, j: 1, k: 1}, "value_test.*", "Userinfo")
	assert.ErrorContains(t, errOfNew[many](codec.JSON{}), "many.e and 7 more")
}

// ownCodec is JSON, but a cache cannot know that.
type ownCodec struct{ codec.JSON }

// assertLosesHidden checks that given is refused, and that the line in the error is enough for it and
// for the values in more.
func assertLosesHidden[T any](t *testing.T, c codec.Codec, given T, more ...T) {
	t.Helper()
	coder, _ := newCoder[T](t, c, false)
	loaded, err := coder.EncodeLoaded(t.Context(), given)
	require.NoError(t, err)
	assert.True(t, loaded.Lossy)
	_, err = coder.EncodeWrite(given)
	require.ErrorIs(t, err, errs.ErrLossy, "%T in %T", given, c)
	assert.NotContains(t, err.Error(), "secret")

	coder, err = value.New[T](value.Config{Codec: c, MaxSize: 1000, Unstored: pasted(t, err)})
	require.NoError(t, err)
	for _, v := range append(more, given) {
		_, err = coder.EncodeWrite(v)
		assert.NoError(t, err)
	}
}

// Cached has its own marshalers, which leave out a hidden field.
type Cached struct {
	Name  string
	token string
}

func (c Cached) MarshalJSON() ([]byte, error)     { return json.Marshal(c.Name) }
func (c *Cached) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &c.Name) }

func TestHiddenFields_ThatNewCannotSeeAreLosses(t *testing.T) {
	type state struct{ dirty bool }
	type date time.Time
	type embeds struct {
		state
		Name string
	}
	for _, c := range []codec.Codec{ownCodec{}, codec.Funcs(json.Marshal, json.Unmarshal), compress.S2(ownCodec{}, 0)} {
		assertKeeps(t, c, Price{Currency: "EUR"})
		assertLosesHidden(t, c, Price{cents: 1}, Price{TenantID: 1})
		assertLosesHidden(t, c, map[string][]*Price{"secret": {{TenantID: 1}}})
		assertLosesHidden(t, c, embeds{state: state{true}})
		assertLosesHidden(t, c, &Profile{greeting: "secret"})
		assertLosesHidden(t, c, Box[date]{date(time.Now())})
		hits := &Box[atomic.Int64]{}
		hits.Item.Add(1)
		assertLosesHidden(t, c, hits)
	}
	for _, c := range append(generalCodecs, ownCodec{}) {
		assertKeeps(t, c, Box[Cached]{Cached{Name: "Ann"}})
		assertLosesHidden(t, c, Box[Cached]{Cached{"Ann", "secret"}})
		assertKeeps(t, c, Box[any]{Price{Currency: "EUR"}})
		assertLosesHidden(t, c, Box[any]{[]Price{{cents: 1}, {TenantID: 1}}})
		assertLosesHidden(t, c, map[string]any{"secret": &embeds{state: state{true}}})
	}
}

// Locked has a mutex, and marshalers that leave out two fields.
type Locked struct {
	mu          sync.RWMutex
	Name, Email string
	token       string
}

func (l *Locked) MarshalJSON() ([]byte, error)    { return json.Marshal(l.Name) }
func (l *Locked) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &l.Name) }

func TestHiddenFields_BesideAMutexAreLossesOnlyIfTheyAreSet(t *testing.T) {
	for _, c := range append(generalCodecs, ownCodec{}) {
		assertKeeps(t, c, &Locked{Name: "Ann"})
		assertLosesHidden(t, c, &Locked{Name: "Ann", token: "secret"})
		assertLoses(t, c, &Locked{Name: "Ann", Email: "secret"}, "Locked.Email changes")

		taken := &Locked{Name: "Ann"}
		taken.mu.Lock()
		assertKeeps(t, c, taken) // The check must not wait for the caller's own lock.
	}
	assertKeeps(t, ownCodec{}, &Profile{Name: "Ann"})
}

func TestHiddenFields_AreKeptByACodecThatStoresThem(t *testing.T) {
	c := codec.For(
		func(p Price) ([]byte, error) { return fmt.Append(nil, p.cents), nil },
		func(data []byte) (p Price, err error) { _, err = fmt.Sscan(string(data), &p.cents); return p, err })
	assert.Equal(t, Price{cents: 5}, through(t, c, true, Price{cents: 5}))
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
