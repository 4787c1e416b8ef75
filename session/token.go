package session

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/typedcache/typedcache/session/internal/records"
)

// A token has the form "bucket.id.secret", where each part is 128 bits in lower-case hex. The
// bucket is the Cluster hash tag of the session's keys.
const (
	partBytes   = 16
	partLength  = 2 * partBytes
	tokenLength = 3*partLength + 2
)

// token is a well-formed token. Only its proof is sent to Redis, so the secret is never stored.
type token struct {
	text  string
	proof records.Proof
}

// newToken returns a token with a new secret for the session.
func newToken(ref records.SessionRef) token {
	secret := randomPart()
	return token{text: ref.Bucket + "." + ref.ID + "." + secret, proof: proofOf(ref, secret)}
}

// parseToken accepts only text that [newToken] could have made, because its parts become part of
// Redis keys.
func parseToken(text string) (token, bool) {
	if len(text) != tokenLength {
		return token{}, false
	}
	bucket, rest, _ := strings.Cut(text, ".")
	id, secret, _ := strings.Cut(rest, ".")
	if !isPart(bucket) || !isPart(id) || !isPart(secret) {
		return token{}, false
	}
	return token{text: text, proof: proofOf(records.SessionRef{Bucket: bucket, ID: id}, secret)}, true
}

func proofOf(ref records.SessionRef, secret string) records.Proof {
	sum := sha256.Sum256([]byte(secret))
	return records.Proof{SessionRef: ref, Digest: hex.EncodeToString(sum[:])}
}

func isPart(text string) bool {
	return len(text) == partLength && strings.Trim(text, "0123456789abcdef") == ""
}

func randomPart() string {
	var part [partBytes]byte
	// rand.Read never fails.
	_, _ = rand.Read(part[:])
	return hex.EncodeToString(part[:])
}

// newRef names a session that does not exist yet.
func newRef(bucket string) records.SessionRef {
	return records.SessionRef{Bucket: bucket, ID: randomPart()}
}

// bucketOf returns the Cluster hash tag that a user's sessions and their index share.
func bucketOf(user string) string {
	sum := sha256.Sum256([]byte(user))
	return hex.EncodeToString(sum[:partBytes])
}
