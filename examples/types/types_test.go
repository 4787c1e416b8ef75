package types_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"gorm.io/gorm"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/examples/types/ent"
)

var (
	codecs   = map[string]codec.Codec{"JSON": codec.JSON{}, "Msgpack": codec.Msgpack{}}
	midnight = time.Date(2026, 3, 1, 0, 0, 0, 0, time.FixedZone("New York", -5*3600))
)

func newCache[T any](t *testing.T, opts typedcache.Options) (*typedcache.Typed[T], error) {
	opts.TTL = time.Hour
	cache, err := typedcache.New[T](cachetest.New(t).Client(), opts)
	if err == nil {
		t.Cleanup(func() { _ = cache.Close() })
	}
	return cache, err
}

func returning[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

// assertCached checks that value is stored by a Set and by a load, with each codec. If
// unstored is given, New must first ask for exactly that.
func assertCached[T any](t *testing.T, value T, unstored ...string) {
	for name, c := range codecs {
		t.Run(name, func(t *testing.T) {
			opts := typedcache.Options{Codec: c, OnError: func(_ context.Context, err error) { t.Error(err) }}
			if len(unstored) > 0 {
				_, err := newCache[T](t, opts)
				require.ErrorContains(t, err, fmt.Sprintf("Unstored: %#v,", unstored))
				opts.Unstored = unstored
			}
			cache, err := newCache[T](t, opts)
			require.NoError(t, err)

			require.NoError(t, cache.Set(t.Context(), "set", value))
			_, err = cache.GetOrLoad(t.Context(), "loaded", returning(value))
			require.NoError(t, err)
			for _, key := range []string{"set", "loaded"} {
				got, err := cache.Get(t.Context(), key)
				require.NoError(t, err)
				assertSame(t, value, got)
			}
		})
	}
}

// assertSame compares the two values as a response would show them, including the offsets of times.
func assertSame[T any](t *testing.T, want, got T) {
	if message, ok := any(want).(proto.Message); ok {
		assert.True(t, proto.Equal(message, any(got).(proto.Message)))
		return
	}
	wantText, err := json.Marshal(want)
	require.NoError(t, err)
	gotText, err := json.Marshal(got)
	require.NoError(t, err)
	assert.JSONEq(t, string(wantText), string(gotText))
}

func TestUUIDAndDecimal(t *testing.T) {
	type invoice struct {
		ID       uuid.UUID
		Parent   uuid.NullUUID
		Total    decimal.Decimal
		Discount *decimal.Decimal `json:",omitempty"`
		Limit    decimal.NullDecimal
		Shares   map[uuid.UUID]decimal.Decimal
	}
	id, total := uuid.MustParse("6ba7b810-9dad-11d1-80b4-00c04fd430c8"), decimal.RequireFromString("1234567890123456789.50")
	assertCached(t, id)
	assertCached(t, total)
	assertCached(t, []invoice{{}, {
		ID: id, Parent: uuid.NullUUID{UUID: id, Valid: true}, Total: total, Discount: new(decimal.Zero),
		Limit: decimal.NewNullDecimal(decimal.New(5, 3)), Shares: map[uuid.UUID]decimal.Decimal{id: total},
	}})
}

func TestUUIDAndDecimal_ComeBackFromAnyAsText(t *testing.T) {
	id := uuid.MustParse("6ba7b810-9dad-11d1-80b4-00c04fd430c8")
	assertCached(t, map[string]any{"id": id, "ids": []uuid.UUID{id}, "total": decimal.New(1250, -2), "at": midnight})
}

type Customer struct {
	gorm.Model
	Nickname sql.NullString
	Orders   []Order
}

type Order struct {
	gorm.Model
	CustomerID uint
	Customer   *Customer
}

func TestGorm(t *testing.T) {
	deleted := gorm.Model{ID: 2, CreatedAt: midnight, DeletedAt: gorm.DeletedAt{Time: midnight, Valid: true}}
	assertCached(t, Customer{
		Model:    gorm.Model{ID: 7, CreatedAt: midnight, UpdatedAt: time.Now()},
		Nickname: sql.NullString{String: "Ann", Valid: true},
		Orders:   []Order{{Model: deleted, CustomerID: 7}},
	})
}

// scanned returns what pgx makes of a column with that text, when it comes in binary.
func scanned[T any](t *testing.T, oid uint32, text string) (value T) {
	types := pgtype.NewMap()
	var parsed T
	require.NoError(t, types.Scan(oid, pgtype.TextFormatCode, []byte(text), &parsed))
	wire, err := types.Encode(oid, pgtype.BinaryFormatCode, parsed, nil)
	require.NoError(t, err)
	require.NoError(t, types.Scan(oid, pgtype.BinaryFormatCode, wire, &value))
	return value
}

func TestPgtype(t *testing.T) {
	type row struct {
		ID      pgtype.UUID
		Name    pgtype.Text
		Count   pgtype.Int8
		Active  pgtype.Bool
		Score   pgtype.Float8
		Born    pgtype.Date
		Seen    pgtype.Timestamp
		Created pgtype.Timestamptz
		Every   pgtype.Interval
		Span    pgtype.Range[pgtype.Int4]
		Prices  []pgtype.Numeric
	}
	full := row{
		ID:      scanned[pgtype.UUID](t, pgtype.UUIDOID, "6ba7b810-9dad-11d1-80b4-00c04fd430c8"),
		Name:    scanned[pgtype.Text](t, pgtype.TextOID, "Ann"),
		Count:   scanned[pgtype.Int8](t, pgtype.Int8OID, "1234567890123456789"),
		Active:  scanned[pgtype.Bool](t, pgtype.BoolOID, "f"),
		Score:   scanned[pgtype.Float8](t, pgtype.Float8OID, "0.1"),
		Born:    scanned[pgtype.Date](t, pgtype.DateOID, "2026-03-01"),
		Seen:    scanned[pgtype.Timestamp](t, pgtype.TimestampOID, "2026-03-01 00:00:00.123456"),
		Created: scanned[pgtype.Timestamptz](t, pgtype.TimestamptzOID, "2026-03-01 00:00:00-05"),
		Every:   scanned[pgtype.Interval](t, pgtype.IntervalOID, "1 day 02:00:00"),
		Span:    scanned[pgtype.Range[pgtype.Int4]](t, pgtype.Int4rangeOID, "[1,5)"),
	}
	for _, price := range []string{"12.50", "5000", "5000.00", "0", "0.00", "-0.001", "120000", "NaN"} {
		full.Prices = append(full.Prices, scanned[pgtype.Numeric](t, pgtype.NumericOID, price))
	}
	assertCached(t, []row{full, {}})
}

// A token's raw response is lost, and with it what Extra returns, such as an id_token.
func TestOAuth2Token(t *testing.T) {
	token := &oauth2.Token{AccessToken: "a", TokenType: "Bearer", RefreshToken: "r", Expiry: midnight}
	assertCached(t, token.WithExtra(map[string]any{"id_token": "i"}), "Token.raw", "Token.expiryDelta")
}

// A cached entity has no client, so it cannot query or update. Read Edges.Pets directly:
// PetsOrErr no longer knows that they were loaded.
func TestEnt(t *testing.T) {
	assertCached(t, ent.QueryAnn(),
		"User.config", "User.Password", "User.selectValues", "UserEdges.loadedTypes", "Pet.config", "Pet.user_pets", "Pet.selectValues")
}

func TestProtobuf(t *testing.T) {
	document, err := structpb.NewStruct(map[string]any{"name": "Ann", "tags": []any{1, true, nil}})
	require.NoError(t, err)
	assertCached(t, document)
	assertCached(t, timestamppb.New(midnight))
	assertCached(t, protodesc.ToFileDescriptorProto(structpb.File_google_protobuf_struct_proto))
}

// withOneof is a generated message that has a oneof. It lacks the JSON marshalers that only a few
// well-known messages have.
type withOneof structpb.Value

func TestProtobuf_OneofNeedsProtobufCodec(t *testing.T) {
	value := (*withOneof)(structpb.NewBoolValue(true))
	for _, c := range codecs {
		var reported error
		cache, err := newCache[*withOneof](t, typedcache.Options{
			Codec:    c,
			Unstored: []string{"withOneof"}, // It has also lost the method that marks it as a message.
			OnError:  func(_ context.Context, err error) { reported = err },
		})
		require.NoError(t, err)
		got, err := cache.GetOrLoad(t.Context(), "k", returning(value))
		require.NoError(t, err)
		assert.Equal(t, value.Kind, got.Kind)
		for _, err := range []error{reported, cache.Set(t.Context(), "k", value)} {
			require.ErrorIs(t, err, typedcache.ErrLossy)
			assert.ErrorContains(t, err, "withOneof.Kind")
		}
	}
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

func TestProtobuf_AsTheCodec(t *testing.T) {
	opts := typedcache.Options{Codec: protoCodec[*structpb.Value]()}
	cache, err := newCache[*structpb.Value](t, opts)
	require.NoError(t, err)
	value := structpb.NewBoolValue(true)
	require.NoError(t, cache.Set(t.Context(), "k", value))
	got, err := cache.Get(t.Context(), "k")
	require.NoError(t, err)
	assertSame(t, value, got)

	_, err = newCache[*structpb.Struct](t, opts)
	assert.ErrorContains(t, err, "codec.For")
}
