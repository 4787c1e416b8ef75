package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/observe"
)

// CallOptions are the options that were passed to one call. They have not been checked yet.
type CallOptions struct {
	Given   OptionSet
	TTL     time.Duration
	Tags    []string
	Outcome *observe.Outcome
}

// OptionSet is a set of the options of a call.
type OptionSet uint8

// Each of these stands for the option of the root package that has the same name.
const (
	WithTTL OptionSet = 1 << iota
	KeepTTL
	IfExists
	IfKeyExists
	WithTags
	WithOutcome
	NilOption // The caller passed a nil Option.
)

var optionNames = map[OptionSet]string{
	WithTTL: "WithTTL", KeepTTL: "KeepTTL", IfExists: "IfExists", IfKeyExists: "IfKeyExists", WithOutcome: "WithOutcome",
}

var errNoTags = errors.New("tags need a Typed with option Tags")

func (o CallOptions) has(option OptionSet) bool { return o.Given&option != 0 }

// checkOptions returns an error if an option is invalid, or does not apply to the call. Besides
// those in allowed, every call of a hash takes IfKeyExists, and every call of a cache with tags WithTags.
func (c *Cache[T]) checkOptions(call events.Call, opts CallOptions, allowed OptionSet) error {
	if opts.Given == 0 {
		return nil
	}
	if c.config.Layout != entry.Keys {
		allowed |= IfKeyExists
	}
	if c.config.Tags != nil {
		allowed |= WithTags
	}
	return call.Wrap(events.NoRef, opts.check(allowed))
}

func (o CallOptions) check(allowed OptionSet) error {
	switch extra := o.Given &^ allowed; {
	case extra&NilOption != 0:
		return errors.New("an Option is nil")
	case extra&WithTags != 0:
		return fmt.Errorf("option WithTags: %w", errNoTags)
	case extra != 0:
		return fmt.Errorf("option %s does not apply to this call", optionNames[extra&-extra])
	case o.has(WithOutcome) && o.Outcome == nil:
		return errors.New("option WithOutcome was given a nil pointer")
	case o.has(WithTTL) && o.has(KeepTTL):
		return errors.New("options WithTTL and KeepTTL contradict each other")
	case o.has(WithTTL):
		return cmp.Or(CheckTTL("WithTTL", o.TTL), entry.CheckTags(o.Tags))
	}
	return entry.CheckTags(o.Tags)
}

// CheckTTL returns an error unless d is a valid TTL. name is the option or argument that has it.
func CheckTTL(name string, d time.Duration) error {
	if d <= 0 || d > errs.MaxDuration && d != entry.NoExpiry {
		return fmt.Errorf("%w: %s is %v: want it positive and at most 100 years, or NoExpiry", errs.ErrInvalidTTL, name, d)
	}
	return nil
}

// hashedTags hashes the tags of WithTags. That is left until a call needs them, which a hit in the
// local tier does not.
func (o CallOptions) hashedTags() []entry.Tag {
	if len(o.Tags) == 0 {
		return nil
	}
	hashed, _ := entry.TagsOf(o.Tags) // checkOptions has checked them.
	return hashed
}

func (o CallOptions) writeOptions(condition store.Condition) store.WriteOptions {
	if o.has(IfExists) {
		condition = store.IfPresent
	}
	return store.WriteOptions{If: condition, IfKeyExists: o.has(IfKeyExists), KeepTTL: o.has(KeepTTL)}
}

// ttlFor returns the TTL for one new value.
func (c *Config) ttlFor(opts CallOptions) time.Duration {
	if opts.has(WithTTL) {
		return opts.TTL
	}
	return c.withJitter(c.TTL)
}

func (c *Config) withJitter(ttl time.Duration) time.Duration {
	if ttl == entry.NoExpiry {
		return ttl
	}
	return max(ttl-time.Duration(rand.Float64()*c.Jitter*float64(ttl)), 1)
}
