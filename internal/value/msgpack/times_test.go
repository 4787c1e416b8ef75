package msgpack_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/value/msgpack"
)

// No machine that runs these tests has either offset as its own.
var (
	west = time.Unix(1, 0).In(time.FixedZone("", -(5*3600 + 60)))
	east = time.Unix(1, 0).In(time.FixedZone("", 9*3600+60))
	utc  = time.Unix(1, 0).UTC()
)

type event struct {
	At    time.Time
	Until *time.Time
	List  []time.Time
	ByKey map[time.Time]time.Time
	Any   any
	Next  *event
	Total Money // It is stored as JSON.
}

func fullEvent() event {
	return event{
		At: west, Until: &east, List: []time.Time{utc, east, west}, ByKey: map[time.Time]time.Time{utc: east},
		Any: []any{west}, Next: &event{At: east}, Total: Money{5, "EUR"},
	}
}

func TestTime_KeepsItsOffset(t *testing.T) {
	assertKept(t, utc)
	assertKept(t, west)
	assertKept(t, map[string][]time.Time{"a": {west, utc}})
	assertKept(t, fullEvent())
	assertKept(t, []event{fullEvent(), {At: utc}, fullEvent()})
	assertKept(t, event{At: time.Unix(1, 0).In(time.FixedZone("", 1))})
}

func TestTime_KeepsTheLocalOffset(t *testing.T) {
	now := time.Now()
	got, err := readAs[event](t, event{At: now})
	require.NoError(t, err)
	assert.Equal(t, now.Format(time.RFC3339Nano), got.At.Format(time.RFC3339Nano))
}

func TestTime_WithOddOffsetOutsideStructComesBackInUTC(t *testing.T) {
	assertReadsAs(t, utc, utc.In(time.FixedZone("", 1)))
}

func TestOffsets_SurviveSkippedFields(t *testing.T) {
	type later struct{ Next struct{ At time.Time } }
	assertReadsAs(t, later{struct{ At time.Time }{east}}, fullEvent())
}

func TestOffsets_FitMapOfAnySize(t *testing.T) {
	for _, count := range []int{15, 16} {
		var all []reflect.StructField
		for i := range count {
			all = append(all, reflect.StructField{Name: strings.Repeat("A", i+1), Type: reflect.TypeFor[time.Time]()})
		}
		given, got := reflect.New(reflect.StructOf(all)), reflect.New(reflect.StructOf(all))
		given.Elem().Field(count - 1).Set(reflect.ValueOf(east))
		data, err := msgpack.Marshal(given.Interface(), false)
		require.NoError(t, err)
		require.NoError(t, msgpack.Unmarshal(data, got.Interface()))
		assert.Equal(t, given.Interface(), got.Interface())
	}
}

func TestOffsets_MalformedAreRefusedOrIgnored(t *testing.T) {
	withOffsets := func(list string) []byte { return []byte("\x82\xa8,offsets" + list + "\xa2At\xd6\xff\x00\x00\x00\x01") }
	for _, list := range []string{"\xc0", "\x01", "\x91\x03", "\x92\x03\xa1x"} {
		assert.Error(t, msgpack.Unmarshal(withOffsets(list), new(event)), "%q", list)
	}
	var got event
	require.NoError(t, msgpack.Unmarshal(withOffsets("\x94\xff\x3c\x7f\x3c"), &got))
	assert.Equal(t, utc, got.At)
}
