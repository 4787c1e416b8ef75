package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// zstd compresses bytes as a cache with [compress.Zstd] would. It also reads S2.
var zstd = compress.Zstd(codec.Raw{}, 0)

// encrypted is the encoding of a value that package encrypt wrote. The command has no keys.
const encrypted = "encrypted"

// decodedValue is a stored value, converted to JSON.
type decodedValue struct {
	Encoding string          `json:"encoding,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
}

// decode works out which codec wrote payload. list is the entry's list of fields, which names the
// format unless it is empty. The error matches ErrCorrupt if no cache could read the bytes,
// whatever its type.
func decode(payload, list string) (decodedValue, error) {
	var data []byte
	if err := zstd.Unmarshal([]byte(payload), &data); errors.Is(err, typedcache.ErrTooLarge) {
		return decodedValue{}, err
	} else if err != nil {
		return decodedValue{}, errs.Mark(typedcache.ErrCorrupt, err)
	}
	if bytes.HasPrefix(data, []byte(wrappers.EncryptedMarker)) {
		return decodedValue{Encoding: encrypted}, nil
	}
	d, err := decodeBare(data, list)
	if err == nil && string(data) != payload {
		d.Encoding += fmt.Sprintf(", compressed from %v", size(len(data)))
	}
	return d, err
}

func decodeBare(data []byte, list string) (decodedValue, error) {
	// Only a lone digit is valid in both formats, and Msgpack never writes that.
	if json.Valid(data) && utf8.Valid(data) {
		return decodedValue{"JSON", data}, nil
	}
	// Without a list, one printable byte is as likely Raw's text as Msgpack's small number.
	if list == "" && len(data) == 1 && isPrintable(string(data)) {
		value, err := marshal(string(data))
		return decodedValue{fmt.Sprintf("text, or the number %d in Msgpack", data[0]), value}, err
	}
	err := msgpack.Unmarshal(data, new(vmsgpack.RawMessage))
	switch {
	case err == nil:
		return decodeMsgpack(data)
	case list != "":
		return decodedValue{}, describeUnreadable(data, list, err)
	case utf8.Valid(data):
		value, err := marshal(string(data))
		return decodedValue{"text", value}, err
	}
	return decodedValue{}, errors.New("the value is neither JSON, Msgpack nor text: it is damaged, or another codec wrote it")
}

// describeUnreadable explains why data is not in the format that its list of fields names. msgpackErr
// is the error from reading it as Msgpack. The bytes of a program's own codec.Wrap look just like
// damaged ones, so the error matches ErrCorrupt only if that cannot be the reason.
func describeUnreadable(data []byte, list string, msgpackErr error) error {
	err := fmt.Errorf("the value was written as Msgpack, but %w", msgpackErr)
	isDamaged := fields.IsPairList(list) // Such a list is older than codec.Wrap.
	if fields.FormatOfList(list) == fields.JSON {
		err = errors.New("the value was written as JSON, but is not valid JSON")
		isCutShort := errors.Is(json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
		isDamaged = isDamaged || isCutShort
	}
	if isDamaged {
		return errs.Mark(typedcache.ErrCorrupt, err)
	}
	return fmt.Errorf("%w; it is damaged, unless the program uses codec.Wrap", err)
}

func decodeMsgpack(data []byte) (decodedValue, error) {
	// Unlike Unmarshal, Content keeps every digit of the parts that are stored as JSON.
	content, err := msgpack.Content(vmsgpack.RawMessage(data), false)
	if err != nil {
		return decodedValue{}, fmt.Errorf("the Msgpack cannot be read without its Go type: %w", err)
	}
	value, err := marshal(forJSON(content))
	return decodedValue{"Msgpack", value}, err
}

// forJSON replaces what JSON would refuse or change with text.
func forJSON(content any) any {
	switch content := content.(type) {
	case []any:
		for i, item := range content {
			content[i] = forJSON(item)
		}
	case map[string]any:
		delete(content, ",offsets") // The times are shown in UTC.
		object := make(map[string]any, len(content))
		for name, item := range content {
			object[validUTF8(name)] = forJSON(item)
		}
		return object
	case string:
		return validUTF8(content)
	case []byte:
		if isPrintable(string(content)) { // This is probably the output of a MarshalText.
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

// indent indents JSON. It leaves it on one line if it is nested so deeply that the indentation
// alone would be huge.
func indent(value json.RawMessage) string {
	var out bytes.Buffer
	if indentationOf(value) > maxValueSize {
		_ = json.Compact(&out, value) // The value is valid JSON.
	} else {
		_ = json.Indent(&out, bytes.TrimSpace(value), "", "  ")
	}
	return htmlUnescaper.Replace(escapeJSON(out.Bytes()))
}

// htmlUnescaper undoes the escaping that encoding/json adds for browsers. It skips an escaped
// backslash.
var htmlUnescaper = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// indentationOf returns an upper bound on the spaces that [json.Indent] adds. It stops counting
// once that is over maxValueSize.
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
