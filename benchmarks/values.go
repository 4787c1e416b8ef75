package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// login is the small value, and the one that the speed comparisons read.
type login struct {
	UserID    int64
	Email     string
	Name      string
	Roles     []string
	Token     string
	Address   string
	Verified  bool
	CreatedAt time.Time
}

type product struct {
	ID          int64
	SKU         string
	Title       string
	Description string
	Price       price
	Tags        []string
	Attributes  map[string]string
	Variants    []variant
	Rating      float64
	UpdatedAt   time.Time
}

type price struct {
	Cents    int64
	Currency string
}

type variant struct {
	SKU     string
	Color   string
	Price   price
	InStock int
	Images  []string
}

type listing struct {
	ID      int64
	Title   string
	Price   price
	Rating  float64
	InStock bool
}

type document struct {
	ID         int64
	Title      string
	Author     string
	Paragraphs []string
	EditedAt   time.Time
}

// source generates the same values on every run. Its words are invented, but are as unevenly
// frequent as those of a real language, so its text compresses about as well.
type source struct {
	*rand.Rand
	words []string
	rank  *rand.Zipf
}

func newSource() *source {
	s := &source{Rand: rand.New(rand.NewPCG(2026, 12))}
	for i := range 5000 {
		var word strings.Builder
		for range 1 + min(i/30, 1) + s.IntN(2) {
			word.WriteString(s.pick("t", "n", "s", "r", "l", "d", "m", "p", "b", "v", "g", "th", "st", "ch", "", "") +
				s.pick("a", "e", "e", "i", "o", "u", "ou", "ea") + s.pick("", "", "", "n", "r", "s", "l"))
		}
		s.words = append(s.words, word.String())
	}
	s.rank = rand.NewZipf(s.Rand, 1.05, 2, uint64(len(s.words)-1))
	return s
}

func (s *source) pick(options ...string) string { return options[s.IntN(len(options))] }

func (s *source) text(words int) string {
	return strings.Join(repeat(words, func() string { return s.words[s.rank.Uint64()] }), " ")
}

func (s *source) time() time.Time { return time.Unix(1.75e9+s.Int64N(3e7), s.Int64N(1e6)*1e3).UTC() }

func (s *source) sku() string { return fmt.Sprintf("%s-%06d", s.pick("AP", "HW", "EL"), s.IntN(1e6)) }

func (s *source) price() price { return price{100*s.Int64N(300) + 99, s.pick("EUR", "EUR", "USD")} }

func repeat[T any](n int, one func() T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = one()
	}
	return values
}

func (s *source) login() login {
	return login{
		UserID: s.Int64N(1e9), Email: s.text(1) + "@example.com", Name: s.text(2),
		Roles: []string{"customer", s.pick("editor", "reviewer", "support")}, Token: fmt.Sprintf("%016x%016x", s.Uint64(), s.Uint64()),
		Address: s.text(4), Verified: s.IntN(4) > 0, CreatedAt: s.time(),
	}
}

func (s *source) product() product {
	return product{
		ID: s.Int64N(1e7), SKU: s.sku(), Title: s.text(6), Description: s.text(60), Price: s.price(),
		Tags:       repeat(6, func() string { return s.text(1) }),
		Attributes: map[string]string{"brand": s.text(1), "material": s.text(2), "origin": s.text(1), "care": s.text(5)},
		Variants: repeat(6, func() variant {
			return variant{
				SKU: s.sku(), Color: s.pick("black", "white", "navy", "olive", "red"), Price: s.price(), InStock: s.IntN(500),
				Images: repeat(1+s.IntN(2), func() string { return fmt.Sprintf("https://img.example.com/p/%016x.webp", s.Uint64()) }),
			}
		}),
		Rating: float64(10+s.IntN(41)) / 10, UpdatedAt: s.time(),
	}
}

func (s *source) list() []listing {
	return repeat(1000, func() listing {
		return listing{s.Int64N(1e7), s.text(3 + s.IntN(4)), s.price(), float64(10+s.IntN(41)) / 10, s.IntN(5) > 0}
	})
}

func (s *source) document() document {
	return document{s.Int64N(1e7), s.text(8), s.text(2), repeat(60, func() string { return s.text(30+s.IntN(120)) + "." }), s.time()}
}

// largeDocument is about 100 KiB in Msgpack.
func (s *source) largeDocument() document {
	d := document{ID: s.Int64N(1e7), Title: s.text(8), Author: s.text(2), EditedAt: s.time()}
	for size := 0; size < 100<<10; {
		paragraph := s.text(100)
		d.Paragraphs = append(d.Paragraphs, paragraph)
		size += len(paragraph)
	}
	return d
}

// issue is about 15 KB of JSON, in the style of an API client's types. Every field is a pointer, and
// its times and states have their own marshalers, so each write of it is decoded and compared.
type issue struct {
	ID        *int64     `json:"id,omitempty"`
	Title     *string    `json:"title,omitempty"`
	Body      *string    `json:"body,omitempty"`
	State     *state     `json:"state,omitempty"`
	Author    *account   `json:"author,omitempty"`
	CreatedAt *timestamp `json:"created_at,omitempty"`
	ClosedAt  *timestamp `json:"closed_at,omitempty"`
	Comments  []*comment `json:"comments,omitempty"`
	Parent    *issue     `json:"parent,omitempty"`
}

type comment struct {
	ID        *int64     `json:"id,omitempty"`
	Body      *string    `json:"body,omitempty"`
	State     *state     `json:"state,omitempty"`
	Author    *account   `json:"author,omitempty"`
	Reactions *int       `json:"reactions,omitempty"`
	CreatedAt *timestamp `json:"created_at,omitempty"`
	UpdatedAt *timestamp `json:"updated_at,omitempty"`
}

type account struct {
	ID        *int64     `json:"id,omitempty"`
	Login     *string    `json:"login,omitempty"`
	AvatarURL *string    `json:"avatar_url,omitempty"`
	Admin     *bool      `json:"admin,omitempty"`
	Company   *string    `json:"company,omitempty"`
	CreatedAt *timestamp `json:"created_at,omitempty"`
}

// timestamp is a time that is also read from Unix seconds.
type timestamp struct{ time.Time }

func (t timestamp) Equal(other timestamp) bool { return t.Time.Equal(other.Time) }

func (t *timestamp) UnmarshalJSON(data []byte) error {
	if seconds, err := strconv.ParseInt(string(data), 10, 64); err == nil {
		t.Time = time.Unix(seconds, 0)
		return nil
	}
	return t.Time.UnmarshalJSON(data)
}

// state is stored as one of stateNames.
type state int

var stateNames = []string{"open", "closed", "hidden"}

func (s state) MarshalText() ([]byte, error) { return []byte(stateNames[s]), nil }

func (s *state) UnmarshalText(text []byte) error {
	*s = state(slices.Index(stateNames, string(text)))
	if *s < 0 {
		return errors.New("unknown state")
	}
	return nil
}

func (s *source) issue() issue {
	at := func() *timestamp { return &timestamp{s.time()} }
	author := func() *account {
		avatar := fmt.Sprintf("https://img.example.com/u/%016x", s.Uint64())
		return &account{ID: new(s.Int64N(1e7)), Login: new(s.text(1)), AvatarURL: &avatar, Admin: new(s.IntN(9) == 0), CreatedAt: at()}
	}
	return issue{
		ID: new(s.Int64N(1e9)), Title: new(s.text(8)), Body: new(s.text(120)), State: new(state(0)), Author: author(), CreatedAt: at(),
		Comments: repeat(36, func() *comment {
			return &comment{new(s.Int64N(1e9)), new(s.text(15)), new(state(s.IntN(3))), author(), new(s.IntN(20)), at(), at()}
		}),
	}
}
