package codec_test

import (
	"encoding/base64"
	"fmt"
	"strconv"

	"github.com/typedcache/typedcache/codec"
)

// A codec is the option Codec of a cache, which calls it as this example does.
func ExampleFor() {
	hex := codec.For(
		func(n int64) ([]byte, error) { return strconv.AppendInt(nil, n, 16), nil },
		func(data []byte) (int64, error) { return strconv.ParseInt(string(data), 16, 64) },
	)

	data, err := hex.Marshal(new(int64(255)))
	fmt.Println(string(data), err)

	var n int64
	err = hex.Unmarshal(data, &n)
	fmt.Println(n, err)
	// Output:
	// ff <nil>
	// 255 <nil>
}

// A cache that has moved to Msgpack still reads the entries that it wrote in JSON.
func ExampleFallback() {
	moved := codec.Fallback(codec.Msgpack{}, codec.JSON{})

	var names []string
	err := moved.Unmarshal([]byte(`["tea"]`), &names)
	fmt.Println(names, err)

	data, err := moved.Marshal(&names)
	fmt.Printf("%q %v\n", data, err)
	// Output:
	// [tea] <nil>
	// "\x91\xa3tea" <nil>
}

// This codec stores JSON in base64. A cache checks its values as it does those of JSON.
func ExampleWrap() {
	inBase64 := codec.Wrap(codec.JSON{},
		func(data []byte) ([]byte, error) { return base64.StdEncoding.AppendEncode(nil, data), nil },
		func(data []byte) ([]byte, error) { return base64.StdEncoding.AppendDecode(nil, data) },
	)

	data, err := inBase64.Marshal(new("tea"))
	fmt.Println(string(data), err)
	// Output: InRlYSI= <nil>
}
