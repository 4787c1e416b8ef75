package compress_test

import (
	"fmt"
	"strings"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
)

func ExampleZstd() {
	c := compress.Zstd(codec.JSON{}, 1024) // Use it as typedcache.Options.Codec.

	short, _ := c.Marshal(new("as it is"))
	long, _ := c.Marshal(new(strings.Repeat("again and ", 1000)))
	fmt.Println(string(short), len(long) < 100)
	// Output: "as it is" true
}
