package shop_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

// postgresVariable names the directory that holds postgres, initdb and pg_basebackup.
const postgresVariable = "TYPEDCACHE_POSTGRES"

// nobody is the user and the group that run PostgreSQL for root, as which it refuses to run.
const nobody = 65534

// postgres is a primary on loopback, which all the tests share, and its replicas.
type postgres struct {
	bin, dir string
	password string // Other users of the machine can reach the port.
	addr     string // This is the primary's address.

	mu    sync.Mutex
	stops []func()
}

var (
	shared      postgres
	startShared = sync.OnceValue(shared.start)
)

func TestMain(m *testing.M) {
	defer shared.close()
	m.Run()
}

func needPostgres(t *testing.T) *postgres {
	t.Helper()
	if os.Getenv(postgresVariable) == "" && os.Getenv("TYPEDCACHE_REQUIRE_SERVERS") == "" {
		t.Skipf("needs PostgreSQL: set %s to the directory of its programs", postgresVariable)
	}
	require.NoError(t, startShared())
	return &shared
}

func (p *postgres) start() error {
	if err := p.prepare(); err != nil {
		return err
	}
	data := filepath.Join(p.dir, "primary")
	err := p.run("initdb", "--pgdata", data, "--username=shop", "--pwfile=password", "--auth=password", "--no-sync", "--no-locale")
	if err != nil {
		return err
	}
	p.addr, err = p.serve(data)
	return err
}

// prepare makes the servers' directory, and sees that their user can reach it and the programs.
func (p *postgres) prepare() (err error) {
	if os.Getenv(postgresVariable) == "" {
		return fmt.Errorf("no PostgreSQL: set %s to the directory of its programs", postgresVariable)
	}
	p.bin, err = filepath.Abs(os.Getenv(postgresVariable))
	if err != nil {
		return err
	}
	// Root's TMPDIR may be closed to others.
	p.dir, err = os.MkdirTemp("/tmp", "pg-")
	if err != nil {
		return err
	}
	p.password = rand.Text()
	err = os.WriteFile(filepath.Join(p.dir, "password"), []byte(p.password), 0o600)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	if err := p.giveToNobody(); err != nil {
		return err
	}
	if err := p.run("postgres", "--version"); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err := p.copyInstallation(); err != nil {
		return err
	}
	return p.giveToNobody()
}

// copyInstallation takes PostgreSQL out of a directory that is closed to others, such as root's home.
// conda-forge's programs have the path of their installation written in them, so those of
// the copy get its path instead, padded to the same length.
func (p *postgres) copyInstallation() error {
	from, to := filepath.Dir(p.bin), filepath.Join(p.dir, "i")
	if len(to) > len(from) {
		return fmt.Errorf("the user nobody cannot run the programs in %s: install them elsewhere", p.bin)
	}
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		return err
	}
	p.bin = filepath.Join(to, filepath.Base(p.bin))
	padded := strings.Repeat("/", len(from)-len(to)) + to
	for _, name := range []string{"initdb", "postgres"} {
		path := filepath.Join(p.bin, name)
		program, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := os.WriteFile(path, bytes.ReplaceAll(program, []byte(from), []byte(padded)), 0o700); err != nil {
			return err
		}
	}
	return nil
}

func (p *postgres) giveToNobody() error {
	return filepath.WalkDir(p.dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nobody, nobody))
	})
}

func (p *postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, serverAttributes()
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + p.dir, "LC_ALL=C", "TZ=GMT"}
	return cmd
}

func (p *postgres) run(program string, args ...string) error {
	if out, err := p.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

// serve starts a server on data, and returns its address.
func (p *postgres) serve(data string) (addr string, err error) {
	// Another process can take a free port before the server does.
	for range 5 {
		addr, err = freeAddr()
		if err == nil {
			err = p.serveAt(data, addr)
		}
		if err == nil {
			break
		}
	}
	return addr, err
}

func (p *postgres) serveAt(data, addr string) error {
	host, port, _ := net.SplitHostPort(addr)
	cmd := p.command("postgres", "-D", data, "-h", host, "-p", port,
		"--unix_socket_directories=", "--fsync=off", "--shared_buffers=16MB", "--wal_keep_size=256MB")
	log, err := os.Create(data + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	running, exited := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait()
		exited()
	}()
	p.mu.Lock()
	p.stops = append(p.stops, func() {
		_ = cmd.Process.Signal(syscall.SIGQUIT) // PostgreSQL then ends its children, and writes no checkpoint.
		<-running.Done()
	})
	p.mu.Unlock()

	// The server's own word, since an open port may be another's.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		hasExited := running.Err() != nil
		said, _ := os.ReadFile(log.Name())
		if strings.Contains(string(said), "database system is ready to accept") {
			return nil
		}
		if hasExited || time.Now().After(deadline) {
			return fmt.Errorf("postgres did not start:\n%s", said)
		}
	}
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// replica starts a copy of the primary as it is now, which applies later commits after delay.
func (p *postgres) replica(t *testing.T, delay time.Duration) (addr string) {
	t.Helper()
	data := filepath.Join(p.dir, "replica-"+rand.Text())
	require.NoError(t, p.run("pg_basebackup", "--dbname", p.url(p.addr), "--pgdata", data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"))
	addr, err := p.serve(data)
	require.NoError(t, err)
	p.setDelay(t, addr, delay)
	return addr
}

// setDelay also applies to the commits that the replica at addr is holding back.
func (p *postgres) setDelay(t *testing.T, addr string, delay time.Duration) {
	t.Helper()
	conn := connect(t, p.url(addr))
	execute(t, conn, fmt.Sprintf("ALTER SYSTEM SET recovery_min_apply_delay = %d", delay.Milliseconds()))
	execute(t, conn, "SELECT pg_reload_conf()")
	// The server signals all its processes at once.
	awaitTrue(t, conn, "SELECT current_setting('recovery_min_apply_delay')::interval = $1", delay)
}

func (p *postgres) url(addr string) string {
	return fmt.Sprintf("postgres://shop:%s@%s/postgres?sslmode=disable", p.password, addr)
}

func (p *postgres) close() {
	for _, stop := range p.stops {
		stop()
	}
	_ = os.RemoveAll(p.dir)
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func execute(t *testing.T, conn *pgx.Conn, query string, args ...any) {
	t.Helper()
	_, err := conn.Exec(t.Context(), query, args...)
	require.NoError(t, err)
}

func awaitTrue(t *testing.T, conn *pgx.Conn, query string, args ...any) {
	t.Helper()
	redistest.Eventually(t, query, func() (isTrue bool) {
		require.NoError(t, conn.QueryRow(t.Context(), query, args...).Scan(&isTrue))
		return isTrue
	})
}
