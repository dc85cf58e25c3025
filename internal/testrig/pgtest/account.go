package pgtest

import "syscall"

// HandOver gives a folder to the account that servers run as, and returns the attributes that start a process as that account.
func HandOver(folder string) (*syscall.SysProcAttr, error) {
	a, err := unprivileged()
	if err != nil {
		return nil, err
	}
	return a.attributes(), a.own(folder)
}
