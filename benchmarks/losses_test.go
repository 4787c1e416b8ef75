package main

// These tests are in this module so that the library's own does not depend on the
// packages that they use.

import (
	"database/sql"
	"encoding/json"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value"
)

// DeletedAt and Model have the shape of gorm's.
type DeletedAt sql.NullTime

func (d DeletedAt) MarshalJSON() ([]byte, error) {
	if !d.Valid {
		return []byte("null"), nil
	}
	return json.Marshal(d.Time)
}

func (d *DeletedAt) UnmarshalJSON(data []byte) error {
	d.Valid = string(data) != "null"
	return json.Unmarshal(data, &d.Time)
}

type Model struct {
	ID                   uint `gorm:"primarykey"`
	CreatedAt, UpdatedAt time.Time
	DeletedAt            DeletedAt `gorm:"index"`
}

type page[T any] struct {
	Items []T
	Next  *string `json:"next,omitempty"`
}

type customer struct {
	Model
	sync.RWMutex
	Key      uuid.UUID
	Referrer uuid.NullUUID
	Balance  decimal.Decimal
	Discount *decimal.Decimal `json:",omitempty"`
	Limit    decimal.NullDecimal
	Nickname sql.NullString
	Age      sql.NullInt64
	Seen     sql.NullTime
	Score    sql.Null[float64]
	Shares   map[uuid.UUID]decimal.Decimal
	Settings json.RawMessage
	Extra    map[string]any
	Password string `json:"-"`
	visits   int
}

func fullCustomer() *customer {
	now := time.Now()
	return &customer{
		Model: Model{7, now, now.UTC(), DeletedAt{now, true}},
		Key:   uuid.New(), Referrer: uuid.NullUUID{UUID: uuid.New(), Valid: true},
		Balance: decimal.RequireFromString("12.50"), Discount: new(decimal.NewFromInt(0)), Limit: decimal.NewNullDecimal(decimal.New(5, 3)),
		Nickname: sql.NullString{Valid: true}, Age: sql.NullInt64{Int64: 40, Valid: true},
		Seen: sql.NullTime{Time: now, Valid: true}, Score: sql.Null[float64]{V: 0.1, Valid: true},
		Shares:   map[uuid.UUID]decimal.Decimal{uuid.New(): decimal.New(1, -2)},
		Settings: json.RawMessage(`{ "theme": "<dark>" }`), Extra: map[string]any{"n": 1, "list": []any{"a"}},
		Password: "secret", visits: 3,
	}
}

func verifier[T any](t *testing.T, c codec.Codec) *value.Coder[T] {
	t.Helper()
	coder, err := value.New[T](value.Config{Codec: c, MaxSize: 1 << 20, Verify: true, Unstored: []string{"customer"}})
	require.NoError(t, err)
	return coder
}

// assertNoAlarm writes one value from several goroutines, for the race detector.
func assertNoAlarm[T any](t *testing.T, c codec.Codec, value T, meanwhile func()) {
	t.Helper()
	coder := verifier[T](t, c)
	var writers sync.WaitGroup
	writers.Go(meanwhile)
	for range 3 {
		writers.Go(func() { assert.NoError(t, errOf(coder.EncodeWrite(value))) })
	}
	writers.Wait()
}

func TestLossCheck_AcceptsOrdinaryRows(t *testing.T) {
	for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}, codec.Msgpack{ArrayStructs: true}} {
		busy := fullCustomer()
		assertNoAlarm(t, c, page[*customer]{Items: []*customer{busy, {}, nil}}, func() {
			busy.Lock()
			defer busy.Unlock()
			busy.visits++
		})
	}
}

func TestMsgpack_DoesNotStoreOrdinaryRowsAsJSON(t *testing.T) {
	data, err := codec.Msgpack{}.Marshal(&[]*customer{fullCustomer(), {}})
	require.NoError(t, err)
	assert.NotContains(t, string(data), "JSON")
}

// protoCodec is the recipe in docs/codecs.md.
func protoCodec[M proto.Message]() codec.Codec {
	return codec.For(
		func(m M) ([]byte, error) { return proto.Marshal(m) },
		func(data []byte) (M, error) {
			var none M
			m := none.ProtoReflect().New().Interface().(M)
			return m, proto.Unmarshal(data, m)
		})
}

func message(t *testing.T) *structpb.Struct {
	t.Helper()
	m, err := structpb.NewStruct(map[string]any{"name": "Ann", "tags": []any{1, true, nil}})
	require.NoError(t, err)
	return m
}

func TestLossCheck_AcceptsProtobufMessages(t *testing.T) {
	shared := message(t)
	assertNoAlarm(t, protoCodec[*structpb.Struct](), shared, func() { proto.Size(shared) })
	assertNoAlarm(t, protoCodec[*emptypb.Empty](), &emptypb.Empty{}, func() {})
}

func TestIssue_IsAbout15KB(t *testing.T) {
	data, err := codec.JSON{}.Marshal(new(newSource().issue()))
	require.NoError(t, err)
	assert.InDelta(t, 15_000, len(data), 1000)
}

// BenchmarkLossCheck is for profiles of the check on a value that has its own marshalers.
func BenchmarkLossCheck(b *testing.B) {
	v := newSource().issue()
	for _, c := range []namedCodec{{"JSON", codec.JSON{}}, {"Msgpack", codec.Msgpack{}}} {
		coder := must(value.New[issue](value.Config{Codec: c.Codec, MaxSize: 1 << 20}))
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(coder.EncodeWrite(v))
			}
		})
	}
}

func TestAwkwardValues_TableIsCurrent(t *testing.T) {
	page, err := os.ReadFile("../docs/benchmarks.md")
	require.NoError(t, err)
	assert.Contains(t, string(page), awkwardTable())
}
