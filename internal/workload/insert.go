package workload

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// The baselines for appends: the prepared INSERT that one would have written,
// with an ID from the database and the same durability.
var (
	// PlainInsert has no versions, no checks and no index but its primary key.
	PlainInsert = Appender{Name: "plain INSERT", Open: PlainTable.open}

	// IndexedInsert adds the index without which reading one stream scans the table.
	IndexedInsert = Appender{Name: "plain INSERT with a stream index", Open: indexedTable.open}

	// UniqueInsert refuses a version or a key that its stream has. It needs a traffic with both.
	UniqueInsert = Appender{Name: "INSERT with two UNIQUEs", Open: UniqueTable.open}
)

// The tables of those baselines.
var (
	PlainTable   = Table{}
	indexedTable = Table{indexed: true}
	UniqueTable  = Table{unique: true}
)

// Table is a baseline's table of events, named {}plain.
type Table struct{ indexed, unique bool }

const (
	// The types of the ID and of text are filled in, and then any further columns.
	createTableSQL = `CREATE TABLE IF NOT EXISTS {}plain (
		id %[1]s PRIMARY KEY, created_at BIGINT NOT NULL, asset_id %[2]s NOT NULL, asset_type TEXT NOT NULL,
		event_type TEXT NOT NULL, actor_type TEXT NOT NULL, actor_name TEXT NOT NULL, data TEXT NOT NULL%[3]s)`
	uniqueColumnsSQL = `, version BIGINT NOT NULL, idempotency_key %s NOT NULL,
		UNIQUE (asset_id, version), UNIQUE (asset_id, idempotency_key)`
	createIndexSQL = `CREATE INDEX IF NOT EXISTS {}plain_asset ON {}plain (asset_id, id)`
)

// Create makes the table. Its indexed text compares by bytes as Daybook's does, which is the quickest way.
func (t Table) Create(ctx context.Context, s *Scratch) error {
	id := "INTEGER"
	if s.Family() == Postgres {
		id = "BIGINT GENERATED ALWAYS AS IDENTITY"
	}
	text := s.DB.Dialect().Types.Text
	more := ""
	if t.unique {
		more = fmt.Sprintf(uniqueColumnsSQL, text)
	}
	err := s.Execute(ctx, fmt.Sprintf(createTableSQL, id, text, more))
	if err != nil || !t.indexed {
		return err
	}
	return s.Execute(ctx, createIndexSQL)
}

func (t Table) columns() []string {
	columns := []string{"created_at", "asset_id", "asset_type", "event_type", "actor_type", "actor_name", "data"}
	if t.unique {
		columns = append(columns, "version", "idempotency_key")
	}
	return columns
}

// Values returns what an input has for each of the columns.
func (t Table) Values(in *events.Input) []any {
	values := append(make([]any, 0, 9), time.Now().UnixMilli(), in.AssetID, in.AssetType, in.Type, in.Actor.Type, in.Actor.ID, string(DataOf(in)))
	if t.unique {
		values = append(values, *in.ExpectedVersion+1, in.IdempotencyKey)
	}
	return values
}

// InsertSQL inserts one row of Values, with the placeholders $1, $2 and so on.
func (t Table) InsertSQL() string {
	return t.insertSQL(func(i int) string { return fmt.Sprint("$", i+1) })
}

func (t Table) insertSQL(placeholder func(int) string) string {
	columns := t.columns()
	placeholders := make([]string, len(columns))
	for i := range placeholders {
		placeholders[i] = placeholder(i)
	}
	return "INSERT INTO {}plain (" + strings.Join(columns, ", ") + ") VALUES (" + strings.Join(placeholders, ", ") + ")"
}

func (t Table) open(ctx context.Context, s *Scratch) (StoreFunc, error) {
	if err := t.Create(ctx, s); err != nil {
		return nil, err
	}
	switch s.Family() {
	case SQLiteFile:
		conn, err := s.OpenEngine(ctx)
		if err != nil {
			return nil, err
		}
		return t.OnEngine(s, conn)
	case Postgres:
		return t.onPool(ctx, s)
	}
	return t.throughConn(s), nil
}

// OnEngine takes turns on one connection, which is quicker than a pool whose connections wait on the file's lock.
func (t Table) OnEngine(s *Scratch, conn *sqlite3.Conn) (StoreFunc, error) {
	insert, _, err := conn.Prepare(s.Expand(t.InsertSQL()))
	if err != nil {
		return nil, err
	}
	s.AtClose(insert.Close)
	insertOne := func(in *events.Input) error {
		err := errors.Join(insert.BindInt64(1, time.Now().UnixMilli()), insert.BindText(2, in.AssetID), insert.BindText(3, in.AssetType),
			insert.BindText(4, in.Type), insert.BindText(5, in.Actor.Type), insert.BindText(6, in.Actor.ID), insert.BindRawText(7, DataOf(in)))
		if t.unique {
			err = errors.Join(err, insert.BindInt64(8, *in.ExpectedVersion+1), insert.BindText(9, in.IdempotencyKey))
		}
		return errors.Join(err, insert.Exec())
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

// onPool relies on pgx, which prepares a statement once for each connection.
func (t Table) onPool(ctx context.Context, s *Scratch) (StoreFunc, error) {
	pool, err := s.OpenPool(ctx)
	if err != nil {
		return nil, err
	}
	insert := s.Expand(t.InsertSQL())
	return func(ctx context.Context, batch []events.Input) (err error) {
		if len(batch) == 1 {
			_, err = pool.Exec(ctx, insert, t.Values(&batch[0])...)
			return err
		}
		_, err = pool.CopyFrom(ctx, pgx.Identifier{s.Prefix + "plain"}, t.columns(),
			pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) { return t.Values(&batch[i]), nil }))
		return err
	}, nil
}

// throughConn is for a database that only Daybook's dialect can reach. Transact bypasses group commit.
func (t Table) throughConn(s *Scratch) StoreFunc {
	insert := s.Expand(t.insertSQL(func(int) string { return "?" }))
	return func(ctx context.Context, batch []events.Input) error {
		statements := make([]driver.Statement, len(batch))
		for i := range batch {
			statements[i] = driver.Statement{SQL: insert, Args: t.Values(&batch[i])}
		}
		_, err := s.DB.Transact(ctx, statements)
		return err
	}
}
