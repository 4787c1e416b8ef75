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

// maxTextSize is the most bytes in a user, a device or a field's name. Every request fetches them.
const maxTextSize = 4 << 10

// Options configure a [Manager]. Only Prefix is required.
type Options struct {
	// Prefix begins each Redis key. It must not contain braces, because they would replace the
	// keys' own Cluster hash tag.
	Prefix string
	// Idle is how long a session may go unused before it ends. The default is 30 minutes.
	Idle time.Duration
	// Lifetime is the longest that a session lasts, however much it is used. It counts from the
	// login, or from the first write of an anonymous session. The default is 12 hours.
	Lifetime time.Duration
	// MaxPerUser is the most sessions that one user may have. One more login ends the least
	// recently used. The default is 100.
	MaxPerUser int
	// Codec encodes the values of fields. The default is [codec.JSON].
	Codec codec.Codec
	// Plain stores a struct without the list of its fields, and ignores that list in stored values.
	// The list is what detects a renamed field, so set Plain only if another program must read the
	// stored bytes.
	Plain bool
	// Unstored names the struct fields that the codec may leave out, as
	// [typedcache.Options.Unstored] does. If a Field's type has any other struct field that would
	// be lost, each write fails with an error that shows what to add here.
	Unstored []string
	// MaxValueSize is the most bytes in one encoded value. The default is 1 MiB. All of a session's
	// values together may have 16 MiB, or four times MaxValueSize if that is more.
	MaxValueSize int
	// Timeout is the longest wait for one round trip to Redis. The default is one second.
	Timeout time.Duration
	// Cookie describes the cookie that [Manager.Middleware] reads and sets.
	Cookie CookieOptions
	// OnError is called with the failures that are not returned to any caller. By default they are
	// logged to [log/slog], at a limited rate. It is called from many goroutines. It must not
	// block, and must not use the request's Session.
	OnError func(ctx context.Context, err error)
	// Observer is called around each method of a Manager, Session or Field that may use Redis. It
	// does not see [ErrAnonymous] as an error. It must not use the request's Session.
	Observer typedcache.Observer
}

// withDefaults checks o and fills in the defaults. Package conn has the default of Timeout.
func (o Options) withDefaults() (Options, error) {
	problems := []error{
		checkDuration("option Idle", o.Idle),
		checkDuration("option Lifetime", o.Lifetime),
		errs.CheckUnit("option Timeout", o.Timeout),
	}
	if o.Prefix == "" {
		problems = append(problems, errors.New("option Prefix is empty"))
	}
	if strings.ContainsAny(o.Prefix, "{}") {
		problems = append(problems, fmt.Errorf("option Prefix %q has a brace, which would replace the Cluster hash tag of the sessions' keys", o.Prefix))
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

// maxSessionSize returns the most bytes that all of a session's values may have together. A
// MaxValueSize above 512 MiB adds nothing, since Redis refuses larger values.
func (o Options) maxSessionSize() int64 {
	return max(16<<20, 4*int64(min(o.MaxValueSize, 512<<20)))
}

// LoginOptions configure one call of [Session.Login]. The zero value suits most logins.
type LoginOptions struct {
	// Device describes the client in [Info.Device], so that users can recognize their sessions. The
	// User-Agent header is a common choice. It may have up to 4 KiB.
	Device string
	// Idle replaces [Options.Idle] for this session, unless it is 0.
	Idle time.Duration
	// Lifetime replaces [Options.Lifetime] for this session, unless it is 0.
	Lifetime time.Duration
	// Remember makes the browser keep the cookie after it closes, until the session's Lifetime ends
	// and for at most 400 days. Idle then defaults to the Lifetime instead of [Options.Idle].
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
		checkDuration("LoginOptions.Idle", o.Idle),
		checkDuration("LoginOptions.Lifetime", o.Lifetime),
		checkSize("LoginOptions.Device", o.Device),
	)
}

func checkDuration(name string, d time.Duration) error {
	return cmp.Or(errs.CheckDuration(name, d), errs.CheckUnit(name, d))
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
