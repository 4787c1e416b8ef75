// Package encrypt wraps a codec so that values are stored encrypted.
//
// It protects the values from someone who can read Redis, its backups or its traffic. It does not
// hide Redis keys, hash field names, TTLs or the size of a value. It does not tie a value to its
// Redis key either, so someone who can write to Redis can copy a value to another key, or put an old
// one back. docs/codecs.md shows how to turn encryption on, and how to rotate a key.
package encrypt

import (
	"bytes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/wrappers"
)

// An encrypted value is the marker, the key's ID, the nonce, and then the ciphertext with its tag.
// The marker and the ID are authenticated too. docs/format.md specifies the format.
const (
	keyIDSize  = 4
	keyIDLabel = "typedcache key ID\x00"
	headerSize = len(wrappers.EncryptedMarker) + keyIDSize
	nonceEnd   = headerSize + chacha20poly1305.NonceSizeX
)

var (
	errNotEncrypted = errs.Safef(nil, "encrypt: the value is not encrypted (codec.Fallback can read both kinds while you turn encryption on)")
	errUnknownKey   = errs.Safef(nil, "encrypt: the value was encrypted with a key that this program does not have")
	errDamaged      = errs.Safef(nil, "encrypt: the value fails authentication, so it was damaged or changed")
)

// XChaCha20 encrypts what inner writes with key, using XChaCha20-Poly1305 and a random nonce. That
// adds 48 bytes to each value. It decrypts with key or with any of older, so that a key can be
// rotated. Every key must be 32 random bytes, or the cache's New returns an error.
//
// Reading anything that does not authenticate returns typedcache.ErrCorrupt, and that includes an
// unencrypted value. Use [codec.Fallback] to turn encryption on over existing entries. To compress
// values as well, pass the compressing codec as inner, because ciphertext does not compress.
func XChaCha20(inner codec.Codec, key []byte, older ...[]byte) codec.Codec {
	if inner == nil {
		return wrappers.Invalidf("encrypt.XChaCha20 was given a nil inner codec")
	}
	var ring keyRing
	for i, secret := range append([][]byte{key}, older...) {
		if len(secret) != chacha20poly1305.KeySize {
			return wrappers.Invalidf("encrypt.XChaCha20 needs keys of %d bytes, but key number %d has %d", chacha20poly1305.KeySize, i+1, len(secret))
		}
		aead, err := chacha20poly1305.NewX(secret)
		if err != nil {
			return wrappers.Invalidf("encrypt.XChaCha20: %v", err) // FIPS 140-only mode refuses this cipher.
		}
		id := sha256.Sum256(append([]byte(keyIDLabel), secret...))
		ring = append(ring, cipherKey{append([]byte(wrappers.EncryptedMarker), id[:keyIDSize]...), aead})
	}
	return &wrappers.Transform{Inner: inner, Encode: ring.seal, Decode: ring.open, IsLossless: true, Marker: wrappers.EncryptedMarker}
}

// keyRing has the keys that decrypt. The first one also encrypts.
type keyRing []cipherKey

type cipherKey struct {
	header []byte // This is the marker, followed by the key's ID.
	aead   cipher.AEAD
}

func (r keyRing) seal(plaintext []byte) ([]byte, error) {
	out := make([]byte, nonceEnd, nonceEnd+len(plaintext)+chacha20poly1305.Overhead)
	copy(out, r[0].header)
	nonce := out[headerSize:]
	_, _ = rand.Read(nonce) // It never returns an error.
	return r[0].aead.Seal(out, nonce, plaintext, r[0].header), nil
}

func (r keyRing) open(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte(wrappers.EncryptedMarker)) {
		return nil, errNotEncrypted
	}
	if len(data) < nonceEnd {
		return nil, errDamaged
	}
	failure := errUnknownKey
	// Two keys can have the same short ID, so each one that matches is tried.
	for _, key := range r {
		if !bytes.HasPrefix(data, key.header) {
			continue
		}
		if plaintext, err := key.aead.Open(nil, data[headerSize:nonceEnd], data[nonceEnd:], key.header); err == nil {
			return plaintext, nil
		}
		failure = errDamaged
	}
	return nil, failure
}
