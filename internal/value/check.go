package value

import (
	"reflect"
	"strings"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/fields"
	"github.com/typedcache/typedcache/internal/value/msgpack"
)

// proof reports whether a value is sure to come back whole from its payload, without
// decoding that. If it says no, the comparison decides.
type proof func(value reflect.Value, payload string) bool

func proofFor(t reflect.Type, c codec.Codec) proof {
	format, isKnown := formatOf(c)
	_, isRaw := writerOf(c).(codec.Raw)
	_, isBareJSON := c.(codec.JSON)
	isPlain := isRaw || isKnown && format.IsPlain(t)
	if !isPlain || isRaw || format != fields.JSON {
		return func(reflect.Value, string) bool { return isPlain }
	}
	return func(value reflect.Value, payload string) bool {
		// Scanning the text is quicker than visiting each string, but a wrapper may have compressed it.
		if isBareJSON && !hasReplacement(payload) {
			return !compare.HasOddOffset(value)
		}
		return !compare.IsAltered(format, value)
	}
}

// hasReplacement looks for what encoding/json puts in the place of invalid UTF-8: an
// escape, or with json/v2 the character itself.
func hasReplacement(text string) bool {
	return strings.Contains(text, `\ufffd`) || strings.Contains(text, "\ufffd")
}

// rulesFor says which differences are no loss in a cache of t.
func rulesFor(t reflect.Type, config Config) (rules compare.Rules) {
	format, isKnown := formatOf(config.Codec)
	if isKnown {
		rules.PartlyStored = partlyStored(t, format)
	}
	if !config.Verify {
		rules.Written = func(held any) (any, bool) { return written(format, held) }
	}
	return rules
}

// written is compare.Rules.Written for a format.
func written(format fields.Format, held any) (content any, ok bool) {
	if format != fields.JSON {
		content, err := msgpack.Content(held, format == fields.Arrays)
		return content, err == nil && !compare.IsAltered(format, reflect.ValueOf(held))
	}
	text, err := marshal(codec.JSON{}, &held)
	if err != nil || compare.IsAltered(format, reflect.ValueOf(held)) {
		return nil, false
	}
	return compare.ParseJSON(text)
}
