package events_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
)

// With a key on one of its appends, the whole commit is safe to repeat.
func ExampleStore_StageAppend() {
	ctx := context.Background()
	db, store := openLog(ctx)
	defer db.Close()
	must(db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE documents (id TEXT PRIMARY KEY)"}))

	in := edit("readme", "created")
	in.IdempotencyKey = "request-17"
	created := store.StageAppend(in)
	row := core.StageSQL(driver.Statement{SQL: "INSERT INTO documents VALUES (?)", Args: []any{"readme"}})
	for range 2 {
		report := must(db.Commit(ctx, row, created))
		fmt.Println("event", created.Result().ID, "replayed:", report.Replayed)
	}
	// Output:
	// event 1 replayed: false
	// event 1 replayed: true
}

func ExampleStore_WithTx() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "daybook"))
	defer os.RemoveAll(dir)
	pool := must(sql.Open("sqlite3", filepath.Join(dir, "app.db")))
	defer pool.Close()
	must(pool.ExecContext(ctx, "CREATE TABLE documents (id TEXT PRIMARY KEY)"))

	db := core.New(sqldb.New(pool), driver.SQLite(), core.Options{})
	defer db.Close()
	store := must(events.Open(ctx, db, events.Options{}))

	create := func(id string) error {
		tx, err := pool.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		if _, err := store.WithTx(sqldb.Tx(tx)).Append(ctx, edit(id, "created")); err != nil {
			return errors.Join(err, tx.Rollback())
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO documents VALUES (?)", id); err != nil {
			return errors.Join(err, tx.Rollback())
		}
		return tx.Commit()
	}
	if err := create("readme"); err != nil {
		log.Panic(err)
	}
	fmt.Println("the second fails:", create("readme") != nil)
	show(must(store.ListAll(ctx, events.ListOptions{}))...)
	// Output:
	// the second fails: true
	// #1 readme v1 created
}
