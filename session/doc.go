// Package session keeps login sessions in Redis. A session has typed fields, and each field can
// have its own TTL.
//
// Create one [Manager] with [New], and wrap your handler in [Manager.Middleware]. The middleware
// reads and sets the session cookie, and keeps pages that depend on a session out of shared caches.
// A handler gets its request's [Session] from [Manager.Session]:
//
//	s := sessions.Session(r.Context())
//	err := s.Login(r.Context(), userID, session.LoginOptions{})
//	user, err := s.User(r.Context()) // ErrAnonymous if nobody is logged in
//
// A [Field] names one value and its type. Declare it once, and use it with any Session:
//
//	var cart = session.Field[[]string]{Name: "cart"}
//	var flash = session.Field[string]{Name: "flash", TTL: time.Minute}
//
// For clients without cookies, use [Manager.Open] and [Session.Token]. To show users their devices
// and let them log those out, use [Manager.List], [Manager.Revoke] and [Manager.RevokeAll].
//
// # Reads and writes
//
// The first use of a Session checks its token, renews the session and fetches every field, all in
// one round trip. A request that never uses its Session sends nothing to Redis.
//
// There is no save step. Each write goes to Redis at once, and happens only if the token is still
// valid. Concurrent requests therefore lose no writes, and a slow request cannot undo a logout.
//
// # Errors
//
// [ErrAnonymous], [ErrEnded], [typedcache.ErrMiss], the error of the caller's context, and the
// error of the function given to [Field.Update] are returned unwrapped. Any other failure is a
// [typedcache.OpError] with an empty Key, and may match [ErrNoCookie] or an error of package
// typedcache. Its message never contains a token, a user, a field name or a value.
//
// While Redis is unavailable, every use of a token fails with [typedcache.ErrUnavailable]. An
// outage never makes a user look anonymous.
package session
