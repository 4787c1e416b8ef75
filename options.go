package typedcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// NoExpiry is the TTL of an entry that stays until it is deleted or evicted.
const NoExpiry time.Duration = math.MaxInt64

// NoJitter is the Options.Jitter that keeps TTLs exact.
const NoJitter = -1

// Options configure a Typed. Only TTL is required.
type Options struct {
	// Prefix comes before every key: the Redis key is Prefix + key, nothing else.
	Prefix string
	// TTL is the life of an entry: positive, or NoExpiry. Every TTL rounds up to
	// a millisecond.
	TTL time.Duration
	// Jitter shortens TTL and NotFoundTTL by a random share up to this, so that
	// entries written together do not expire together. It is below 1, or
	// NoJitter; 0 means 0.1.
	Jitter float64
	// Codec encodes the values; nil means codec.JSON{}.
	Codec codec.Codec
	// Schema stamps entries. Those with another stamp, or none, are misses, and
	// stamped entries are misses to a cache without a Schema.
	Schema string
	// Plain stores a struct without the list of its fields, and ignores any such list.
	// It is for keys that other programs read. A renamed field then comes back empty.
	Plain bool
	// Unstored names the fields that JSON or Msgpack would not store, and that may come
	// back empty: "Type.Field", or "Type" or "package.*" for all of theirs. New refuses
	// a type with any other such field, and its error has the line to paste.
	Unstored []string
	// Verify makes a loaded value that would not come back whole an ErrLossy, as a
	// written one is. Without it the value is returned but not stored, and OnError is
	// told. It also counts as a loss that an any comes back holding another type.
	Verify bool
	// NotFoundTTL is how long a loader's ErrNotFound is remembered; 0 means not at all.
	NotFoundTTL time.Duration
	// Timeout is the longest wait for one exchange with Redis; 0 means 1s. The
	// client's own ReadTimeout and WriteTimeout apply too.
	Timeout time.Duration
	// LoadTimeout limits a loader; 0 means 30s.
	LoadTimeout time.Duration
	// MaxLoads limits the loaders that run at once in this cache; 0 means no limit.
	// Other loads wait for a turn, at most for LoadTimeout.
	MaxLoads int
	// SourceLag is how far behind a write the loaders' source may be, as a replica is. For that
	// long after a Delete, or the end of its Change, loads of the removed entries store nothing.
	SourceLag time.Duration
	// MaxValueSize limits the encoded bytes written or decoded; 0 means 64 MiB.
	MaxValueSize int
	// OnError is told of the failures that no caller is told of; nil logs them to
	// slog, throttled. It is called from many goroutines, and must neither block
	// nor call Close.
	OnError func(ctx context.Context, err error)
	// Observer is told of each call and each run of a loader; nil means none.
	Observer Observer

	// StaleWhileRevalidate is how long after its TTL GetOrLoad returns a value at
	// once, while one refresh runs in the background.
	StaleWhileRevalidate time.Duration
	// StaleIfError is how long after its TTL GetOrLoad returns a value if the
	// loader fails, or is still running when the caller's time is nearly up.
	StaleIfError time.Duration
	// StaleAfter is how long GetOrLoad waits for a load before it returns a value
	// that StaleIfError allows; 0 means as long as the caller's time lasts.
	StaleAfter time.Duration
	// Tags lets entries have tags, by which they can be invalidated. A cache with Tags
	// and one without take each other's entries for misses.
	Tags *Tags
	// Local keeps entries in this process too. The zero value is off.
	Local LocalOptions
}

// LocalOptions configure the in-process tier, which Redis keeps up to date
// through CLIENT TRACKING.
type LocalOptions struct {
	// MaxBytes bounds the tier, weighed by the memory that its entries hold. A
	// positive value turns it on.
	MaxBytes int64
	// TTL is the longest life of a local entry, which never outlives the entry in
	// Redis either; 0 means 1m.
	TTL time.Duration
	// Shared hands every caller the same decoded value, which none may change.
	Shared bool
}

// SchemaOf returns a value for Options.Schema that changes when the stored shape of
// T does, so that a renamed field makes old entries misses rather than zeros.
//
// It covers the names, order, tags and kinds of stored fields, at any depth. It
// ignores the names of types and packages, except the name of a type that marshals
// itself, and cannot see what such a type's methods write. It is the same in every
// build, on every platform and in every later release.
func SchemaOf[T any]() string { return fields.Schema(reflect.TypeFor[T]()) }

// withDefaults checks o and fills in its zero values. Timeout is left to package conn.
func (o Options) withDefaults() (Options, error) {
	err := errors.Join(
		checkTTL("option TTL", o.TTL),
		errs.CheckDuration("option NotFoundTTL", o.NotFoundTTL),
		errs.CheckDuration("option StaleWhileRevalidate", o.StaleWhileRevalidate),
		errs.CheckDuration("option SourceLag", o.SourceLag),
		errs.CheckDuration("option StaleIfError", o.StaleIfError),
		checkTTL("option Local.TTL", cmp.Or(o.Local.TTL, time.Minute)),
		notNegative("LoadTimeout", o.LoadTimeout),
		notNegative("StaleAfter", o.StaleAfter),
		notNegative("MaxLoads", o.MaxLoads),
		notNegative("MaxValueSize", o.MaxValueSize),
		notNegative("Local.MaxBytes", o.Local.MaxBytes),
		o.Tags.checkFor(o.Prefix),
	)
	inRange := o.Jitter >= 0 && o.Jitter < 1 // false for NaN
	if !inRange && o.Jitter != NoJitter {
		err = errors.Join(err, fmt.Errorf("option Jitter is %v: want at least 0 and below 1, or NoJitter", o.Jitter))
	}
	if o.StaleAfter > 0 && o.StaleIfError == 0 {
		err = errors.Join(err, errors.New("option StaleAfter needs StaleIfError, without which there is no old value to return"))
	}
	if len(o.Schema) > entry.MaxAttribute {
		err = errors.Join(err, fmt.Errorf("option Schema is %d bytes long: want at most %d", len(o.Schema), entry.MaxAttribute))
	}
	if o.Codec == nil {
		o.Codec = codec.JSON{}
	}
	o.Jitter = max(cmp.Or(o.Jitter, 0.1), 0)
	o.LoadTimeout = cmp.Or(o.LoadTimeout, 30*time.Second)
	o.MaxValueSize = cmp.Or(o.MaxValueSize, 64<<20)
	o.Local.TTL = min(cmp.Or(o.Local.TTL, time.Minute), errs.MaxDuration)
	return o, err
}

func checkTTL(name string, d time.Duration) error {
	if d <= 0 || d > errs.MaxDuration && d != NoExpiry {
		return fmt.Errorf("%w: %s is %v: want it positive and at most 100 years, or NoExpiry", ErrInvalidTTL, name, d)
	}
	return nil
}

func notNegative[N ~int | ~int64](name string, n N) error {
	if n < 0 {
		return fmt.Errorf("option %s is negative: %v", name, n)
	}
	return nil
}

func (o *Options) jittered(d time.Duration) time.Duration {
	if d == NoExpiry {
		return d
	}
	return max(d-time.Duration(rand.Float64()*o.Jitter*float64(d)), 1)
}

// Option changes one call. An Option that makes no sense for the call is an error.
type Option func(settings) settings

type settings struct {
	given optionSet
	ttl   time.Duration
	tags  []string
}

type optionSet uint8

const (
	withTTL optionSet = 1 << iota
	keepTTL
	ifExists
	ifKeyExists
	withTags
)

var optionNames = map[optionSet]string{
	withTTL: "WithTTL", keepTTL: "KeepTTL", ifExists: "IfExists", ifKeyExists: "IfKeyExists", withTags: "WithTags",
}

// WithTTL gives the entry exactly this TTL, without jitter.
func WithTTL(d time.Duration) Option {
	return func(s settings) settings {
		s.ttl = d
		return s.with(withTTL)
	}
}

// KeepTTL keeps the entry's remaining life. A new entry gets the default TTL.
func KeepTTL() Option { return func(s settings) settings { return s.with(keepTTL) } }

// IfExists writes only over a live value, and else gives ErrMiss.
func IfExists() Option { return func(s settings) settings { return s.with(ifExists) } }

// IfKeyExists makes a HashField write or load only into a hash that holds an
// unexpired value, and else gives ErrMiss. It keeps a slow request from undoing
// a logout.
func IfKeyExists() Option { return func(s settings) settings { return s.with(ifKeyExists) } }

func (s settings) with(o optionSet) settings {
	s.given |= o
	return s
}

func (s settings) has(o optionSet) bool { return s.given&o != 0 }

// hashedTags is left until a call needs it, which a hit in the local tier does not.
func (s settings) hashedTags() []entry.Tag {
	if len(s.tags) == 0 {
		return nil
	}
	hashed, _ := entry.TagsOf(s.tags) // applyOptions has validated them
	return hashed
}

// life returns the TTL for one new value.
func (s settings) life(o *Options) time.Duration {
	if s.has(withTTL) {
		return s.ttl
	}
	return o.jittered(o.TTL)
}

func applyOptions(opts []Option, allowed optionSet) (s settings, _ error) {
	for _, opt := range opts {
		if opt == nil {
			return s, errors.New("an Option is nil")
		}
		s = opt(s)
	}
	switch extra := s.given &^ allowed; {
	case extra&withTags != 0:
		return s, fmt.Errorf("option WithTags: %w", errNoTags)
	case extra != 0:
		return s, fmt.Errorf("option %s does not apply to this call", optionNames[extra&-extra])
	case s.has(withTTL) && s.has(keepTTL):
		return s, errors.New("options WithTTL and KeepTTL contradict each other")
	case s.has(withTTL):
		return s, cmp.Or(checkTTL("WithTTL", s.ttl), entry.CheckTags(s.tags))
	}
	return s, entry.CheckTags(s.tags)
}
