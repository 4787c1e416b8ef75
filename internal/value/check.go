package value

import (
	"reflect"
	"slices"
	"strings"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/fields"
	"github.com/typedcache/typedcache/internal/value/msgpack"
	"github.com/typedcache/typedcache/internal/value/wrappers"
)

// intactCheck reports whether a value is sure to come back intact from its payload, without decoding it.
// If it returns false, the payload is decoded and compared with the value.
type intactCheck func(value reflect.Value, payload string) bool

func intactCheckFor(t reflect.Type, c codec.Codec) intactCheck {
	format, isKnown := formatOf(c)
	isPlain := hasOnlyOurCode(c) && (!isKnown || format.IsPlain(t))
	if !isPlain || !isKnown || format != fields.JSON {
		return func(reflect.Value, string) bool { return isPlain }
	}
	_, isBareJSON := c.(codec.JSON)
	return func(value reflect.Value, payload string) bool {
		// Scanning the text is faster than visiting each string, but a wrapper may have compressed it.
		if isBareJSON && !hasReplacement(payload) {
			return !compare.HasOddOffset(value)
		}
		return !compare.ChangesInJSON(value)
	}
}

// hasOnlyOurCode reports whether c writes, and reads what it wrote, with the library's own codecs
// alone. Nothing can be proven about a function that the program supplies.
func hasOnlyOurCode(c codec.Codec) bool {
	switch c := c.(type) {
	case codec.JSON, *codec.JSON, codec.Msgpack, *codec.Msgpack, codec.Raw:
		return true
	case *wrappers.Transform:
		return c.IsLossless && hasOnlyOurCode(c.Inner)
	case *wrappers.Fallback:
		// A raw value may begin with the marker of another codec, which would then be asked to read it.
		_, isRaw := wrappers.Writer(c).(codec.Raw)
		return !isRaw && hasOnlyOurCode(wrappers.Within(c)[0])
	}
	return false
}

// decodesPlainly reports whether c decodes a t without running any of the program's own code, which
// might change its input, or keep a pointer to that or to the value that it fills.
func decodesPlainly(t reflect.Type, c codec.Codec) bool {
	switch c.(type) {
	case codec.JSON, codec.Msgpack:
		format, _ := formatOf(c)
		return format.IsPlain(t)
	}
	return false
}

// hasReplacement looks for what encoding/json writes instead of invalid UTF-8. That is an escape
// sequence, or under json/v2 the replacement character itself.
func hasReplacement(text string) bool {
	return strings.Contains(text, `\ufffd`) || strings.Contains(text, "\ufffd")
}

// rulesFor returns the differences that are not losses in a cache of t.
func rulesFor(t reflect.Type, config Config) compare.Rules {
	format, isKnown := formatOf(config.Codec)
	rules := compare.Rules{Format: format, Unstored: slices.Clone(config.Unstored)}
	if isKnown {
		rules.PartlyStored = partlyStored(t, format)
	}
	if !config.Verify {
		rules.Written = func(inner any) (any, bool) { return written(format, inner) }
	}
	return rules
}

// written implements [compare.Rules.Written] for a format.
func written(format fields.Format, inner any) (content any, ok bool) {
	if format != fields.JSON {
		content, err := msgpack.Content(inner, format == fields.Arrays)
		return content, err == nil
	}
	text, err := marshal(codec.JSON{}, &inner)
	if err != nil {
		return nil, false
	}
	return compare.ParseJSON(text)
}
