// Package postgres keeps Daybook's stores in PostgreSQL 15 or later, through
// pgx. Importing it registers postgres:// and postgresql:// URLs, which are read
// as pgx reads them, PG* variables and pool_* parameters included.
//
// A batch is one round trip. Statements are prepared once for each connection;
// behind a pooler in transaction mode, add default_query_exec_mode=exec to the URL.
//
// A call takes a connection and has it watched for silence (pool.go). An attempt
// (attempt.go) then frames the batch as a transaction, sends it as a pipeline, and
// decides what a failure proves. After a user's SQL it also restores the session.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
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

// Conn is a driver.Conn on a pool of connections, and also a driver.Notifier,
// driver.Stepper and driver.Isolator. It is safe for concurrent use.
//
// Its rows hold integers as int64, floats as float64, booleans as bool, and any other type as its text.
type Conn struct {
	pool      *pool
	closed    atomic.Bool
	announcer *announcer
	listener  *listener
	sharing   pgsession.Sharing
}

// Open connects to the database that url names. The caller closes the Conn.
func Open(ctx context.Context, url string) (*Conn, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	silenceTimeout, err := takeSilenceTimeout(config)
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
	c.pool.owned = true
	c.SetSilenceTimeout(silenceTimeout)
	return c, nil
}

// New returns a Conn on the caller's pool, which stays the caller's to close. See also [Configure].
// While anything follows a log, one more connection is open beside the pool's.
// Another is opened for a moment whenever a call has long had no answer.
func New(pool *pgxpool.Pool) *Conn {
	c := &Conn{pool: newPool(pool)}
	c.listener = newListener(c.pool)
	c.announcer = newAnnouncer(c.pool.run)
	return c
}

// SetSilenceTimeout sets how soon a call gives up on a connection that has gone
// silent. A call that the server is working on, or that waits for a lock, is never
// given up. Zero selects the default of 20 seconds, and a negative value waits for ever.
// In a URL it is the parameter silence_timeout.
func (c *Conn) SetSilenceTimeout(timeout time.Duration) { c.pool.watchdog.SetTimeout(timeout) }

// KeepSettings names custom settings, such as app.tenant, that must survive the
// reset of a session after a user's SQL. Call it before the first such SQL runs. It is
// not needed for those in the URL, those that the pool's AfterConnect makes, or
// those that the database's own functions, policies, defaults and views read.
func (c *Conn) KeepSettings(names ...string) { c.pool.saver.Keep(strings.Join(names, " ")) }

// Execute implements driver.Executor.
func (c *Conn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	b := batch{frame: autocommit, steps: [][]driver.Statement{{s}}}
	if s.RestoreSession {
		b.frame = loneStatement
	}
	return only(c.run(ctx, b))
}

// Transact implements driver.Transactor.
func (c *Conn) Transact(ctx context.Context, statements []driver.Statement) ([]driver.Rows, error) {
	return c.TransactInSteps(ctx, [][]driver.Statement{statements}, nil)
}

// TransactInSteps implements driver.Stepper. Each step is a round trip.
func (c *Conn) TransactInSteps(ctx context.Context, steps [][]driver.Statement, check func([]driver.Rows) error) ([]driver.Rows, error) {
	results, err := c.run(ctx, batch{frame: transaction, steps: steps, check: check})
	c.sharing.Note(err)
	return results, err
}

// Isolates implements driver.Isolator. Whether some SQL can share a transaction
// shows only once it has run, so the answer goes by how the last groups went.
func (c *Conn) Isolates([]driver.Statement) bool {
	return c.sharing.Allowed()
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
	c.pool.close()
	return nil
}

func (c *Conn) run(ctx context.Context, b batch) ([]driver.Rows, error) {
	if c.closed.Load() {
		return nil, errClosed
	}
	return c.pool.run(ctx, b)
}

func only(results []driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return driver.Rows{}, err
	}
	return results[0], nil
}
