package typedcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/engine"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// NoExpiry is the TTL of an entry that stays until it is deleted or evicted.
const NoExpiry time.Duration = math.MaxInt64

// NoJitter is the value of [Options.Jitter] that keeps TTLs exact.
const NoJitter = -1

// Options configure a [Typed]. Only TTL is required, but every cache should also have a Prefix of its own.
type Options struct {
	// Prefix is put before every key. The key in Redis is exactly Prefix + key. Two caches of different
	// types on one client cannot have the same Prefix. If the client also has a cache with a longer Prefix
	// that begins with this one, it is an error to read or write a key that falls under the longer one.
	Prefix string
	// TTL is how long an entry stays fresh. It must be positive, or [NoExpiry]. Every TTL is rounded
	// up to a millisecond.
	TTL time.Duration
	// Jitter shortens TTL and NotFoundTTL by a random fraction of up to this, so that entries which
	// are written together do not expire together. It must be below 1, or [NoJitter]. Zero means 0.1.
	Jitter float64
	// Codec encodes the values. Nil means [codec.JSON]. [codec.Msgpack] is faster for large values.
	Codec codec.Codec
	// Schema is a version that is stored with each entry. Entries with another version are misses.
	// Change it when the meaning of a value changes although its fields do not.
	Schema string
	// Plain stores a struct without the list of its fields, and ignores that list when it reads. Set
	// it if other programs read the keys. The price is that a renamed field comes back empty.
	Plain bool
	// Unstored names the fields that the codec does not store and that may therefore come back empty,
	// such as unexported ones. A name is "Type.Field", or "Type" or "package.*" for all their fields.
	// A type's name may be qualified by its package, as in "url.Userinfo".
	// [New] refuses a type with any other such field, and its error has the line to paste here.
	Unstored []string
	// Verify makes GetOrLoad return [ErrLossy] if a loaded value would not come back unchanged, as Set
	// always does. Without it the value is returned but not stored, and OnError is called. With Verify,
	// it also counts as a change if an interface would come back with another type inside.
	Verify bool
	// NotFoundTTL is how long a loader's [ErrNotFound] is cached, which is known as negative caching.
	// Zero means that it is not cached.
	NotFoundTTL time.Duration
	// Timeout is the longest wait for one round trip to Redis. Zero means 1 second. The client's own
	// ReadTimeout and WriteTimeout apply too.
	Timeout time.Duration
	// LoadTimeout is how long a loader may run. Zero means 30 seconds.
	LoadTimeout time.Duration
	// MaxLoads limits how many loaders of this cache run at once in this process. Further loads wait,
	// for at most LoadTimeout. Zero means no limit.
	MaxLoads int
	// SourceLag is how far the source can be behind a write. Set it if loaders read from a replica.
	// For that long after a Delete, or after the end of its [Change], loads of the entry store nothing.
	// DeleteKey, Clear and ClearPrefix are repeated once when that time has passed.
	SourceLag time.Duration
	// MaxValueSize limits the size of an encoded value, in bytes, for writing and for reading. Zero
	// means 64 MiB.
	MaxValueSize int
	// OnError is called with the failures that are not returned to a caller, such as a loaded value
	// that could not be stored. If it is nil they are logged to slog, at a limited rate. It is called
	// from many goroutines, and must not block or call Close.
	OnError func(ctx context.Context, err error)
	// Observer is called around each operation and each run of a loader. It may be nil.
	Observer Observer

	// StaleWhileRevalidate is how long after its TTL GetOrLoad still returns a value at once. One
	// caller then refreshes the value in the background.
	StaleWhileRevalidate time.Duration
	// StaleIfError is how long after its TTL GetOrLoad still returns a value if the loader fails, or
	// is still running when the caller's deadline is near.
	StaleIfError time.Duration
	// StaleAfter is how long GetOrLoad waits for a load before it returns a value that StaleIfError
	// allows. Zero means until the caller's deadline is near.
	StaleAfter time.Duration
	// Tags lets entries have tags, by which they can be invalidated. A cache with Tags and a cache
	// without treat each other's entries as misses.
	Tags *Tags
	// Local also keeps entries in this process's memory. The zero value turns that off.
	Local LocalOptions

	// OutageTTL protects the source while Redis is unavailable. This process then keeps each loaded result
	// in memory for so long, or for its own TTL if that is shorter. It forgets a result when it writes or
	// removes that entry, and forgets all when Redis answers again. It does not notice the writes of other
	// processes meanwhile. The results use at most Local.MaxBytes, or 32 MiB if that is zero. Zero keeps none.
	OutageTTL time.Duration
	// Disabled is a switch for an incident. While it returns true, GetOrLoad and GetManyOrLoad neither read
	// nor store, not even in the memory of OutageTTL, and run their loaders within MaxLoads. All other calls
	// work as usual, so removals keep Redis correct for when the cache is on again. It is called once in each
	// loading call, from many goroutines. The Load method of an [sync/atomic.Bool] suits it. Nil means never.
	Disabled func() bool
	// Audit finds the writes that nobody has invalidated for. It is the share of hits, from 0 to 1, for which
	// the caller's loader is run in the background and its result compared with the cached one. A lasting
	// difference goes to OnError as [ErrMismatch]. An audit changes nothing and delays no caller, and a cache
	// runs only one at a time. 0.001 suits most services. Zero turns it off.
	Audit float64
}

// LocalOptions configure the local tier, which answers hits from this process's memory. Redis keeps
// it up to date through CLIENT TRACKING.
type LocalOptions struct {
	// MaxBytes limits the memory that the tier's entries use. A positive value turns the tier on.
	MaxBytes int64
	// TTL is the longest time that an entry stays in the tier. It never stays longer than in Redis.
	// Zero means 1 minute.
	TTL time.Duration
	// Shared gives every caller the same decoded value instead of a copy. That is faster, but no
	// caller may then change the value.
	Shared bool
}

// SchemaOf returns a value for [Options.Schema] that changes whenever the stored form of T does.
//
// It depends on the names, order, tags and kinds of the stored fields, at any depth. It ignores the
// names of types and packages, except for a type that marshals itself, and it cannot see what such
// a type's methods write. It is the same in every build, on every platform and in every later release.
func SchemaOf[T any]() string { return fields.Schema(reflect.TypeFor[T]()) }

// check returns an error that names each invalid option. Package conn checks Timeout.
func (o *Options) check() error {
	err := errors.Join(
		engine.CheckTTL("option TTL", o.TTL),
		errs.CheckDuration("option NotFoundTTL", o.NotFoundTTL),
		errs.CheckDuration("option StaleWhileRevalidate", o.StaleWhileRevalidate),
		errs.CheckDuration("option SourceLag", o.SourceLag),
		errs.CheckDuration("option StaleIfError", o.StaleIfError),
		errs.CheckDuration("option OutageTTL", o.OutageTTL),
		engine.CheckTTL("option Local.TTL", cmp.Or(o.Local.TTL, time.Minute)),
		checkNotNegative("LoadTimeout", o.LoadTimeout),
		checkNotNegative("StaleAfter", o.StaleAfter),
		checkNotNegative("MaxLoads", o.MaxLoads),
		checkNotNegative("MaxValueSize", o.MaxValueSize),
		checkNotNegative("Local.MaxBytes", o.Local.MaxBytes),
	)
	err = errors.Join(err, checkUnits(map[string]time.Duration{
		"TTL": o.TTL, "NotFoundTTL": o.NotFoundTTL, "Timeout": o.Timeout, "LoadTimeout": o.LoadTimeout, "SourceLag": o.SourceLag,
		"StaleWhileRevalidate": o.StaleWhileRevalidate, "StaleIfError": o.StaleIfError, "StaleAfter": o.StaleAfter, "Local.TTL": o.Local.TTL,
		"OutageTTL": o.OutageTTL,
	}))
	if math.IsNaN(o.Audit) || o.Audit < 0 || o.Audit > 1 {
		err = errors.Join(err, fmt.Errorf("option Audit is %v: want a share from 0 to 1, such as 0.001", o.Audit))
	}
	inRange := o.Jitter >= 0 && o.Jitter < 1 // This is false for NaN.
	if !inRange && o.Jitter != NoJitter {
		err = errors.Join(err, fmt.Errorf("option Jitter is %v: want at least 0 and below 1, or NoJitter", o.Jitter))
	}
	if o.StaleAfter > 0 && o.StaleIfError == 0 {
		err = errors.Join(err, errors.New("option StaleAfter needs StaleIfError, without which there is no old value to return"))
	}
	if len(o.Schema) > entry.MaxAttribute {
		err = errors.Join(err, fmt.Errorf("option Schema is %d bytes long: want at most %d", len(o.Schema), entry.MaxAttribute))
	}
	return err
}

// checkUnits returns an error for each of the named options that looks like a number without a unit.
func checkUnits(options map[string]time.Duration) (err error) {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		err = errors.Join(err, errs.CheckUnit("option "+name, options[name]))
	}
	return err
}

func checkNotNegative[N ~int | ~int64](name string, n N) error {
	if n < 0 {
		return fmt.Errorf("option %s is negative: %v", name, n)
	}
	return nil
}

// engineConfig checks o, and returns it with the defaults filled in.
func (o *Options) engineConfig() (engine.Config, error) {
	tags, err := o.Tags.engineFor(o.Prefix)
	config := engine.Config{
		Prefix:               o.Prefix,
		TTL:                  o.TTL,
		NotFoundTTL:          o.NotFoundTTL,
		Jitter:               max(cmp.Or(o.Jitter, 0.1), 0),
		Codec:                o.Codec,
		Schema:               o.Schema,
		Plain:                o.Plain,
		Verify:               o.Verify,
		Unstored:             o.Unstored,
		MaxValueSize:         cmp.Or(o.MaxValueSize, 64<<20),
		Timeout:              o.Timeout,
		LoadTimeout:          cmp.Or(o.LoadTimeout, 30*time.Second),
		SourceLag:            o.SourceLag,
		StaleWhileRevalidate: o.StaleWhileRevalidate,
		StaleIfError:         o.StaleIfError,
		StaleAfter:           o.StaleAfter,
		MaxLoads:             o.MaxLoads,
		Tags:                 tags,
		Local:                engine.LocalConfig(o.Local),
		OutageTTL:            o.OutageTTL,
		Disabled:             o.Disabled,
		Audit:                o.Audit,
		OnError:              o.OnError,
		Observer:             o.Observer,
		NewPanicError:        newPanicError,
	}
	if o.Codec == nil {
		config.Codec = codec.JSON{}
	}
	config.Local.TTL = min(cmp.Or(o.Local.TTL, time.Minute), errs.MaxDuration)
	return config, errors.Join(o.check(), err)
}

// Option changes one call. Each method says which options it takes, and returns an error for any other.
type Option func(settings) settings

type settings engine.CallOptions

// WithTTL gives the entry exactly this TTL, without jitter.
func WithTTL(d time.Duration) Option {
	return func(s settings) settings {
		s.TTL = d
		return s.with(engine.WithTTL)
	}
}

// KeepTTL keeps the entry's remaining TTL. A new entry gets the default TTL.
func KeepTTL() Option { return func(s settings) settings { return s.with(engine.KeepTTL) } }

// IfExists writes only if there is a fresh value already. Otherwise the call returns [ErrMiss].
func IfExists() Option { return func(s settings) settings { return s.with(engine.IfExists) } }

// IfKeyExists makes a [HashField] write or load only if the hash has at least one unexpired value.
// Otherwise the call returns [ErrMiss]. That keeps a slow request from bringing back a hash that
// has just been deleted, as by a logout.
func IfKeyExists() Option { return func(s settings) settings { return s.with(engine.IfKeyExists) } }

// WithTags gives the entries of a write or a load these tags, of which there can be 1,000. The cache
// must have [Options.Tags]. Update adds them to the tags that the entry already has.
//
// A load treats an entry that lacks one of these tags as a miss. The entry that replaces it has both
// the old tags and these.
func WithTags(names ...string) Option {
	return func(s settings) settings {
		if s.Tags == nil {
			s.Tags = names
		} else {
			s.Tags = slices.Concat(s.Tags, names)
		}
		return s.with(engine.WithTags)
	}
}

// WithOutcome makes GetOrLoad or GetManyOrLoad fill in o before it returns. That tells a handler whether
// its call was a hit, a stale hit or a miss, as for an X-Cache header. Each call needs an o of its own.
func WithOutcome(o *Outcome) Option {
	return func(s settings) settings {
		s.Outcome = o
		return s.with(engine.WithOutcome)
	}
}

func (s settings) with(option engine.OptionSet) settings {
	s.Given |= option
	return s
}

// apply collects the options of one call. The engine checks them.
func apply(opts []Option) engine.CallOptions {
	var s settings
	for _, opt := range opts {
		if opt == nil {
			s = s.with(engine.NilOption)
		} else {
			s = opt(s)
		}
	}
	return engine.CallOptions(s)
}
