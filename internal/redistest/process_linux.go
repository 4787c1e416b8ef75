package redistest

import (
	"os/exec"
	"syscall"
)

// endWithParent keeps a test binary that crashes or times out from leaving servers behind.
func endWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
