package session

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/typedcache/typedcache/session/internal/records"
)

// A token is "bucket.id.secret". Each part is 128 bits in lower-case hex.
const (
	partBytes   = 16
	partLength  = 2 * partBytes
	tokenLength = 3*partLength + 2
)

// token is a well-formed token. Only its proof goes to Redis.
type token struct {
	text  string
	proof records.Proof
}

// newToken returns a token with a new secret for the session.
func newToken(ref records.Ref) token {
	secret := randomPart()
	return token{text: ref.Bucket + "." + ref.ID + "." + secret, proof: proofOf(ref, secret)}
}

// parseToken accepts only what newToken could have made, since the parts go into keys.
func parseToken(text string) (token, bool) {
	if len(text) != tokenLength {
		return token{}, false
	}
	bucket, rest, _ := strings.Cut(text, ".")
	id, secret, _ := strings.Cut(rest, ".")
	if !isPart(bucket) || !isPart(id) || !isPart(secret) {
		return token{}, false
	}
	return token{text: text, proof: proofOf(records.Ref{Bucket: bucket, ID: id}, secret)}, true
}

func proofOf(ref records.Ref, secret string) records.Proof {
	sum := sha256.Sum256([]byte(secret))
	return records.Proof{Ref: ref, Digest: hex.EncodeToString(sum[:])}
}

func isPart(text string) bool {
	return len(text) == partLength && strings.Trim(text, "0123456789abcdef") == ""
}

func randomPart() string {
	var part [partBytes]byte
	_, _ = rand.Read(part[:]) // it never fails
	return hex.EncodeToString(part[:])
}

// newRef names a session that does not exist yet.
func newRef(bucket string) records.Ref {
	return records.Ref{Bucket: bucket, ID: randomPart()}
}

// bucketOf is the hash tag of all a user's sessions, and of their index.
func bucketOf(user string) string {
	sum := sha256.Sum256([]byte(user))
	return hex.EncodeToString(sum[:partBytes])
}
