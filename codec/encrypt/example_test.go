package encrypt_test

import (
	"crypto/rand"
	"fmt"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/encrypt"
)

// A codec with a new key still reads what was written with the previous one.
func ExampleXChaCha20() {
	// A real program reads its keys from a secret store.
	previous, current := make([]byte, 32), make([]byte, 32)
	rand.Read(previous)
	rand.Read(current)

	data, _ := encrypt.XChaCha20(codec.JSON{}, previous).Marshal(new("ann@example.com"))

	rotated := encrypt.XChaCha20(codec.JSON{}, current, previous) // Use it as typedcache.Options.Codec.
	var email string
	err := rotated.Unmarshal(data, &email)
	fmt.Println(email, err)
	// Output: ann@example.com <nil>
}
