package postgres

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
)

// writeChunk is the most that is written between two signs of progress.
const writeChunk = 64 << 10

// countingSocket lets the watchdog tell a slow link from a silent one.
type countingSocket struct {
	net.Conn
	progress atomic.Int64
}

func countingDialer(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		limitUnsent(conn)
		return &countingSocket{Conn: conn}, nil
	}
}

func (s *countingSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.progress.Add(int64(n))
	return n, err
}

func (s *countingSocket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = s.Conn.Write(p[written:min(written+writeChunk, len(p))])
		written += n
		s.progress.Add(int64(n))
	}
	return written, err
}

// unwrapSocket returns what lies under TLS and counting, with its count. On a caller's pool nothing has counted yet.
func unwrapSocket(conn net.Conn) (socket net.Conn, progress *atomic.Int64) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	if counting, ok := conn.(*countingSocket); ok {
		return counting.Conn, &counting.progress
	}
	return conn, new(atomic.Int64)
}
