package main

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/ncruces/go-sqlite3"
)

// command is a statement whose $1, $2… first appear in that order.
type command struct {
	sql  string
	args []any // string or int64
}

// runFunc runs a command in an open transaction, and returns the integer that it selects, if any.
type runFunc func(command) (int64, error)

// transactFunc runs work between BEGIN and COMMIT, with prepared statements and without Daybook.
type transactFunc func(ctx context.Context, work func(runFunc) error) error

func openTransactions(ctx context.Context, s *scratch) (transactFunc, error) {
	if s.family() == sqliteFile {
		return openSQLiteTransactions(s)
	}
	pool, err := openPool(ctx, s)
	return func(ctx context.Context, work func(runFunc) error) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			return work(func(c command) (selected int64, err error) {
				if strings.HasPrefix(c.sql, "SELECT") {
					err = tx.QueryRow(ctx, s.expand(c.sql), c.args...).Scan(&selected)
				} else {
					_, err = tx.Exec(ctx, s.expand(c.sql), c.args...)
				}
				return selected, err
			})
		})
	}, err
}

func openSQLiteTransactions(s *scratch) (transactFunc, error) {
	conn, err := openEngine(s)
	if err != nil {
		return nil, err
	}
	prepared := map[string]*sqlite3.Stmt{}
	run := func(c command) (selected int64, err error) {
		stmt := prepared[c.sql]
		if stmt == nil {
			// An immediate transaction already holds the only lock there is.
			if stmt, _, err = conn.Prepare(s.expand(strings.TrimSuffix(c.sql, "FOR UPDATE"))); err != nil {
				return 0, err
			}
			prepared[c.sql] = stmt
			s.atClose(stmt.Close)
		}
		for i, arg := range c.args {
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
	return func(ctx context.Context, work func(runFunc) error) error {
		mu.Lock()
		defer mu.Unlock()
		if _, err := run(command{sql: "BEGIN IMMEDIATE"}); err != nil {
			return err
		}
		if err := errors.Join(work(run), ctx.Err()); err != nil {
			return errors.Join(err, conn.Exec("ROLLBACK"))
		}
		_, err := run(command{sql: "COMMIT"})
		return err
	}, nil
}
