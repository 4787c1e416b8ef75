//go:build go1.27 && goexperiment.jsonv2

package codec_test

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/cachetest"
)

// streamed has only the marshalers of json/v2.
type streamed struct{ cents int64 }

func (s streamed) MarshalJSONTo(e *jsontext.Encoder) error { return json.MarshalEncode(e, s.cents) }

func (s *streamed) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return json.UnmarshalDecode(d, &s.cents)
}

func TestMarshalJSONTo_IsEnoughToKeepAType(t *testing.T) {
	client := cachetest.New(t).Client()
	for _, c := range generalCodecs {
		assert.Equal(t, streamed{2400}, throughCache(t, client, c, streamed{2400}))
		assert.Equal(t, streamed{2400}, throughCache(t, client, c, box[[]streamed]{[]streamed{{2400}}}).Value[0])
	}
}
