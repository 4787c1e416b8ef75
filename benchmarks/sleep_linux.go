package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleeper waits on a timerfd. On Linux, [time.Sleep] takes at least a millisecond when the
// process is otherwise idle, which would double a delay of 0.5 ms.
type sleeper struct {
	fd   int
	file *os.File
}

func newSleeper() sleeper {
	fd := must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC))
	return sleeper{fd, os.NewFile(uintptr(fd), "timer")}
}

// sleep waits for d, which must be positive.
func (s sleeper) sleep(d time.Duration) {
	check(unix.TimerfdSettime(s.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil))
	var expirations [8]byte
	must(s.file.Read(expirations[:]))
}

func (s sleeper) close() { _ = s.file.Close() }
