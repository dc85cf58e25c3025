package workload

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/ncruces/go-sqlite3"
)

// Command is a statement whose $1, $2… first appear in that order.
type Command struct {
	SQL  string
	Args []any // string or int64
}

// RunFunc runs a command in an open transaction, and returns the integer that it selects, if any.
type RunFunc func(Command) (int64, error)

// TransactFunc runs work between BEGIN and COMMIT, with prepared statements and without Daybook.
type TransactFunc func(ctx context.Context, work func(RunFunc) error) error

// OpenTransactions connects to SQLite or PostgreSQL.
func (s *Scratch) OpenTransactions(ctx context.Context) (TransactFunc, error) {
	if s.Family() == SQLiteFile {
		return openSQLiteTransactions(ctx, s)
	}
	pool, err := s.OpenPool(ctx)
	return func(ctx context.Context, work func(RunFunc) error) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			return work(func(c Command) (selected int64, err error) {
				if strings.HasPrefix(c.SQL, "SELECT") {
					err = tx.QueryRow(ctx, s.Expand(c.SQL), c.Args...).Scan(&selected)
				} else {
					_, err = tx.Exec(ctx, s.Expand(c.SQL), c.Args...)
				}
				return selected, err
			})
		})
	}, err
}

func openSQLiteTransactions(ctx context.Context, s *Scratch) (TransactFunc, error) {
	conn, err := s.OpenEngine(ctx)
	if err != nil {
		return nil, err
	}
	prepared := map[string]*sqlite3.Stmt{}
	run := func(c Command) (selected int64, err error) {
		stmt := prepared[c.SQL]
		if stmt == nil {
			// An immediate transaction already holds the only lock there is.
			stmt, _, err = conn.Prepare(s.Expand(strings.TrimSuffix(c.SQL, "FOR UPDATE")))
			if err != nil {
				return 0, err
			}
			prepared[c.SQL] = stmt
			s.AtClose(stmt.Close)
		}
		for i, arg := range c.Args {
			switch v := arg.(type) {
			case string:
				err = errors.Join(err, stmt.BindText(i+1, v))
			case int64:
				err = errors.Join(err, stmt.BindInt64(i+1, v))
			}
		}
		if err == nil && stmt.Step() {
			selected = stmt.ColumnInt64(0)
		}
		return selected, errors.Join(err, stmt.Reset())
	}

	var mu sync.Mutex
	return func(ctx context.Context, work func(RunFunc) error) error {
		mu.Lock()
		defer mu.Unlock()
		if _, err := run(Command{SQL: "BEGIN IMMEDIATE"}); err != nil {
			return err
		}
		if err := errors.Join(work(run), ctx.Err()); err != nil {
			return errors.Join(err, conn.Exec("ROLLBACK"))
		}
		_, err := run(Command{SQL: "COMMIT"})
		return err
	}, nil
}
