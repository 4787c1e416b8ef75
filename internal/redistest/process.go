// Package redistest gives tests and benchmarks miniredis, real servers, a Cluster,
// a Sentinel set, and ways to watch and break the traffic to them. Everything
// listens on loopback.
package redistest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// ServersVariable names the environment variable that lists server binaries,
// separated as in PATH, oldest first.
const ServersVariable = "TYPEDCACHE_SERVERS"

// Binaries returns the binaries that [ServersVariable] lists, or else redis-server if it is on PATH.
func Binaries() []string {
	if list := os.Getenv(ServersVariable); list != "" {
		return filepath.SplitList(list)
	}
	if path, err := exec.LookPath("redis-server"); err == nil {
		return []string{path}
	}
	return nil
}

// Version returns a binary's name and release, such as "redis-7.4".
func Version(binary string) (string, error) {
	out, err := exec.Command(binary, "--version").Output()
	fields := strings.Fields(string(out))
	if err != nil || len(fields) < 3 {
		return "", errors.Join(fmt.Errorf("%s --version printed %q", binary, out), err)
	}
	version := strings.TrimPrefix(fields[2], "v=")
	return strings.ToLower(fields[0]) + "-" + strings.TrimSuffix(version, filepath.Ext(version)), nil
}

// Process is a running server.
type Process struct {
	Addr   string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Launch starts binary in dir, on addr or, if that is empty, a free port. Each
// line of config is one directive, in which BUSPORT stands for another free port.
func Launch(binary, dir, addr string, config ...string) (p *Process, err error) {
	// Another process can take a free port before the server does.
	for range 5 {
		if p, err = launch(binary, dir, addr, config); err == nil {
			break
		}
	}
	return p, err
}

func launch(binary, dir, addr string, config []string) (*Process, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	if addr != "" {
		_, port, _ = net.SplitHostPort(addr)
	}
	bus, err := freePort()
	if err != nil {
		return nil, err
	}
	text := strings.Join(append([]string{"bind 127.0.0.1", "port " + port, `save ""`}, config...), "\n")
	file := filepath.Join(dir, "server.conf")
	if err := os.WriteFile(file, []byte(strings.ReplaceAll(text, "BUSPORT", bus)), 0o600); err != nil {
		return nil, err
	}
	p := &Process{Addr: "127.0.0.1:" + port, cmd: exec.Command(binary, file), exited: make(chan struct{})}
	if strings.Contains(text, "sentinel monitor") {
		p.cmd.Args = append(p.cmd.Args, "--sentinel")
	}
	log := &startLog{ready: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, log, log
	endWithParent(p.cmd)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	select {
	case <-log.ready:
		return p, nil
	case <-p.exited:
	case <-time.After(20 * time.Second):
		p.Stop()
	}
	return nil, fmt.Errorf("%s did not start:\n%s", binary, log.text)
}

// startLog waits until the server logs that it is ready, because an open port may belong to another process.
type startLog struct {
	text  []byte
	ready chan struct{}
	done  bool
}

func (l *startLog) Write(p []byte) (int, error) {
	if !l.done {
		l.text = append(l.text, p...)
		if l.done = bytes.Contains(l.text, []byte("Ready to accept")) || bytes.Contains(l.text, []byte("+monitor")); l.done {
			close(l.ready)
		}
	}
	return len(p), nil
}

// Stop kills the server and waits for it.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// freePort stays below the range that the system hands out, so that the port of a
// server that a test has stopped does not go to the next listener or connection.
func freePort() (port string, err error) {
	for range 100 {
		var l net.Listener
		port = strconv.Itoa(10_000 + rand.IntN(22_000))
		if l, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			return port, l.Close()
		}
	}
	return "", err
}
