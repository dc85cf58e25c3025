//go:build !linux

package pgtest

import "syscall"

// account is who a server runs as: here, always the caller.
type account struct{}

func unprivileged() (account, error) { return account{}, nil }

func (account) own(string) error { return nil }

func (account) attributes() *syscall.SysProcAttr { return nil }
