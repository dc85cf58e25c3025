package workload

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/ncruces/go-sqlite3"
)

// PoolSize is the connections to PostgreSQL of a contender that commits on its callers' goroutines.
const PoolSize = 32

// sharedPragmas are the settings that a baseline copies from Daybook's writer: the first two
// for equal durability, and the others because any program could tune SQLite in the same way.
var sharedPragmas = []string{"synchronous", "fullfsync", "cache_size", "wal_autocheckpoint"}

// OpenEngine opens the file, without Daybook, on the engine that dialect/sqlite uses. The file is already in WAL mode.
func (s *Scratch) OpenEngine(ctx context.Context) (*sqlite3.Conn, error) {
	conn, err := sqlite3.Open(s.Path)
	if err != nil {
		return nil, err
	}
	s.AtClose(conn.Close)
	if err := conn.BusyTimeout(time.Minute); err != nil {
		return nil, err
	}
	for _, name := range sharedPragmas {
		value, err := s.QueryText(ctx, "PRAGMA "+name)
		if err != nil {
			return nil, err
		}
		if err := conn.Exec("PRAGMA " + name + " = " + value); err != nil {
			return nil, err
		}
	}
	return conn, nil
}

// OpenPool connects to PostgreSQL without Daybook.
func (s *Scratch) OpenPool(ctx context.Context) (*pgxpool.Pool, error) {
	// pgx knows the scheme only in lower case.
	_, rest, _ := strings.Cut(s.URL, ":")
	config, err := pgxpool.ParseConfig("postgres:" + rest)
	if err != nil {
		return nil, err
	}
	// A server that has few connections to spare is given its limit in the URL.
	if !strings.Contains(rest, "pool_max_conns=") {
		config.MaxConns = PoolSize
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	s.AtClose(func() error {
		pool.Close()
		return nil
	})
	return pool, nil
}
