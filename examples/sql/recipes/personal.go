package recipes

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/encrypt"
)

// Profile is personal data.
type Profile struct {
	Name    string
	Address string
}

// NewProfiles returns a cache whose values are encrypted with a secret of 32 random bytes.
func NewProfiles(client redis.UniversalClient, secret []byte) (*typedcache.Typed[Profile], error) {
	return typedcache.New[Profile](client, typedcache.Options{
		Prefix: "profile:",
		TTL:    15 * time.Minute,
		Codec:  encrypt.XChaCha20(codec.JSON{}, secret),
	})
}

// ByHashedEmail returns a view of profiles that takes email addresses, and sends Redis only their hashes.
func ByHashedEmail(profiles *typedcache.Typed[Profile], hashSecret []byte) *typedcache.KeyedCache[string, Profile] {
	return typedcache.Keyed(profiles, func(email string) string {
		mac := hmac.New(sha256.New, hashSecret)
		mac.Write([]byte(email))
		return hex.EncodeToString(mac.Sum(nil))
	})
}
