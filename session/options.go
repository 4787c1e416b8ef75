package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
)

const (
	// maxTextSize bounds a user, a device and a field's name, which each request fetches.
	maxTextSize = 4 << 10
)

// Options configure a Manager. Only Prefix is required.
type Options struct {
	// Prefix begins each Redis key. It must have no braces, which would take the
	// place of the keys' own Cluster hash tag.
	Prefix string
	// Idle ends a session that is not used for this long; 0 means 30m.
	Idle time.Duration
	// Lifetime ends a session however much it is used, counted from its start or
	// its Login; 0 means 12h.
	Lifetime time.Duration
	// MaxPerUser is how many sessions a user may have. One more Login ends the
	// least recently used; 0 means 100.
	MaxPerUser int
	// Codec encodes the fields' values; nil means codec.JSON{}.
	Codec codec.Codec
	// Plain stores a struct without the list of its fields, and ignores any such list.
	Plain bool
	// Unstored is as in typedcache.Options. A Field whose type has another field that
	// would not be stored refuses each write, with the line to paste.
	Unstored []string
	// MaxValueSize limits the encoded bytes of one value; 0 means 1 MiB. A session's
	// values together may take 16 MiB, or four times this if that is more.
	MaxValueSize int
	// Timeout is the longest wait for one exchange with Redis; 0 means 1s.
	Timeout time.Duration
	// Cookie describes the cookie that Middleware reads and sets.
	Cookie CookieOptions
	// OnError is told of the failures that no caller is told of; nil logs them to
	// slog, throttled. It is called from many goroutines, and must neither block nor
	// use the request's Session.
	OnError func(ctx context.Context, err error)
	// Observer is told of each call of a Manager, Session or Field that may go to Redis.
	// ErrAnonymous is no error to it. Like OnError, it must not use the request's Session.
	Observer typedcache.Observer
}

// withDefaults checks o and fills in its zero values. Timeout is left to package conn.
func (o Options) withDefaults() (Options, error) {
	problems := []error{errs.CheckDuration("option Idle", o.Idle), errs.CheckDuration("option Lifetime", o.Lifetime)}
	if o.Prefix == "" {
		problems = append(problems, errors.New("option Prefix is empty"))
	}
	if strings.ContainsAny(o.Prefix, "{}") {
		problems = append(problems, fmt.Errorf("option Prefix %q has a brace: the keys have a hash tag of their own", o.Prefix))
	}
	if o.MaxPerUser < 0 {
		problems = append(problems, fmt.Errorf("option MaxPerUser is negative: %d", o.MaxPerUser))
	}
	if o.MaxValueSize < 0 {
		problems = append(problems, fmt.Errorf("option MaxValueSize is negative: %d", o.MaxValueSize))
	}
	if o.Codec == nil {
		o.Codec = codec.JSON{}
	}
	o.Idle = cmp.Or(o.Idle, 30*time.Minute)
	o.Lifetime = cmp.Or(o.Lifetime, 12*time.Hour)
	o.MaxPerUser = cmp.Or(o.MaxPerUser, 100)
	o.MaxValueSize = cmp.Or(o.MaxValueSize, 1<<20)
	o.Cookie = o.Cookie.withDefaults()
	return o, errors.Join(append(problems, o.Cookie.check())...)
}

// maxSessionSize bounds all of a session's values. Redis holds no value over 512 MiB.
func (o Options) maxSessionSize() int64 {
	return max(16<<20, 4*int64(min(o.MaxValueSize, 512<<20)))
}

// LoginOptions describe one login.
type LoginOptions struct {
	// Device is shown by List, and may be the User-Agent. It has 4 KiB at most.
	Device string
	// Idle and Lifetime replace those of Options for this session, unless they are 0.
	Idle, Lifetime time.Duration
	// Remember makes the cookie outlive the browser, until the end of Lifetime and for 400
	// days at most. Idle then defaults to the Lifetime, and not to that of Options.
	Remember bool
}

func (o LoginOptions) withDefaults(defaults *Options) LoginOptions {
	o.Lifetime = cmp.Or(o.Lifetime, defaults.Lifetime)
	if o.Remember {
		o.Idle = cmp.Or(o.Idle, o.Lifetime)
	}
	o.Idle = cmp.Or(o.Idle, defaults.Idle)
	return o
}

func (o LoginOptions) check() error {
	return errors.Join(
		errs.CheckDuration("LoginOptions.Idle", o.Idle),
		errs.CheckDuration("LoginOptions.Lifetime", o.Lifetime),
		checkSize("LoginOptions.Device", o.Device),
	)
}

func checkName(what, name string) error {
	if name == "" {
		return fmt.Errorf("%s is empty", what)
	}
	return checkSize(what, name)
}

func checkSize(what, text string) error {
	if len(text) > maxTextSize {
		return fmt.Errorf("%w: %s has %d bytes: want at most %d", typedcache.ErrTooLarge, what, len(text), maxTextSize)
	}
	return nil
}
