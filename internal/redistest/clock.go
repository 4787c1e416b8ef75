package redistest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// shiftTTLs takes ARGV[1] milliseconds off every key's and every field's TTL.
const shiftTTLs = `
local function less(ttl) return string.format('%d', math.max(ttl - ARGV[1], 0)) end
for _, key in ipairs(redis.call('KEYS', '*')) do
  if ARGV[2] == '1' and redis.call('TYPE', key).ok == 'hash' then
    for _, field in ipairs(redis.call('HKEYS', key)) do
      local ttl = redis.call('HPTTL', key, 'FIELDS', 1, field)[1]
      if ttl >= 0 and less(ttl) == '0' then
        redis.call('HDEL', key, field)
      elseif ttl >= 0 then
        redis.call('HPEXPIRE', key, less(ttl), 'FIELDS', 1, field)
      end
    end
  end
  local ttl = redis.call('PTTL', key)
  if ttl >= 0 then redis.call('PEXPIRE', key, less(ttl)) end
end
return 1`

// Advance moves the clock, backwards too. A real server's clock cannot be set, so there
// it shortens all TTLs, and changes what TIME returns in the scripts that the
// Server's clients send.
func (s *Server) Advance(d time.Duration) {
	s.t.Helper()
	s.clock.moving.Lock()
	defer s.clock.moving.Unlock()
	if !s.Real() {
		s.mini.Advance(d)
		return
	}
	s.clock.mu.Lock()
	s.clock.offset += d
	s.clock.mu.Unlock()
	require.NoError(s.t, s.Admin.Eval(context.Background(), shiftTTLs, nil, d.Milliseconds(), s.FieldExpiry()).Err())
}

// HoldClock makes TIME stand still between calls to Advance, as on miniredis.
// A real server's TTLs run on.
func (s *Server) HoldClock() {
	s.clock.mu.Lock()
	defer s.clock.mu.Unlock()
	if s.Real() {
		s.clock.stoppedAt = time.Now().Truncate(time.Second)
	}
}

type scriptClock struct {
	moving sync.RWMutex // It keeps a command from seeing half of an Advance.

	mu        sync.Mutex
	offset    time.Duration
	stoppedAt time.Time
	sources   map[string]string // It maps the SHA-1 of each script to its source.
}

func (c *scriptClock) hook() Hook {
	return func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		c.moving.RLock()
		defer c.moving.RUnlock()
		for _, cmd := range cmds {
			if name := cmd.Name(); name == "eval" || name == "evalsha" {
				c.rewrite(cmd.Args())
			}
		}
		return send()
	}
}

func (c *scriptClock) rewrite(args []any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sources == nil {
		c.sources = map[string]string{}
	}
	source, _ := args[1].(string)
	if args[0] == "eval" {
		c.sources[redis.NewScript(source).Hash()] = source
	} else {
		source = c.sources[source]
	}
	const call = "redis.call('TIME')"
	if c.offset == 0 && c.stoppedAt.IsZero() || !strings.Contains(source, call) {
		return
	}
	now := fmt.Sprintf("time[1] * 1e6 + time[2] + %d", c.offset.Microseconds())
	if !c.stoppedAt.IsZero() {
		now = fmt.Sprint(c.stoppedAt.Add(c.offset).UnixMicro())
	}
	moved := fmt.Sprintf("(function(time) local us = %s return {math.floor(us / 1e6), us %% 1e6} end)(%s)", now, call)
	args[0], args[1] = "eval", strings.ReplaceAll(source, call, moved)
}
