package sqlite_test

import (
	"context"
	"errors"
	"testing"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func TestConformanceOnFile(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.Database {
		path := tempPath(t)
		connect := func(t *testing.T) driver.Conn { return open(t, path) }
		return conformance.Database{
			Conn: connect(t), Dialect: sqlite.Dialect(), Connect: connect,
			Begin: func(t *testing.T) conformance.Tx { return begin(t, path) },
		}
	})
}

func TestConformanceInMemory(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.Database {
		return conformance.Database{Conn: open(t, ""), Dialect: sqlite.Dialect()}
	})
}

// begin takes the write lock on a connection of its own, as another program's transaction would.
func begin(t *testing.T, path string) conformance.Tx {
	t.Helper()
	tx := openTx{open(t, path)}
	must(t, tx.control("BEGIN IMMEDIATE"))
	return conformance.Tx{
		Conn:     tx,
		Commit:   func() error { return tx.control("COMMIT") },
		Rollback: func() error { return tx.control("ROLLBACK") },
	}
}

// openTx sends everything to the one connection that writes.
type openTx struct{ conn *sqlite.Conn }

func (tx openTx) control(sql string) error {
	_, err := tx.conn.Execute(context.Background(), driver.Statement{SQL: sql})
	return err
}

func (tx openTx) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	s.ReadOnly = false
	return tx.conn.Execute(ctx, s)
}

func (tx openTx) Transact(ctx context.Context, batch []driver.Statement) (results []driver.Rows, err error) {
	if err := tx.control("SAVEPOINT batch"); err != nil {
		return nil, err
	}
	for _, s := range batch {
		rows, err := tx.Execute(ctx, s)
		if err != nil {
			return nil, errors.Join(err, tx.control("ROLLBACK TO batch"), tx.control("RELEASE batch"))
		}
		results = append(results, rows)
	}
	return results, tx.control("RELEASE batch")
}
