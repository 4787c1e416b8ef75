// Package types shows in its tests how to cache the types of ent, gorm, protobuf, pgx, Kubernetes,
// go-jose, guregu/null, decimal, uuid and oauth2. It is a module of its own, so that the library
// depends on none of them.
package types
