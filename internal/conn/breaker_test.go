package conn

import (
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/errs"
)

func TestBreaker_OpensAfterThreeFailuresOnAFrozenServer(t *testing.T) {
	for name, fail := range map[string]func(f *fakeServer){
		"in a row": func(f *fakeServer) {
			for range 3 {
				f.Do(ctx, get("k"))
			}
		},
		"at once":    func(f *fakeServer) { together(3, func(int) { f.Do(ctx, set("k", 1)) }) },
		"in a crowd": func(f *fakeServer) { together(500, func(int) { f.Do(ctx, get("k")) }) },
	} {
		t.Run(name, func(t *testing.T) {
			withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
				require.NoError(t, f.Do(ctx, get("k")).Err)
				f.set(func() { f.frozen = true })
				fail(f)
				assert.ErrorIs(t, f.Do(ctx, get("k")).Err, errSkipped)
				assert.ErrorIs(t, f.Do(ctx, set("k", 1)).Err, errSkipped)
				assert.True(t, f.BreakerOpen())
				assert.True(t, f.Skips(ctx, "k"))
				assert.False(t, f.Skips(IgnoringBreaker(ctx), "k"))
				assert.False(t, f.user(t, New, time.Hour).BreakerOpen(), "a longer Timeout still waits")

				f.takeTrips()
				assert.Error(t, f.Do(IgnoringBreaker(ctx), set("retry", 1)).Err)
				assert.Contains(t, slices.Concat(f.takeTrips()...), "set retry")

				f.set(func() { f.frozen = false })
				time.Sleep(f.Timeout() + 2*probeInterval)
				assert.False(t, f.BreakerOpen())
				assert.NoError(t, f.Do(ctx, get("k")).Err)
			})
		})
	}
}

func TestBreaker_OpensForShortDeadlinesOnAFrozenServer(t *testing.T) {
	withFake(t, time.Minute, func(t *testing.T, f *fakeServer) {
		f.frozen = true
		for range 4 {
			require.ErrorIs(t, within(20*time.Millisecond, f, get("k")), errs.ErrUnavailable)
		}
		assert.ErrorIs(t, within(20*time.Millisecond, f, get("k")), errSkipped)
	})
}

func TestBreaker_IsNotOpenedByOtherCallersShortDeadlines(t *testing.T) {
	for _, timeout := range []time.Duration{100 * time.Millisecond, time.Second} {
		withFake(t, timeout, func(t *testing.T, f *fakeServer) {
			require.NoError(t, f.Do(ctx, get("k")).Err)
			f.set(func() { f.latency = 70 * time.Millisecond })
			together(11, func(i int) {
				for round := range 50 {
					if i > 0 {
						assert.Error(t, within(10*time.Millisecond, f, set("k", 1)))
						continue
					}
					time.Sleep(time.Duration(60+round) * time.Millisecond)
					assert.NoError(t, f.Do(ctx, get("k")).Err)
				}
			})
		})
	}
}

func TestBreaker_IsNotOpenedByHugeKeys(t *testing.T) {
	withFake(t, 100*time.Millisecond, func(t *testing.T, f *fakeServer) {
		f.rate = 5 << 20
		huge := get(strings.Repeat("k", 900_000))
		for _, atOnce := range []int{1, 1, 1, 3, 50} {
			together(atOnce, func(int) { assert.Error(t, f.Do(ctx, huge).Err) })
			require.NoError(t, f.Do(ctx, get("k")).Err)
		}
		assert.Contains(t, slices.Concat(f.takeTrips()...), "exists typedcache:probe:0")
	})
}

func TestProbe_EndsWhenNobodyUsesTheNode(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.frozen = true
		require.Error(t, f.Do(ctx, get("k")).Err)
		time.Sleep(probeIdleLimit + 2*f.Timeout())
		f.takeTrips()
		time.Sleep(time.Minute)
		assert.Empty(t, f.takeTrips())
	})
}

func TestErrors_AreClassifiedByTheStartOfTheReply(t *testing.T) {
	const old = "ERR Error running script (call to f_4cb9): @user_script:1: "
	c := open(t, redis.NewClient(&redis.Options{}), 0)
	for text, want := range map[string]error{
		"NOREPLICAS Not enough good replicas to write.":                  errs.ErrUnavailable,
		"MISCONF Redis is configured to save RDB snapshots":              errs.ErrUnavailable,
		old + "@user_script: 1: -MISCONF Errors writing to the AOF file": errs.ErrUnavailable,
		"Out of memory":                                                         errs.ErrOutOfMemory,
		old + "-ERR Out of memory":                                              errs.ErrOutOfMemory,
		"upstream failure":                                                      errs.ErrUnavailable,
		"no upstream host":                                                      errs.ErrUnavailable,
		"ERR max number of clients reached":                                     errs.ErrUnavailable,
		"BUSY Redis is busy running a script.":                                  errs.ErrUnavailable,
		old + "@user_script: 1: -OOM command not allowed":                       errs.ErrOutOfMemory,
		"ERR OOM command not allowed script: 4cb9, on @user_script:1.":          errs.ErrOutOfMemory,
		"ERR unknown command 'hpttl', with args beginning with: 'BUSY secret' ": ErrUnknownCommand,
		"NOPERM User app has no permissions to access the 'BUSY secret' key":    nil,
		"NOPERM User app has no permissions to access the 'OOM secret' key":     nil,
		"BUSYKEY Target key name already exists.":                               nil,
	} {
		err := c.publicError(ctx, refusal(text))
		for _, kind := range []error{errs.ErrUnavailable, errs.ErrOutOfMemory, ErrUnknownCommand} {
			assert.Equal(t, errors.Is(want, kind), errors.Is(err, kind), "%s as %v", text, kind)
		}
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestBreaker_IsNotOpenedByAnotherUsersShortTimeout(t *testing.T) {
	withFake(t, 100*time.Millisecond, func(t *testing.T, f *fakeServer) {
		f.latency = 70 * time.Millisecond
		brief := f.user(t, New, 10*time.Millisecond)
		for range 5 {
			for range 50 {
				assert.Error(t, brief.Do(ctx, get("k")).Err)
				time.Sleep(10 * time.Millisecond)
			}
			assert.NoError(t, f.Do(ctx, get("k")).Err)
		}
	})
}

func TestBreaker_IsSharedByAllUsers(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.frozen = true
		together(3, func(int) { f.Do(ctx, get("k")) })
		assert.ErrorIs(t, f.user(t, NewForCache, time.Second).Do(ctx, get("k")).Err, errSkipped)
	})
}

func TestErrors_AResetIsAHangUpOnEverySystem(t *testing.T) {
	const windowsReset, windowsAbort = syscall.Errno(10054), syscall.Errno(10053)
	for _, errno := range []syscall.Errno{syscall.ECONNRESET, syscall.EPIPE, windowsReset, windowsAbort} {
		assert.True(t, hungUp(&net.OpError{Op: "read", Err: os.NewSyscallError("wsarecv", errno)}), errno)
	}
	assert.False(t, hungUp(&net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}))
}

func TestBreaker_IsNotOpenedByPausedWrites(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.paused = true
		for _, callers := range []int{1, 1, 1, 500} {
			together(callers, func(i int) { assert.Error(t, f.Do(ctx, []Cmd{set("k", 1), scripted("k")}[i%2]).Err) })
			require.False(t, f.BreakerOpen())
		}
		assert.NoError(t, within(10*time.Millisecond, f, get("k")))
	})
}
