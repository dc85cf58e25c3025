//go:build !linux

package clustertest

import (
	"errors"
	"syscall"
)

// Elsewhere the package compiles, and Start refuses.
const (
	canSignal = false

	stopSignal     = syscall.Signal(0)
	continueSignal = syscall.Signal(0)
)

func inOwnGroup(attributes *syscall.SysProcAttr) *syscall.SysProcAttr { return attributes }
func signal(int, syscall.Signal) error                                { return errors.ErrUnsupported }
func statusOf(int) (state string, parent int)                         { return "X", 0 }
func childrenOf(int) ([]int, error)                                   { return nil, errors.ErrUnsupported }
func commandOf(int) string                                            { return "" }
