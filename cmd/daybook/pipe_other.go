//go:build !windows

package main

import "syscall"

const errBrokenPipe = syscall.EPIPE
