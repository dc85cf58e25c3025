// Package postgres keeps Daybook's stores in PostgreSQL 15 or later, through
// pgx. Importing it registers postgres:// and postgresql:// URLs, which are read
// as pgx reads them, PG* variables and pool_* parameters included.
//
// A batch is one round trip. Statements are prepared once for each connection;
// behind a pooler in transaction mode, add default_query_exec_mode=exec to the URL.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/driver"
)

func init() {
	driver.Register("postgres", openURL)
	driver.Register("postgresql", openURL)
}

func openURL(ctx context.Context, url string) (driver.Conn, driver.Dialect, error) {
	scheme, rest, _ := strings.Cut(url, ":")
	if !strings.HasPrefix(rest, "//") {
		return nil, driver.Dialect{}, errors.New("postgres: the URL must start with postgres://")
	}
	conn, err := Open(ctx, strings.ToLower(scheme)+":"+rest)
	if err != nil {
		return nil, driver.Dialect{}, err
	}
	return conn, Dialect(), nil
}

// Dialect returns the dialect of a [Conn].
func Dialect() driver.Dialect { return driver.Postgres() }

// Conn is a driver.Conn and a driver.Notifier on a pool of connections. It is safe for concurrent use.
//
// Its rows hold integers as int64, floats as float64, booleans as bool, and any other type as its text.
type Conn struct {
	pool      *pgxpool.Pool
	ownsPool  bool
	closed    atomic.Bool
	announcer *announcer
	listener  *listener
}

// Open connects to the database that url names. The caller closes the Conn.
func Open(ctx context.Context, url string) (*Conn, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("postgres: %w", unreachable(ctx, err))
	}
	c := New(pool)
	c.ownsPool = true
	return c, nil
}

// New returns a Conn on the caller's pool, which stays the caller's to close.
// While anything follows a log, one more connection is open beside the pool's.
func New(pool *pgxpool.Pool) *Conn {
	c := &Conn{pool: pool, listener: newListener(pool)}
	c.announcer = newAnnouncer(c.run)
	return c
}

// Execute implements driver.Executor.
func (c *Conn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	return only(c.runIfOpen(ctx, autocommit, []driver.Statement{s}))
}

// Transact implements driver.Transactor.
func (c *Conn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return c.runIfOpen(ctx, transaction, batch)
}

// Notify implements driver.Notifier.
func (c *Conn) Notify(topic string) { c.announcer.announce(topic) }

// Listen implements driver.Notifier.
func (c *Conn) Listen(topic string, wake func()) (stop func()) { return c.listener.add(topic, wake) }

// Close sends the notifications that are due and stops listening. If [Open]
// made the pool, it waits for the calls under way and closes that too. It is
// idempotent. A Conn from [New] has no goroutine while idle, and need not be closed.
func (c *Conn) Close() error {
	c.closed.Store(true)
	c.listener.close()
	c.announcer.close()
	if c.ownsPool {
		c.pool.Close()
	}
	return nil
}

func (c *Conn) runIfOpen(ctx context.Context, f *frame, batch []driver.Statement) ([]driver.Rows, error) {
	if c.closed.Load() {
		return nil, errClosed
	}
	return c.run(ctx, f, batch)
}

func (c *Conn) run(ctx context.Context, f *frame, batch []driver.Statement) ([]driver.Rows, error) {
	for {
		pooled, err := c.pool.Acquire(ctx)
		if err != nil {
			return nil, unreachable(ctx, err)
		}
		s := sessionOf(pooled.Conn())
		if err := s.checkAlive(ctx); err != nil {
			pooled.Release()
			if ctx.Err() == nil && s.used {
				continue // The pool drops it, so this ends with a new connection at the latest.
			}
			return nil, unreachable(ctx, err)
		}
		defer pooled.Release()
		return s.run(ctx, f, batch)
	}
}

func only(results []driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return driver.Rows{}, err
	}
	return results[0], nil
}
