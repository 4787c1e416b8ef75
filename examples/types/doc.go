// Package types shows, in its tests, what it takes to cache the types of ent, gorm,
// protobuf, pgx, decimal, uuid and oauth2. It is a module of its own, so that users of
// the library get none of those with it.
package types
