package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/tags"
)

// maxListed is the most fields of a hash that show lists.
const maxListed = 1000

func (s *server) show(ctx context.Context, operands []string) (printable, error) {
	key, hasField := operands[0], len(operands) == 2
	types, err := s.typesOf(ctx, key)
	if err != nil {
		return nil, err
	}
	var e storedEntry
	switch redisType := types[0]; {
	case redisType != "string" && redisType != "hash" && redisType != "none":
		return nil, otherTypeError(key, redisType)
	case redisType == "string" && hasField:
		return nil, fmt.Errorf("%v is not a hash, so it has no fields", text(key))
	case hasField:
		e, err = s.readField(ctx, key, operands[1], maxValueSize+maxHeader)
	case redisType == "hash":
		return s.showHash(ctx, key)
	default:
		e, err = s.readKey(ctx, key)
	}
	if err != nil {
		return nil, err
	}
	if !e.whole && e.State != store.Absent {
		return nil, fmt.Errorf("%v has %v, and show reads %v at most", e.location, size(e.Size), size(maxValueSize))
	}
	return reportEntry(e)
}

// readKey reads a whole entry and checks its tags. If the entry is huge, it reads only the start.
func (s *server) readKey(ctx context.Context, key string) (storedEntry, error) {
	entries, err := s.readKeys(ctx, []string{key}, maxHeader)
	if err == nil && !entries[0].whole && entries[0].Size <= maxValueSize+maxHeader {
		entries, err = s.readKeys(ctx, []string{key}, maxValueSize+maxHeader)
	}
	if err != nil {
		return storedEntry{}, err
	}
	err = s.checkTags(ctx, entries)
	return entries[0], err
}

// entrySummary is what one row of a list says about an entry.
type entrySummary struct {
	location
	State string       `json:"state"`
	TTL   remainingTTL `json:"ttl_ms"`
	Size  size         `json:"size"`
}

func (e *storedEntry) summary() entrySummary {
	state, _ := e.describe()
	return entrySummary{location: e.location, State: state, TTL: remainingTTL(e.TTL), Size: size(e.Size)}
}

type entryReport struct {
	entrySummary
	Reason string      `json:"reason"`
	Schema text        `json:"schema,omitempty"`
	Tags   []tagReport `json:"tags,omitempty"`
	decodedValue
}

type tagReport struct {
	Hash  string `json:"hash"` // Redis does not store the tag's name.
	State string `json:"state"`
}

var tagStates = map[tags.Validity]string{tags.Valid: "valid", tags.Invalidated: "invalidated", tags.Held: "held"}

// reportEntry returns the report for an entry. It also returns an error if it cannot show the
// value.
func reportEntry(e storedEntry) (printable, error) {
	var value decodedValue
	var err error
	switch {
	case e.State == store.Malformed:
		err = errs.ErrMalformed
	case e.State == store.OtherSchema:
		err = errors.New("the entry is in a later format than this command knows")
	case e.hasValue:
		value, err = decode(e.Payload, e.Shape.Fields)
	}
	r := entryReport{entrySummary: e.summary(), Schema: text(e.schema), decodedValue: value}
	_, r.Reason = e.describe()
	if errors.Is(err, typedcache.ErrCorrupt) && (e.State == store.Value || e.State == store.Stale) {
		r.State, _ = store.Malformed.Describe()
		r.Reason = "Its value is damaged, and no cache can decode it."
	}
	for tag := range e.TagTokens.All() {
		state := unchecked
		if e.validities != nil {
			state = tagStates[e.validities[len(r.Tags)]]
		}
		r.Tags = append(r.Tags, tagReport{tag.Name(), state})
	}
	return r, err
}

func (r entryReport) print(w io.Writer) {
	fmt.Fprintf(w, "key\t%v\nstate\t%s\nreason\t%s\n", r.location, r.State, r.Reason)
	if r.TTL != 0 || r.Size != 0 {
		fmt.Fprintf(w, "ttl\t%v\nsize\t%v\n", r.TTL, r.Size)
	}
	if r.Schema != "" {
		fmt.Fprintf(w, "schema\t%v\n", r.Schema)
	}
	for _, tag := range r.Tags {
		fmt.Fprintf(w, "tag\t%s %s\n", tag.Hash, tag.State)
	}
	if invalidated, _ := store.Invalidated.Describe(); r.State == invalidated {
		fmt.Fprint(w, "note\tAn entry also looks invalidated if -tags is not the Prefix of the program's Tags.\n")
	}
	if r.Encoding == encrypted {
		fmt.Fprint(w, "value\tencrypted, so only a program that has the key can read it\n")
	}
	if r.Value != nil {
		fmt.Fprintf(w, "value\t%s\n%s\n", r.Encoding, indent(r.Value))
	}
}

type hashReport struct {
	Key    text           `json:"key"`
	Count  int64          `json:"count"`
	Fields []entrySummary `json:"fields"` // There are at most maxListed.
}

func (s *server) showHash(ctx context.Context, key string) (printable, error) {
	node, err := s.nodeOf(ctx, key)
	if err != nil {
		return nil, err
	}
	r := hashReport{Key: text(key)}
	r.Count, err = s.client.HLen(ctx, key).Result()
	if err != nil {
		return nil, err
	}
	err = s.eachField(ctx, node, []string{key}, func(field storedEntry) bool {
		if field.State == store.Absent {
			r.Count-- // The field has expired, but no write has removed it yet.
			return true
		}
		r.Fields = append(r.Fields, field.summary())
		return len(r.Fields) < maxListed
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(r.Fields, func(a, b entrySummary) int { return cmp.Compare(*a.Field, *b.Field) })
	return r, nil
}

func (r hashReport) print(w io.Writer) {
	fmt.Fprintln(w, "STATE\tTTL\tSIZE\tFIELD")
	for _, f := range r.Fields {
		fmt.Fprintf(w, "%s\t%v\t%v\t%v\n", f.State, f.TTL, f.Size, *f.Field)
	}
	if more := r.Count - int64(len(r.Fields)); more > 0 {
		fmt.Fprintf(w, "and %d more fields\n", more)
	}
}
