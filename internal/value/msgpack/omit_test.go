package msgpack_test

import (
	"encoding/json"
	"testing"
	"time"
)

// Status has a zero value that its marshaler refuses.
type Status int

func (s Status) MarshalText() ([]byte, error) {
	if s == 0 {
		return nil, errRefused
	}
	return json.Marshal(int(s))
}

func (s *Status) UnmarshalText(text []byte) error { return json.Unmarshal(text, (*int)(s)) }

func TestOmitZero_DoesNotCallTheMarshaler(t *testing.T) {
	type Inner struct {
		Status Status `json:",omitzero"`
	}
	type row struct {
		*Inner
		Zero   Status                  `json:",omitzero"`
		Empty  Status                  `json:",omitempty"`
		Tagged Status                  `json:",omitzero" msgpack:"t"`
		Nested struct{ Status Status } `json:",omitzero"`
		At     time.Time               `json:",omitzero"`
	}
	assertKept(t, row{})
	assertKept(t, row{Inner: &Inner{}})
	assertKept(t, row{Inner: &Inner{1}, Zero: 2, Empty: 3, Tagged: 4})
	assertReadsAs(t, map[string]any{}, row{})
}
