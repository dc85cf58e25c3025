package postgres

import (
	"net"

	"golang.org/x/sys/unix"
)

// limitUnsent makes writes keep pace with the link. Otherwise the kernel may take
// megabytes at once, and the time that it spends sending them looks like silence.
// Bytes in flight are not limited, so a fast link stays fast.
func limitUnsent(conn net.Conn) {
	socket, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	// The connection works without the limit too.
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, writeChunk)
	})
}
