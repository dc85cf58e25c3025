package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/daybook/daybook/internal/testrig/relay"
)

// Node is a PostgreSQL server and the Patroni that runs it.
type Node struct {
	Name string
	URL  string // reaches this server alone, whatever its role

	port, apiPort int
	patroni       process
	stopped       []int // the processes that a fault holds still
	frozen        bool  // they are all of the node's
	relays        []*relay.Relay
	isCutOff      bool // they carry nothing
}

// Log returns all that Patroni and the server have logged.
func (n *Node) Log() (string, error) { return n.patroni.log() }

func (n *Node) dataFolder() string { return filepath.Join(n.patroni.folder, "data") }

// serverPID returns the server's first process, which Patroni does not keep as its child.
func (n *Node) serverPID() (pid int, running bool) {
	text, _ := os.ReadFile(filepath.Join(n.dataFolder(), "postmaster.pid")) // A stopped server has none.
	if _, err := fmt.Sscan(string(text), &pid); err != nil || pid <= 0 {
		return 0, false
	}
	// The file may be stale, and its number another program's.
	return pid, strings.Contains(commandOf(pid), n.dataFolder())
}

// freeze stops every process of the node. Its ports stay open, and nothing answers on them.
func (n *Node) freeze() error {
	n.frozen = true
	if !n.patroni.hasExited() {
		if err := n.stopTree(n.patroni.running.Pid); err != nil {
			return err
		}
	}
	if server, running := n.serverPID(); running {
		return n.stopTree(server)
	}
	return nil
}

// stopTree stops a parent before it looks for the children, so that it misses none.
func (n *Node) stopTree(pid int) error {
	if err := n.stop(pid); err != nil {
		return err
	}
	children, err := childrenOf(pid)
	for _, child := range children {
		err = errors.Join(err, n.stopTree(child))
	}
	return err
}

func (n *Node) stop(pid int) error {
	n.stopped = append(n.stopped, pid)
	if err := signal(pid, stopSignal); err != nil {
		return err
	}
	return awaitState(pid, "T", "Z", "X")
}

func awaitState(pid int, states ...string) error {
	return await(context.Background(), 5*time.Millisecond, func(context.Context) error {
		state, _ := statusOf(pid)
		if !slices.Contains(states, state) {
			return fmt.Errorf("process %d is in state %s, and not in one of %s", pid, state, states)
		}
		return nil
	})
}

// resume lets the stopped processes go on.
func (n *Node) resume() error {
	var err error
	for _, pid := range n.stopped {
		err = errors.Join(err, signal(pid, continueSignal))
	}
	n.stopped = nil
	return err
}

// kill ends every process of the node at one moment, as the loss of its machine would.
func (n *Node) kill() error {
	var err error
	if !n.frozen {
		err = n.freeze()
	}
	// Children go first, since a stopped parent keeps their IDs from being used again.
	for _, pid := range slices.Backward(n.stopped) {
		err = errors.Join(err, signal(pid, syscall.SIGKILL), awaitState(pid, "Z", "X"))
	}
	n.stopped, n.frozen = nil, false
	return errors.Join(err, n.patroni.kill())
}

// startEmpty keeps the data folder itself, by which a server finds and frees the shared memory of a killed one.
func (n *Node) startEmpty() error {
	entries, err := os.ReadDir(n.dataFolder())
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(n.dataFolder(), entry.Name())))
	}
	if err != nil {
		return err
	}
	return n.patroni.start()
}

// shutDown is kill, but lets a server that can still do so return its shared memory.
func (n *Node) shutDown() error {
	if n.patroni.running == nil {
		return nil
	}
	server, running := n.serverPID()
	if n.frozen || !running || n.patroni.hasExited() {
		return n.kill()
	}
	// Patroni would start the server again.
	err := errors.Join(n.resume(), n.stop(n.patroni.running.Pid))
	n.stopped = nil
	return errors.Join(err, signal(server, syscall.SIGQUIT), awaitState(server, "Z", "X"), n.kill())
}

// promotedAt returns when the server began its latest timeline, which is the first step of a promotion.
func (n *Node) promotedAt() (time.Time, error) {
	histories, _ := filepath.Glob(filepath.Join(n.dataFolder(), "pg_wal", "*.history")) // The pattern is well formed.
	if len(histories) == 0 {
		return time.Time{}, fmt.Errorf("%s has never been promoted", n.Name)
	}
	info, err := os.Stat(slices.Max(histories))
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}
