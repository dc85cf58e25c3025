package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
	"github.com/daybook/daybook/internal/pgwatch"
	"github.com/daybook/daybook/internal/sqlstate"
)

// maxConnectIntervals is for how many of the watchdog's intervals a call waits for a new connection.
const maxConnectIntervals = 6

var errNoConnection = errors.New("the server has not answered a new connection")

// pool runs batches on the connections of a pgxpool.Pool, and watches them.
type pool struct {
	*pgxpool.Pool
	owned    bool // by the Conn, so nobody else uses it
	watchdog *pgwatch.Watchdog
	saver    pgsession.Saver

	wasWritable atomic.Bool // it has led to a server that takes writes
}

func newPool(connections *pgxpool.Pool) *pool {
	p := &pool{Pool: connections}
	p.watchdog = pgwatch.New(p.askBeside)
	return p
}

func (p *pool) close() {
	// The calls that this waits for are still watched.
	if p.owned {
		p.Close()
	}
	p.watchdog.Close()
}

func (p *pool) run(ctx context.Context, b batch) ([]driver.Rows, error) {
	b.tagged, b.ownsPool = p.watchdog.On(), p.owned
	if slices.ContainsFunc(b.steps, pgsession.Needed) {
		if err := p.learnSettings(ctx); err != nil {
			return nil, driver.Mark(err, driver.ErrRolledBack)
		}
		b.saver = &p.saver
	}
	return p.onConnection(ctx, func(pooled *pgxpool.Conn) ([]driver.Rows, bool, error) { return p.runOn(ctx, pooled, b) })
}

// onConnection calls use, which is like runOn, until it has had a connection that is usable.
func (p *pool) onConnection(ctx context.Context, use func(*pgxpool.Conn) (results []driver.Rows, unusable bool, err error)) ([]driver.Rows, error) {
	for {
		pooled, err := p.acquire(ctx)
		if err != nil {
			return nil, unreachable(ctx, err)
		}
		results, unusable, err := use(pooled)
		// The pool drops such a connection, so this ends with a new one at the latest.
		if !unusable {
			return results, err
		}
	}
}

// runOn releases the connection. unusable says that nothing was sent, and that another connection may do.
func (p *pool) runOn(ctx context.Context, pooled *pgxpool.Conn, b batch) (results []driver.Rows, unusable bool, err error) {
	defer pooled.Release()
	s := sessionOf(pooled.Conn())
	if s.changed {
		_ = s.conn.Close(ctx)
		return nil, true, nil
	}

	call := s.newCall(b.steps...)
	p.watchdog.Begin(call)
	err = s.checkAlive(ctx)
	if err == nil {
		err = p.onCluster(ctx, s, !b.isLoneRead(), func() (err error) {
			results, err = s.run(ctx, b)
			return err
		})
	} else {
		unusable = ctx.Err() == nil && s.used
		err = unreachable(ctx, err)
	}
	if !p.watchdog.End(call, err != nil && b.frame != autocommit && s.conn.IsClosed()) {
		return results, unusable, err
	}

	// pgx takes a while to close a silent connection, which would keep its place in the
	// pool. Whatever silenced it has probably done the same to the idle ones.
	_ = pooled.Hijack().Close(ctx)
	p.Reset()
	if err != nil {
		err = fmt.Errorf("%w: %w", pgwatch.ErrSilent, err)
	}
	return results, unusable, err
}

// acquire waits for as long as the pool's connections are in use, but not for one
// that is silent. The pool pings an idle connection first, by default with no timeout.
func (p *pool) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	if !p.watchdog.On() {
		return p.Acquire(ctx)
	}
	for connecting := 0; connecting < maxConnectIntervals; {
		waiting, cancel := context.WithTimeout(ctx, p.watchdog.Interval())
		pooled, err := p.Acquire(waiting)
		timedOut := err != nil && waiting.Err() != nil && ctx.Err() == nil
		cancel()
		if !timedOut {
			return pooled, err
		}

		// A connection that the pool has begun to make goes on meanwhile.
		switch stat := p.Stat(); {
		case stat.IdleConns() > 0:
			p.Reset()
		case stat.ConstructingConns() > 0:
			connecting++
		}
	}
	return nil, errNoConnection
}

// withSilenceTimeout bounds a wait that no lock or long query can explain.
func (p *pool) withSilenceTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if !p.watchdog.On() {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, p.watchdog.Timeout()/2)
}

// connectBeside opens a connection that takes no place in the pool.
func connectBeside(ctx context.Context, config *pgxpool.Config) (*pgx.Conn, error) {
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return nil, err
		}
	}
	return pgx.ConnectConfig(ctx, config.ConnConfig)
}

// askBeside is a pgwatch.Ask. The pool may be used up, or all its connections silent, so it makes its own.
func (p *pool) askBeside(ctx context.Context, sql string) (driver.Rows, uint32, error) {
	conn, err := connectBeside(ctx, p.Config())
	if err != nil {
		if _, tried := errors.AsType[*pgconn.ConnectError](err); tried && sqlstate.Of(err) == "" {
			err = driver.Mark(err, pgwatch.ErrUnreachable)
		}
		return driver.Rows{}, 0, err
	}
	defer sessionOf(conn).abort() // After a timeout, pgx would go on reading from it.
	defer conn.Close(ctx)
	rows, err := readRows(conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil), new(atomic.Int64))
	return rows, conn.PgConn().PID(), err
}
