package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	vmsgpack "github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/fields"
	"github.com/typedcache/typedcache/internal/value/msgpack"
	"github.com/typedcache/typedcache/internal/value/wrappers"
)

// maxValueSize is the library's default MaxValueSize.
const maxValueSize = 64 << 20

// zstd compresses bytes as a cache with compress.Zstd would, and reads S2 too.
var zstd = compress.Zstd(codec.Raw{}, 0)

// encrypted is the encoding of a value that package encrypt wrote. The command has no keys.
const encrypted = "encrypted"

// decoded is a stored value as JSON.
type decoded struct {
	Encoding string          `json:"encoding,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
}

// decode finds out what wrote payload. list is the entry's list of fields, which names the format if
// there is one. The error matches ErrCorrupt if no cache could read the bytes, whatever its type.
func decode(payload, list string) (decoded, error) {
	var data []byte
	if err := zstd.Unmarshal([]byte(payload), &data); errors.Is(err, typedcache.ErrTooLarge) {
		return decoded{}, err
	} else if err != nil {
		return decoded{}, errs.Mark(typedcache.ErrCorrupt, err)
	}
	if bytes.HasPrefix(data, []byte(wrappers.EncryptedMarker)) {
		return decoded{Encoding: encrypted}, nil
	}
	d, err := decodeBare(data, list)
	if err == nil && string(data) != payload {
		d.Encoding += fmt.Sprintf(", compressed from %v", size(len(data)))
	}
	return d, err
}

func decodeBare(data []byte, list string) (decoded, error) {
	// Only a lone digit is valid in both formats, and Msgpack never writes that.
	if json.Valid(data) && utf8.Valid(data) {
		return decoded{"JSON", data}, nil
	}
	// Without a list, one printable byte is as likely Raw's text as Msgpack's small number.
	if list == "" && len(data) == 1 && isPrintable(string(data)) {
		value, err := marshal(string(data))
		return decoded{fmt.Sprintf("text, or the number %d in Msgpack", data[0]), value}, err
	}
	err := msgpack.Unmarshal(data, new(vmsgpack.RawMessage))
	switch {
	case err == nil:
		return decodeMsgpack(data)
	case list != "" && fields.FormatOfList(list) == fields.JSON:
		return decoded{}, errors.New("the value was written as JSON, but is not JSON now: it is damaged, or codec.Wrap has changed it")
	case list != "":
		return decoded{}, fmt.Errorf("the value was written as Msgpack, and is damaged unless codec.Wrap has changed it: %w", err)
	case utf8.Valid(data):
		value, err := marshal(string(data))
		return decoded{"text", value}, err
	}
	return decoded{}, errors.New("the value is neither JSON, Msgpack nor text: it is damaged, or another codec's")
}

func decodeMsgpack(data []byte) (decoded, error) {
	// Unlike Unmarshal, Content keeps every digit of the parts that are stored as JSON.
	content, err := msgpack.Content(vmsgpack.RawMessage(data), false)
	if err != nil {
		return decoded{}, fmt.Errorf("the Msgpack cannot be read without its Go type: %w", err)
	}
	value, err := marshal(forJSON(content))
	return decoded{"Msgpack", value}, err
}

// forJSON replaces what JSON would refuse or change with text.
func forJSON(content any) any {
	switch content := content.(type) {
	case []any:
		for i, item := range content {
			content[i] = forJSON(item)
		}
	case map[string]any:
		delete(content, ",offsets") // of the times' zones: the times are shown in UTC
		object := make(map[string]any, len(content))
		for name, item := range content {
			object[validUTF8(name)] = forJSON(item)
		}
		return object
	case string:
		return validUTF8(content)
	case []byte:
		if isPrintable(string(content)) { // as from a MarshalText
			return string(content)
		}
		return "0x" + hex.EncodeToString(content)
	case time.Time:
		return content.Format(time.RFC3339Nano)
	case float32:
		return finite(content)
	case float64:
		return finite(content)
	}
	return content
}

func finite[F float32 | float64](number F) any {
	if math.IsNaN(float64(number)) || math.IsInf(float64(number), 0) {
		return fmt.Sprint(number)
	}
	return number
}

// indent leaves JSON on one line if it nests so deep that the indentation alone would be huge.
func indent(value json.RawMessage) string {
	var out bytes.Buffer
	if indentationOf(value) > maxValueSize {
		_ = json.Compact(&out, value) // it is valid
	} else {
		_ = json.Indent(&out, bytes.TrimSpace(value), "", "  ")
	}
	return htmlUnescaper.Replace(escapeJSON(out.Bytes()))
}

// htmlUnescaper undoes what encoding/json does for browsers. It passes over an escaped backslash.
var htmlUnescaper = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// indentationOf is at least the number of spaces that json.Indent adds, or else over maxValueSize.
func indentationOf(value json.RawMessage) (spaces int) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	for depth := 0; spaces <= maxValueSize; spaces += 2 * depth {
		switch token, err := decoder.Token(); {
		case err != nil:
			return spaces
		case token == json.Delim('['), token == json.Delim('{'):
			depth++
		case token == json.Delim(']'), token == json.Delim('}'):
			depth--
		}
	}
	return spaces
}
