package redistest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// instance is a real server's process and directory, which may outlive a test.
type instance struct {
	process *Process
	dir     string
	initial serverSettings
	// spent is set after a change that no command undoes: a stop, a freeze, or a slot that has moved.
	spent atomic.Bool
}

// serverSettings are what a test can change by a command, other than data.
type serverSettings struct {
	config map[string]string
	users  []string
}

func newInstance(t testing.TB, binary string, config ...string) *instance {
	t.Helper()
	dir, err := os.MkdirTemp("", "redistest")
	require.NoError(t, err)
	in := &instance{dir: dir}
	in.process, err = Launch(binary, dir, "", config...)
	if err != nil {
		require.NoError(t, errors.Join(err, os.RemoveAll(dir)))
	}
	return in
}

func (in *instance) connect() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: in.process.Addr, ReadTimeout: Patience, PoolSize: 1})
}

func settingsOf(admin *redis.Client) (serverSettings, error) {
	ctx := context.Background()
	config := admin.ConfigGet(ctx, "*")
	users := admin.ACLList(ctx)
	return serverSettings{config.Val(), users.Val()}, errors.Join(config.Err(), users.Err())
}

// remember notes the settings that reset restores.
func (in *instance) remember(t testing.TB) {
	t.Helper()
	admin := in.connect()
	defer admin.Close()
	var err error
	in.initial, err = settingsOf(admin)
	require.NoError(t, err)
}

// reset makes the server as it was at remember, or fails.
func (in *instance) reset() error {
	if in.spent.Load() {
		return errors.New("the server is spent")
	}
	admin := in.connect()
	defer admin.Close()
	now, err := settingsOf(admin)
	if err != nil {
		return err
	}
	if !slices.Equal(now.users, in.initial.users) {
		return errors.New("the ACL has changed")
	}

	// Connections go first, or a command that is still on its way could follow FLUSHALL.
	commands := [][]any{{"client", "kill", "type", "normal"}, {"client", "kill", "type", "pubsub"}, {"client", "unpause"}}
	for name, value := range in.initial.config {
		if now.config[name] != value {
			// This fails for replicaof, so a server that has become a replica is discarded.
			commands = append(commands, []any{"config", "set", name, value})
		}
	}
	commands = append(commands, []any{"flushall"}, []any{"script", "flush"}, []any{"config", "resetstat"})
	for _, command := range commands {
		if err := admin.Do(context.Background(), command...).Err(); err != nil {
			return fmt.Errorf("%v: %w", command, err)
		}
	}
	return os.RemoveAll(filepath.Join(in.dir, "dump.rdb")) // A Restart would load it.
}

func (in *instance) discard() {
	in.process.Stop()
	_ = os.RemoveAll(in.dir)
}
