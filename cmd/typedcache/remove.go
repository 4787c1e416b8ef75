package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// removalResult says what happened to a key or a tag. It is based on a read just before the
// removal, so that a misspelled name or Prefix does not look like a success.
type removalResult struct {
	Name   text   `json:"name"`
	Result string `json:"result"`
}

const unused = "unused"

type removalReport []removalResult

func (r removalReport) print(w io.Writer) {
	for _, removed := range r {
		fmt.Fprintf(w, "%s\t%v\n", removed.Result, removed.Name)
	}
	if slices.ContainsFunc(r, func(removed removalResult) bool { return removed.Result == unused }) {
		fmt.Fprintln(w, "No stored entry had an unused tag. If one should have, check its spelling and -tags.")
	}
}

// quiet is an OnError that does nothing. These calls also return every error that they report.
func quiet(context.Context, error) {}

func (s *server) del(ctx context.Context, keys []string) (printable, error) {
	types, err := s.typesOf(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for i, redisType := range types {
		if err := s.checkDeletable(ctx, keys[i], redisType, keys[i+1:]); err != nil {
			return nil, fmt.Errorf("%w: nothing was deleted", err)
		}
	}
	done := removalReport{}
	for i, key := range keys {
		deleteIt := s.deleteKey
		if types[i] == "hash" {
			deleteIt = s.deleteHash
		}
		result, err := deleteIt(ctx, key)
		if err != nil {
			return done, err
		}
		done = append(done, removalResult{text(key), result})
	}
	return done, nil
}

// checkDeletable also stops "del KEY FIELD", which is how show takes a field, from deleting a whole
// hash.
func (s *server) checkDeletable(ctx context.Context, key, redisType string, following []string) error {
	switch {
	case !slices.Contains([]string{"string", "hash", "none"}, redisType):
		return otherTypeError(key, redisType)
	case redisType == "string" && s.field != "":
		return fmt.Errorf("%v is not a hash, so it has no fields", text(key))
	case redisType != "hash" || len(following) == 0:
		return nil
	}
	isField, err := s.client.HExists(ctx, key, following[0]).Result()
	if isField {
		return fmt.Errorf("%v is a field of %v, and so goes after -field", text(following[0]), text(key))
	}
	return err
}

func (s *server) deleteKey(ctx context.Context, key string) (result string, _ error) {
	before, err := s.readKeys(ctx, []string{key}, usualHeader)
	if err != nil {
		return "", err
	}
	cache, err := typedcache.New[string](s.client, typedcache.Options{TTL: typedcache.NoExpiry, Timeout: timeout, OnError: quiet})
	if err != nil {
		return "", err
	}
	defer cache.Close()
	return resultOf(before[0], "deleted", "absent"), cache.Delete(ctx, key)
}

// deleteHash deletes one field at a time, because DeleteKey would also remove the fields' holds.
func (s *server) deleteHash(ctx context.Context, key string) (result string, _ error) {
	hash, err := typedcache.NewHashField[string](s.client, typedcache.HashOptions{TTL: typedcache.NoExpiry, Timeout: timeout, OnError: quiet})
	if err != nil {
		return "", err
	}
	defer hash.Close()
	if s.field != "" {
		before, err := s.readField(ctx, key, s.field, usualHeader)
		if err != nil {
			return "", err
		}
		return resultOf(before, "deleted", "absent") + " field of", hash.Delete(ctx, key, s.field)
	}
	fields, err := s.client.HKeys(ctx, key).Result()
	if err != nil {
		return "", err
	}
	if err := hash.Delete(ctx, key, fields...); err != nil {
		return "", err
	}
	left, err := s.client.HLen(ctx, key).Result()
	if left > 0 {
		return "deleted, except for held or new fields", err
	}
	return "deleted", err
}

func (s *server) invalidate(ctx context.Context, names []string) (printable, error) {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = s.tagsPrefix + "t:" + entry.TagOf(name).Name()
	}
	before, err := s.readKeys(ctx, keys, usualHeader)
	if err != nil {
		return nil, err
	}
	tags, err := typedcache.NewTags(s.client, typedcache.TagOptions{Prefix: s.tagsPrefix, Timeout: timeout, OnError: quiet})
	if err != nil {
		return nil, err
	}
	defer tags.Close()
	if err := tags.Invalidate(ctx, names...); err != nil {
		return nil, err
	}
	done := make(removalReport, len(names))
	for i, name := range names {
		done[i] = removalResult{text(name), resultOf(before[i], "invalidated", unused)}
	}
	return done, nil
}

func resultOf(before storedEntry, ifThere, ifAbsent string) string {
	switch before.State {
	case store.Absent:
		return ifAbsent
	case store.Held:
		return "held"
	}
	return ifThere
}
