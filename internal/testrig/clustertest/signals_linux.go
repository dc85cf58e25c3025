package clustertest

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

const (
	canSignal = true

	stopSignal     = syscall.SIGSTOP
	continueSignal = syscall.SIGCONT
)

// inOwnGroup keeps a terminal's Ctrl-C from a process, so that the rig decides how it
// ends. If the rig is killed, the process gets the signal on which Patroni stops its server.
func inOwnGroup(attributes *syscall.SysProcAttr) *syscall.SysProcAttr {
	attributes.Setpgid = true
	attributes.Pdeathsig = syscall.SIGTERM
	return attributes
}

// signal is content with a process that has ended.
func signal(pid int, sig syscall.Signal) error {
	err := syscall.Kill(pid, sig)
	if errors.Is(err, syscall.ESRCH) {
		return nil
	}
	return err
}

// statusOf returns a process's state, as ps shows it, and its parent. The state of one that is gone is "X".
func statusOf(pid int) (state string, parent int) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "X", 0
	}
	afterName := string(text[strings.LastIndexByte(string(text), ')')+1:])
	if _, err := fmt.Sscan(afterName, &state, &parent); err != nil {
		return "X", 0
	}
	return state, parent
}

func childrenOf(parent int) ([]int, error) {
	entries, err := os.ReadDir("/proc")
	var children []int
	for _, entry := range entries {
		pid, notPID := strconv.Atoi(entry.Name())
		if notPID != nil {
			continue
		}
		if _, itsParent := statusOf(pid); itsParent == parent {
			children = append(children, pid)
		}
	}
	return children, err
}

// commandOf returns a process's arguments, or nothing if it has ended.
func commandOf(pid int) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return string(text)
}
