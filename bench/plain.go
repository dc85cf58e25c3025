package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// The INSERT that one would have written: an ID from the database, no versions,
// no checks, and the same durability.
const (
	plainColumns = `created_at, asset_id, asset_type, event_type, actor_type, actor_name, data`
	plainTable   = `CREATE TABLE IF NOT EXISTS {}plain (
		id %s PRIMARY KEY, created_at BIGINT NOT NULL, asset_id TEXT NOT NULL, asset_type TEXT NOT NULL,
		event_type TEXT NOT NULL, actor_type TEXT NOT NULL, actor_name TEXT NOT NULL, data TEXT NOT NULL)`
	// Without this, reading one stream scans the table.
	plainIndex  = `CREATE INDEX IF NOT EXISTS {}plain_asset ON {}plain (asset_id, id)`
	plainInsert = `INSERT INTO {}plain (` + plainColumns + `) VALUES `
)

// poolSize is the connections to PostgreSQL of a contender that commits on its callers' goroutines.
const poolSize = 32

func openPlain(ctx context.Context, s *scratch) (storeFunc, error) {
	id := "INTEGER"
	if s.family() == postgresServer {
		id = "BIGINT GENERATED ALWAYS AS IDENTITY"
	}
	if err := s.execute(ctx, fmt.Sprintf(plainTable, id)); err != nil {
		return nil, err
	}
	switch s.family() {
	case sqliteFile:
		return openPlainSQLite(s)
	case postgresServer:
		return openPlainPostgres(ctx, s)
	}
	return plainThroughConn(s), nil
}

func openIndexedPlain(ctx context.Context, s *scratch) (storeFunc, error) {
	store, err := openPlain(ctx, s)
	if err != nil {
		return nil, err
	}
	return store, s.execute(ctx, plainIndex)
}

func dataOf(in *events.Input) json.RawMessage {
	data, _ := in.Data.(json.RawMessage)
	return data
}

// openEngine opens the file on the engine that dialect/sqlite uses, with its durability. The file is already in WAL mode.
func openEngine(s *scratch) (*sqlite3.Conn, error) {
	conn, err := sqlite3.Open(s.path())
	if err != nil {
		return nil, err
	}
	s.atClose(conn.Close)
	return conn, errors.Join(conn.BusyTimeout(time.Minute), conn.Exec("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"))
}

// openPlainSQLite takes turns on one connection, which is quicker than a pool whose connections wait on the file's lock.
func openPlainSQLite(s *scratch) (storeFunc, error) {
	conn, err := openEngine(s)
	if err != nil {
		return nil, err
	}
	insert, _, err := conn.Prepare(s.expand(plainInsert + "(?, ?, ?, ?, ?, ?, ?)"))
	if err != nil {
		return nil, err
	}
	s.atClose(insert.Close)
	insertOne := func(in *events.Input) error {
		return errors.Join(insert.BindInt64(1, time.Now().UnixMilli()), insert.BindText(2, in.AssetID), insert.BindText(3, in.AssetType),
			insert.BindText(4, in.Type), insert.BindText(5, in.Actor.Type), insert.BindText(6, in.Actor.ID),
			insert.BindRawText(7, dataOf(in)), insert.Exec())
	}

	var mu sync.Mutex
	return func(ctx context.Context, batch []events.Input) (err error) {
		mu.Lock()
		defer mu.Unlock()
		if len(batch) == 1 {
			return errors.Join(insertOne(&batch[0]), ctx.Err())
		}
		tx, err := conn.BeginImmediate()
		if err != nil {
			return err
		}
		defer tx.End(&err)
		for i := range batch {
			if err := insertOne(&batch[i]); err != nil {
				return err
			}
		}
		return ctx.Err()
	}, nil
}

func openPool(ctx context.Context, s *scratch) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(s.url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = poolSize
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	s.atClose(func() error { pool.Close(); return nil })
	return pool, nil
}

// openPlainPostgres relies on pgx, which prepares a statement once for each connection.
func openPlainPostgres(ctx context.Context, s *scratch) (storeFunc, error) {
	pool, err := openPool(ctx, s)
	if err != nil {
		return nil, err
	}
	insert := s.expand(plainInsert + "($1, $2, $3, $4, $5, $6, $7)")
	columns := strings.Split(plainColumns, ", ")
	return func(ctx context.Context, batch []events.Input) (err error) {
		if len(batch) == 1 {
			_, err = pool.Exec(ctx, insert, plainValues(&batch[0])...)
			return err
		}
		_, err = pool.CopyFrom(ctx, pgx.Identifier{s.prefix + "plain"}, columns,
			pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) { return plainValues(&batch[i]), nil }))
		return err
	}, nil
}

func plainValues(in *events.Input) []any {
	return []any{time.Now().UnixMilli(), in.AssetID, in.AssetType, in.Type, in.Actor.Type, in.Actor.ID, string(dataOf(in))}
}

// plainThroughConn is for a database that only Daybook's dialect can reach. Transact bypasses group commit.
func plainThroughConn(s *scratch) storeFunc {
	insert := s.expand(plainInsert + "(?, ?, ?, ?, ?, ?, ?)")
	return func(ctx context.Context, batch []events.Input) error {
		statements := make([]driver.Statement, len(batch))
		for i := range batch {
			statements[i] = driver.Statement{SQL: insert, Args: plainValues(&batch[i])}
		}
		_, err := s.db.Transact(ctx, statements)
		return err
	}
}
