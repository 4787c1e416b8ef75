package shop_test

import (
	"os"
	"syscall"
)

// serverAttributes run a program as nobody in place of root. A test binary that
// crashes or times out leaves no server behind.
func serverAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attributes
}
