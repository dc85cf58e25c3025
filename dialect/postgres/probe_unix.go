//go:build unix

package postgres

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// inputProbe returns a function that reports, without waiting or reading, whether conn has data or has ended.
func inputProbe(conn net.Conn) func() bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return func() bool { return false } // A caller's own dialer made it.
	}
	raw, err := socket.SyscallConn()
	var ready int
	watched := make([]unix.PollFd, 1)
	poll := func(fd uintptr) {
		watched[0] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
		ready, _ = unix.Poll(watched, 0) // On failure it is -1, and a ping decides.
	}
	return func() bool { return err != nil || raw.Control(poll) != nil || ready != 0 }
}
