// Package session keeps login sessions in Redis, with typed fields that expire one
// by one.
//
// A [Manager]'s Middleware gives each request a [Session]. Its first use checks the
// token, renews the session and fetches every field in one round trip; a request
// that never uses it sends nothing. There is no save step: each write goes to Redis
// at once, and happens only if the token is still good. So parallel requests lose no
// writes, and a slow one cannot undo a logout.
//
// A [Field] names one value and its type. Declare it once, and use it with any Session:
//
//	var cart = session.Field[[]string]{Name: "cart"}
//	var flash = session.Field[string]{Name: "flash", TTL: time.Minute}
//
// Middleware sets the cookie, and keeps a page that depends on a session out of shared caches.
//
// Besides [ErrAnonymous], [ErrEnded] and [ErrNoCookie], errors match those of package typedcache.
// With Redis away, a token's every use gives typedcache.ErrUnavailable, never ErrAnonymous.
package session
