package sqldb

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
)

var errSplitMemory = driver.Mark(errors.New("sqldb: this SQLite database has no file, so each of the pool's connections "+
	"may be a database of its own; call SetMaxOpenConns(1) on the pool, or use a file"), driver.ErrUnavailable)

// database is what lies behind a pool. It is found by asking, since drivers get wrapped and renamed.
type database struct {
	sqlite   bool
	fileless bool // its data ends with its connection

	// losesChanges is true of SQLite 3.38, where a prepared write that finds the schema
	// changed sets changes() to 0 before it runs. An append would then move the log's
	// head and store nothing, so no statement of a transaction is kept prepared there.
	losesChanges bool

	wasWritable bool // it is PostgreSQL, and took writes when it was first asked
}

func (c *Conn) identify(ctx context.Context) (*database, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	db := c.database.Load()
	if db == nil {
		var err error
		db, err = ask(ctx, c.pool)
		if err != nil {
			return nil, err
		}
		c.database.Store(db)
	}
	if db.fileless && c.pool.Stats().MaxOpenConnections != 1 {
		return nil, errSplitMemory
	}
	return db, nil
}

func ask(ctx context.Context, pool *sqlx.DB) (*database, error) {
	conn, err := pool.Connx(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The database may be fileless, so only a server that has stalled is interrupted.
	patient, cancel := afterGrace(ctx)
	defer cancel()

	// SQLite has no Boolean type. Unlike a version function, this fails on neither.
	var truth string
	if err := conn.GetContext(patient, &truth, "SELECT CAST(1 = 1 AS TEXT)"); err != nil {
		return nil, err
	}
	if truth != "1" {
		readOnly, err := isReadOnly(patient, conn)
		return &database{wasWritable: !readOnly}, err
	}
	var file, version string
	const query = "SELECT file, sqlite_version() FROM pragma_database_list WHERE name = 'main'"
	err = conn.QueryRowContext(patient, query).Scan(&file, &version)
	return &database{sqlite: true, fileless: file == "", losesChanges: strings.HasPrefix(version, "3.38.")}, err
}

// afterGrace returns a context that ends a second after ctx does.
func afterGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })
	return patient, func() {
		stop()
		cancel()
	}
}

// interruptible returns the context for a statement. Some drivers discard a
// connection that was interrupted, and a fileless database would go with it.
func (db *database) interruptible(ctx context.Context) context.Context {
	if db.fileless {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// begin opens a transaction that ends with abort, and not with ctx. Otherwise database/sql
// would roll it back by itself, and give away or discard the connection before it has been restored.
func (db *database) begin(ctx context.Context, conn *sqlx.Conn, isolation sql.IsolationLevel) (tx *sqlx.Tx, abort func(), err error) {
	if db.sqlite {
		tx, err := beginImmediate(context.WithoutCancel(ctx), conn)
		return tx, func() {}, err
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	defer stop()
	tx, err = conn.BeginTxx(lasting, &sql.TxOptions{Isolation: isolation})
	return tx, cancel, err
}

func beginImmediate(ctx context.Context, conn *sqlx.Conn) (*sqlx.Tx, error) {
	tx, err := conn.BeginTxx(ctx, nil)
	if err != nil {
		return nil, err
	}
	// A deferred transaction that reads and then writes can fail as busy without
	// waiting. Only an sql.Tx can use the pool's prepared statements, and it cannot
	// be asked to be immediate, so the transaction inside it is exchanged.
	_, err = tx.ExecContext(ctx, "ROLLBACK")
	if err == nil {
		_, err = tx.ExecContext(ctx, "BEGIN IMMEDIATE")
	}
	if err != nil {
		_ = tx.Rollback() // It only frees the connection: no transaction is open.
		return nil, err
	}
	return tx, nil
}

// discard keeps a connection from going back to the pool. It must have no open sql.Tx.
func discard(conn *sqlx.Conn) {
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
}
