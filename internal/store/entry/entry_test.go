package entry_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/store/entry"
)

var kinds = map[string]entry.Kind{
	"":                                   entry.Value,
	"plain":                              entry.Value,
	"\xc1\x01v\x00":                      entry.Value,
	"\xc1\x01vx\x00\x01y\x00payload":     entry.Value,
	"\xc1\x01vd\x00\x011w\x00\x0210\x00": entry.Value,
	"\xc1\x01lt\x00\x01x\x00":            entry.Lease,
	"\xc1\x01ns\x00\x012\x00":            entry.NotFound,
	"\xc1\x02":                           entry.Unknown,
	"\xc1\x01q\x00":                      entry.Unknown,
	"\xc1":                               entry.Malformed,
	"\xc1\x01v":                          entry.Malformed,
	"\xc1\x01l\x00":                      entry.Malformed,
	"\xc1\x01vs\xff\xffshort\x00":        entry.Malformed,
	"\xc1\x01vd\x00\x02-1\x00":           entry.Malformed,
	"\xc1\x01vw\x00\x010\x00":            entry.Malformed,

	"\xc1\x01vd\x00\x10" + strings.Repeat("9", 16) + "\x00": entry.Malformed,
}

func TestParse_RecognizesEachKind(t *testing.T) {
	for raw, want := range kinds {
		assert.Equal(t, want, entry.Parse(raw).Kind, "%q", raw)
	}
}

func FuzzParse(f *testing.F) {
	for raw := range kinds {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if e := entry.Parse(raw); e.Kind == entry.Unknown || e.Kind == entry.Malformed {
			require.Equal(t, entry.Entry{Kind: e.Kind, Payload: raw}, e)
		} else {
			require.Equal(t, e, entry.Parse(e.Encode()))
		}
		value := entry.Entry{Kind: entry.Value, Payload: raw}
		require.Equal(t, value, entry.Parse(value.Encode()), "a payload was taken for a header")
	})
}
