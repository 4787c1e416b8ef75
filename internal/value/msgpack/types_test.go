package msgpack_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	vmsgpack "github.com/vmihailenco/msgpack/v5"
)

// Types with methods cannot be made by reflection, so the generated types are built
// on these. One with unexported fields has a method fill, which the generator calls.

// Money has only unexported fields, and JSON marshalers.
type Money struct {
	cents    int64
	currency string
}

func (m Money) MarshalJSON() ([]byte, error) {
	return json.Marshal(fmt.Sprint(m.cents, " ", m.currency))
}

func (m *Money) UnmarshalJSON(data []byte) error {
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return err
	}
	amount, currency, _ := strings.Cut(text, " ")
	cents, err := strconv.ParseInt(amount, 10, 64)
	*m = Money{cents, currency}
	return err
}

func (m *Money) fill(r *rand.Rand) { *m = Money{r.Int64N(3), pick(r, "", "EUR")} }

// Ticket has a field that only its JSON marshalers store, which have pointer receivers.
type Ticket struct {
	Seat   string
	Holder string `json:"-"`
}

func (t *Ticket) MarshalJSON() ([]byte, error) { return json.Marshal([]string{t.Seat, t.Holder}) }

func (t *Ticket) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]*string{&t.Seat, &t.Holder})
}

// Public has a MarshalJSON that leaves out a field.
type Public struct {
	ID   int
	Name string
}

func (p Public) MarshalJSON() ([]byte, error) { return json.Marshal(struct{ Name string }{p.Name}) }

// Rule works out an unexported field when it is read from JSON.
type Rule struct {
	Pattern string
	length  int
}

func (r *Rule) UnmarshalJSON(data []byte) error {
	type plain Rule
	err := json.Unmarshal(data, (*plain)(r))
	r.length = len(r.Pattern)
	return err
}

func (r *Rule) fill(random *rand.Rand) {
	r.Pattern = pick(random, "", "a*")
	r.length = pick(random, 0, len(r.Pattern))
}

// Level is a number whose JSON is a word.
type Level int8

func (l Level) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"L%d"`, l), nil }

func (l *Level) UnmarshalJSON(data []byte) error {
	_, err := fmt.Sscanf(string(data), `"L%d"`, l)
	return err
}

// Point has text marshalers, and so can be a key in JSON.
type Point struct{ X, Y int8 }

func (p Point) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%d/%d", p.X, p.Y), nil }

func (p *Point) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "%d/%d", &p.X, &p.Y)
	return err
}

// NullText has text marshalers that take an empty string for null, and JSON ones that do not.
type NullText struct {
	Text  string
	Valid bool
}

func (n NullText) MarshalText() ([]byte, error) { return []byte(n.Text), nil }
func (n NullText) MarshalJSON() ([]byte, error) { return json.Marshal([]any{n.Text, n.Valid}) }

func (n *NullText) UnmarshalText(text []byte) error {
	*n = NullText{string(text), len(text) > 0}
	return nil
}

func (n *NullText) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&n.Text, &n.Valid})
}

// ForRedis has the MarshalBinary that go-redis asks for, and no way back.
type ForRedis struct{ N int }

func (f ForRedis) MarshalBinary() ([]byte, error) { return json.Marshal(f) }

// NullTime overrides the JSON marshalers of its time, but is still given the binary ones.
type NullTime struct {
	time.Time
	Valid bool
}

func (s NullTime) MarshalJSON() ([]byte, error) { return json.Marshal([]any{s.Time, s.Valid}) }

func (s *NullTime) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&s.Time, &s.Valid})
}

// Link is given the binary marshalers of a URL, which encoding/json does not use.
type Link struct {
	*url.URL
	Title string
}

func (l *Link) fill(r *rand.Rand) {
	*l = Link{pick(r, nil, &url.URL{Scheme: "https", Host: "example.com"}), pick(r, "", "home")}
}

// Drawing has an interface field, which its UnmarshalJSON knows how to fill.
type Drawing struct{ Shape fmt.Stringer }

type Circle struct{ Radius int }

func (Circle) String() string { return "circle" }

func (d *Drawing) UnmarshalJSON(data []byte) error {
	var read struct{ Shape *Circle }
	err := json.Unmarshal(data, &read)
	if read.Shape != nil {
		d.Shape = *read.Shape
	}
	return err
}

func (d *Drawing) fill(r *rand.Rand) { d.Shape = pick[fmt.Stringer](r, nil, Circle{2}) }

// Counter has a lock, which its marshalers take.
type Counter struct {
	mu sync.Mutex
	n  int
}

func (c *Counter) MarshalJSON() ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return json.Marshal(c.n)
}

func (c *Counter) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &c.n) }
func (c *Counter) fill(r *rand.Rand)               { c.n = r.IntN(2) }

// Pair has the msgpack package's streaming marshalers.
type Pair struct{ A, B string }

func (p *Pair) EncodeMsgpack(e *vmsgpack.Encoder) error { return e.EncodeString(p.A + "\x00" + p.B) }

func (p *Pair) DecodeMsgpack(d *vmsgpack.Decoder) error {
	text, err := d.DecodeString()
	p.A, p.B, _ = strings.Cut(text, "\x00")
	return err
}

// Negated has the msgpack package's other marshalers.
type Negated int16

func (n Negated) MarshalMsgpack() ([]byte, error) { return vmsgpack.Marshal(-int(n)) }

func (n *Negated) UnmarshalMsgpack(data []byte) error {
	var stored int
	err := vmsgpack.Unmarshal(data, &stored)
	*n = Negated(-stored)
	return err
}

// Extension is registered under the number of the extension that contains JSON.
type Extension struct{ Text string }

func (x *Extension) MarshalMsgpack() ([]byte, error) { return []byte("x" + x.Text), nil }

func (x *Extension) UnmarshalMsgpack(data []byte) error {
	text, ok := bytes.CutPrefix(data, []byte("x"))
	if !ok {
		return errors.New("no x")
	}
	x.Text = string(text)
	return nil
}

// Tree is recursive, and so is Chain, by embedding.
type (
	Tree struct {
		Total    Money
		Children []*Tree `json:",omitempty"`
	}
	Chain struct {
		*Chain
		N int
	}
)

// These embed unexported types.
type (
	inner struct{ Inner, ID int }
	count int //nolint:unused // It is only embedded.

	Promotes struct {
		inner
		Outer string
	}
	Nests struct {
		ID string
		inner
	}
	EmbedsNumber struct {
		count //nolint:unused // No codec may stumble over it.
		N     int
	}
)

// Name has a field of its own name, for embedding.
type Name struct{ Name string }

// Tuple and Sparse have options for the whole struct.
type (
	Tuple struct {
		_msgpack struct{} `msgpack:",as_array"` //nolint:unused // The codec reads its tag.
		Addr     netip.Addr
		N        int
	}
	Sparse struct {
		_msgpack struct{} `msgpack:",omitempty"` //nolint:unused // The codec reads its tag.
		Addr     netip.Addr
		N        int
	}
)
