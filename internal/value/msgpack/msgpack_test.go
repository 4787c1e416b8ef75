package msgpack_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	vmsgpack "github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/internal/value/fields"
	"github.com/typedcache/typedcache/internal/value/msgpack"
)

// readAs writes value, and reads the bytes as a T.
func readAs[T, V any](t *testing.T, value V) (got T, err error) {
	t.Helper()
	data, err := msgpack.Marshal(&value, false)
	require.NoError(t, err)
	err = msgpack.Unmarshal(data, &got)
	return got, err
}

func assertReadsAs[T, V any](t *testing.T, want T, value V) {
	t.Helper()
	got, err := readAs[T](t, value)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func assertRefusedAs[T, V any](t *testing.T, value V) {
	t.Helper()
	_, err := readAs[T](t, value)
	assert.Error(t, err, "%v as a %T", value, *new(T))
}

func assertKept[T any](t *testing.T, value T) {
	t.Helper()
	for _, arrays := range []bool{false, true} {
		data, err := msgpack.Marshal(&value, arrays)
		require.NoError(t, err)
		var got T
		require.NoError(t, msgpack.Unmarshal(data, &got))
		assert.Equal(t, value, got)
	}
}

func TestOmitEmpty_LeavesOutOnlyWhatIsEmpty(t *testing.T) {
	type row struct {
		Addr  netip.Addr `json:",omitempty"`
		Big   big.Int    `json:",omitempty"`
		Since *time.Time `json:",omitempty"`
		Until time.Time  `json:",omitempty"`
		Any   any        `json:",omitempty"`
	}
	assertKept(t, row{Addr: netip.MustParseAddr("192.0.2.1"), Big: *big.NewInt(5000), Since: &time.Time{}, Any: false})
	assertReadsAs(t, map[string]any{}, row{})
}

func TestJSONForm_KeepsWhatFieldsCannot(t *testing.T) {
	assertKept(t, struct{ Total Money }{Money{5, "EUR"}})
	assertKept(t, map[string][]*Ticket{"a": {{"1A", "Ann"}, nil}})
	assertKept(t, Drawing{Circle{2}})
	assertReadsAs[any](t, "5 EUR", Money{5, "EUR"})
}

func TestForm_DependsOnTheTypeAlone(t *testing.T) {
	type wrapped struct{ time.Time }
	type date struct{ wrapped }
	for form, values := range map[fields.Form][]any{
		fields.ByKind:    {Public{}, Level(0), NullText{}, Tree{}, json.RawMessage{}, sql.NullTime{}},
		fields.ByMethods: {time.Time{}, date{}, big.Int{}, netip.Addr{}, url.URL{}, Point{}, Pair{}, Negated(0)},
		fields.AsJSON:    {Money{}, Ticket{}, Rule{}, Drawing{}, NullTime{}, Link{}, ForRedis{}, struct{ NullText }{}},
	} {
		for _, v := range values {
			assert.Equal(t, form, fields.FormOf(reflect.TypeOf(v)), "%T", v)
		}
	}
}

func TestTextAndJSONMarshalers_AreReadInEveryForm(t *testing.T) {
	assertKept(t, []*NullText{{"", true}, {"left over", false}, {}, nil})
	assertReadsAs[any](t, []any{"a"}, []any{NullText{"a", true}})
	for _, released := range []string{"\xc4\x01a", "\xa1a", "\xc7\x0eJJSON[\"a\",true]"} {
		var got NullText
		require.NoError(t, msgpack.Unmarshal([]byte(released), &got))
		assert.Equal(t, NullText{"a", true}, got)
	}
}

// secretive would be stored as JSON, but that would include Secret.
type secretive struct {
	Secret string `msgpack:"-"`
	Shape  any
}

func (*secretive) UnmarshalJSON([]byte) error { return nil }

func TestJSONForm_IsNotUsedWhereItWouldLoseOrShowMore(t *testing.T) {
	assertKept(t, Public{7, "Ann"})
	data, err := msgpack.Marshal(&secretive{"secret", 1}, false)
	require.NoError(t, err)
	assert.NotContains(t, string(data), "secret")
}

// Thread is recursive, and is stored as JSON.
type Thread struct {
	Reply    *Thread
	marshals *int
}

func (t *Thread) MarshalJSON() ([]byte, error) {
	*t.marshals++
	return []byte("{}"), nil
}

func (*Thread) UnmarshalJSON([]byte) error { return errRefused }

func TestMarshal_CallsMarshalJSONOnceAndDecodesNothing(t *testing.T) {
	marshals := 0
	_, err := msgpack.Marshal(&Thread{Reply: &Thread{marshals: &marshals}, marshals: &marshals}, false)
	require.NoError(t, err)
	assert.Equal(t, 1, marshals)
}

func TestOmitZero_AllowsNilFunc(t *testing.T) {
	assertKept(t, struct {
		Name   string
		OnDone func() `json:",omitzero"`
	}{Name: "a"})
}

func TestEmbeddedStruct_LosesNameToOuterField(t *testing.T) {
	type Row struct{ ID, Age int }
	type user struct {
		Row
		ID string
	}
	assertReadsAs(t, user{Row{0, 40}, "u7"}, user{Row{7, 40}, "u7"})
}

func TestAny_MapKeysBecomeText(t *testing.T) {
	assertReadsAs[any](t, map[string]any{"-1": "a", "300": "b"}, map[int]string{-1: "a", 300: "b"})
	assertReadsAs[any](t, []any{map[string]any{"true": nil}}, []any{map[bool]*int{true: nil}})
	assertRefusedAs[any](t, map[Circle]int{{1}: 1})
}

func TestUnmarshal_RefusesNumbersOutOfRange(t *testing.T) {
	assertRefusedAs[int32](t, 3_000_000_000)
	assertRefusedAs[struct{ N int8 }](t, map[string]int{"N": 128})
	assertRefusedAs[map[uint8]bool](t, map[int]bool{256: true})
	assertRefusedAs[uint64](t, -1)
	assertRefusedAs[uint64](t, int64(math.MinInt64))
	assertRefusedAs[time.Duration](t, uint64(1<<63))
	assertReadsAs(t, int8(-128), -128)
	assertReadsAs(t, uint8(255), int64(255))
	assertReadsAs(t, int64(math.MaxInt64), uint64(math.MaxInt64))
	assertReadsAs(t, float64(1<<63), uint64(1<<63))
	assertReadsAs(t, float32(1<<63), uint64(1<<63))
	assertReadsAs(t, float32(0.1), 0.1)
	assertReadsAs(t, float32(math.Inf(-1)), math.Inf(-1))
	assertRefusedAs[float32](t, 1e39)
}

func TestUnmarshal_MatchesKeysAsJSONDoes(t *testing.T) {
	type Row struct{ ID, Age int }
	type user struct {
		UserID, Kelvin int
		Name, NAME     string
		Time           int `json:"at:utc"`
		ID             int
		Row
	}
	foreign := map[string]any{"userId": 1, "\u212aelvin": 2, "name": "a", "NAME": "b", "at:utc": 3, "id": 4, "age": 5, "user_id": 6}
	text, err := json.Marshal(foreign)
	require.NoError(t, err)
	var want user
	require.NoError(t, json.Unmarshal(text, &want))
	require.Equal(t, user{1, 2, "a", "b", 3, 4, Row{0, 5}}, want)
	assertReadsAs(t, want, foreign)
}

func TestUnmarshal_ParsesStringsWithUnmarshalText(t *testing.T) {
	const address = "2001:db8:10:20::7"
	assertReadsAs(t, netip.MustParseAddr(address), address)
	assertRefusedAs[netip.Addr](t, "four")
	assertReadsAs(t, []time.Time{time.Unix(5, 0).UTC(), {}}, []any{"1970-01-01T00:00:05Z", nil})
}

type (
	registeredStruct  struct{ n int }
	registeredNumber  int
	registeredPointer struct{ n int }
	extendedStruct    struct{ n int }
)

func TestRegisteredTypes_KeepTheirFormat(t *testing.T) {
	register := func(zero any, get func(reflect.Value) int, make func(int) any) {
		vmsgpack.Register(zero,
			func(e *vmsgpack.Encoder, v reflect.Value) error { return e.EncodeInt(int64(100 * get(v))) },
			func(d *vmsgpack.Decoder, v reflect.Value) error {
				n, err := d.DecodeInt()
				v.Set(reflect.ValueOf(make(n / 100)))
				return err
			})
	}
	register(registeredStruct{}, func(v reflect.Value) int { return int(v.Field(0).Int()) }, func(n int) any { return registeredStruct{n} })
	register(registeredNumber(0), func(v reflect.Value) int { return int(v.Int()) }, func(n int) any { return registeredNumber(n) })
	register(&registeredPointer{}, func(v reflect.Value) int { return int(v.Elem().Field(0).Int()) }, func(n int) any { return &registeredPointer{n} })
	vmsgpack.RegisterExtEncoder(9, extendedStruct{}, func(_ *vmsgpack.Encoder, v reflect.Value) ([]byte, error) {
		return []byte{byte(v.Field(0).Int())}, nil
	})
	vmsgpack.RegisterExtDecoder(9, extendedStruct{}, func(d *vmsgpack.Decoder, v reflect.Value, _ int) error {
		n, err := d.DecodeInt()
		v.Set(reflect.ValueOf(extendedStruct{n}))
		return err
	})
	value := struct {
		Struct   registeredStruct
		Number   registeredNumber
		Pointer  *registeredPointer
		Extended extendedStruct
		Any      []any
	}{registeredStruct{1}, 2, &registeredPointer{3}, extendedStruct{4}, []any{extendedStruct{5}, &Extension{"y"}}}
	assertKept(t, value)
	const want = "\x85\xa6Struct\x64\xa6Number\xcc\xc8\xa7Pointer\xcd\x01\x2c\xa8Extended\xd4\x09\x04\xa3Any\x92\xd4\x09\x05\xd5Jxy"
	got, err := msgpack.Marshal(&value, false)
	require.NoError(t, err)
	assert.Equal(t, want, string(got))
}

func TestRegisteredTypes_ExcludeThoseTheMsgpackPackageFailedOn(t *testing.T) {
	type handle uintptr
	func() {
		defer func() { _ = recover() }()
		_, _ = vmsgpack.Marshal(handle(1))
	}()
	assertKept(t, handle(1))
}

func TestIntern_StoresStringOnce(t *testing.T) {
	type row struct {
		Tag   string `msgpack:",intern"`
		Total Money
		Any   any `msgpack:",intern"`
		Plain string
	}
	rows := []row{{"shared", Money{1, ""}, "shared", "shared"}, {Tag: "shared", Any: true}}
	assertKept(t, rows)
	data, err := msgpack.Marshal(&rows, false)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(data), "shared"))
}

func TestAny_ReadsWhatReleasesStored(t *testing.T) {
	var got []any
	require.NoError(t, msgpack.Unmarshal([]byte("\x92\xc4\x04\x01\x02\x03\x04\xd6\xff\x00\x00\x00\x01"), &got))
	assert.Equal(t, []any{[]byte{1, 2, 3, 4}, utc}, got)
}

type refusing struct{}

var errRefused = errors.New("refused")

func (refusing) MarshalBinary() ([]byte, error) { return nil, errRefused }
func (*refusing) UnmarshalBinary([]byte) error  { return nil }

func TestMarshal_ReturnsMarshalersError(t *testing.T) {
	_, err := msgpack.Marshal(&[]refusing{{}}, false)
	assert.ErrorIs(t, err, errRefused)
}

func TestUnmarshal_DecodesIntoPointerInInterface(t *testing.T) {
	var circle Circle
	var target any = &circle
	require.NoError(t, msgpack.Unmarshal([]byte("\x81\xa6Radius\x02"), &target))
	assert.Equal(t, Circle{2}, circle)
}

func TestMarshal_GoldenBytes(t *testing.T) {
	type Row struct{ ID int }
	type nested struct {
		ID string
		Row
	}
	type optional struct {
		*Row
		N int
	}
	for _, golden := range []struct {
		value  any
		arrays bool
		bytes  string
	}{
		{&Money{}, false, "\x80"},
		{&Money{5, "EUR"}, false, "\xc7\x0bJJSON\"5 EUR\""},
		{&nested{"a", Row{1}}, false, "\x82\xa2ID\xa1a\xa3Row\x81\xa2ID\x01"},
		{&optional{&Row{1}, 2}, true, "\x92\x01\x02"},
		{&optional{nil, 2}, true, "\x81\xa1N\x02"},
		{new(netip.MustParseAddr("1.2.3.4")), false, "\xc4\x04\x01\x02\x03\x04"},
		{&struct{ At time.Time }{utc}, false, "\x81\xa2At\xd6\xff\x00\x00\x00\x01"},
		{&struct{ At time.Time }{east}, true, "\x82\xa8,offsets\x92\x03\xcd\x7e\xcc\xa2At\xd6\xff\x00\x00\x00\x01"},
		{&east, false, "\xb91970-01-01T09:01:01+09:01"},
		{&[]any{east}, false, "\x91\xdb\x00\x00\x00\x191970-01-01T09:01:01+09:01"},
		{new(int64(1)), false, "\xd3\x00\x00\x00\x00\x00\x00\x00\x01"},
	} {
		data, err := msgpack.Marshal(golden.value, golden.arrays)
		require.NoError(t, err)
		assert.Equal(t, golden.bytes, string(data))
		got := reflect.New(reflect.TypeOf(golden.value).Elem()).Interface()
		require.NoError(t, msgpack.Unmarshal([]byte(golden.bytes), got))
		assert.Equal(t, golden.value, got)
	}
}
