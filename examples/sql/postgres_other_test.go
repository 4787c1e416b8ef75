//go:build !linux

package shop_test

import "syscall"

func serverAttributes() *syscall.SysProcAttr { return nil }
