package core

import (
	"context"

	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/transfer"
	"github.com/daybook/daybook/driver"
)

// ErrNeedsMigration matches the use of a feature whose tables the store lacks,
// since it was opened with NoCreate or by a role that may not create them. The
// message names the command to run. Nothing was written, and once the store has
// been migrated the same call works, without opening the store again.
var ErrNeedsMigration = schema.ErrNeedsMigration

// MigrateOptions configures [DB.Migrate]. The zero value is ready to use.
type MigrateOptions struct {
	// Indexes names the optional indexes to build too. Each makes some reads
	// quicker and every append slower. One that was built before stays.
	Indexes []string

	// Progress, if set, is called as each migration starts and ends, and a few
	// times a second while PostgreSQL builds an index.
	Progress func(MigrateProgress)
}

// MigrateProgress says how far [DB.Migrate] has come.
type MigrateProgress struct {
	Store  string // "events" or "ledger"
	Number int64  // of the migration
	Name   string

	// Step counts, from 1, the Steps migrations that this call applies.
	Step, Steps int
	// Done and Total measure the current phase of building an index, in the
	// database's own units. Total is 0 where it is not known.
	Done, Total int64
	// Finished says that the migration has been applied.
	Finished bool
}

// Migrate brings stores up to date, and creates those that do not exist,
// whatever their NoCreate says. It only adds tables and indexes, so programs of
// any version may use the stores meanwhile and afterwards. On PostgreSQL their
// writes go on while an index is built; elsewhere they wait for it.
//
// It may be stopped at any point, and run in several processes at once. The next
// call finishes the work. On an up-to-date database it only reads.
func (db *DB) Migrate(ctx context.Context, opts MigrateOptions, stores ...Tables) (err error) {
	ctx, observed := db.engine().Observe(ctx, "core.Migrate", "")
	defer observed.End(&err)

	steps, err := transfer.PlanMigration(ctx, db.engine(), sources(stores), opts.Indexes)
	if err != nil {
		return err
	}
	for i, step := range steps {
		report := func(done, total int64, finished bool) {
			if opts.Progress != nil {
				opts.Progress(MigrateProgress{
					Store: step.Store.Name, Number: step.Migration.Number, Name: step.Migration.Name,
					Step: i + 1, Steps: len(steps), Done: done, Total: total, Finished: finished,
				})
			}
		}
		report(0, 0, false)
		if err := step.Apply(ctx, func(done, total int64) { report(done, total, false) }); err != nil {
			return err
		}
		report(0, 0, true)
	}
	return nil
}

// Migration is one step in the history of a store's tables, for a migration
// tool. Once released, it never changes.
type Migration struct {
	// Number is its place in a sequence that all stores share. Format 1 is migration 1.
	Number int64
	Name   string
	// Optional marks an index that [MigrateOptions.Indexes] chooses by Name.
	Optional bool

	// Statements applies it. They are harmless to run twice, and may run in a transaction.
	Statements []string
	// Concurrent, where it is not nil, does the same without stopping writers.
	// Each of its statements must run by itself, outside any transaction.
	Concurrent []string
}

// Migrations returns every migration of the store, in order, in a dialect's SQL.
func (t Tables) Migrations(dialect driver.Dialect) ([]Migration, error) {
	tables, prefix, err := transfer.Source(t).Schema()
	if err != nil {
		return nil, err
	}
	var migrations []Migration
	for _, m := range tables.Migrations() {
		migrations = append(migrations, Migration{
			Number: m.Number, Name: m.Name, Optional: m.Optional,
			Statements: tables.StatementsOf(m, &dialect, prefix),
			Concurrent: tables.ConcurrentStatementsOf(m, &dialect, prefix),
		})
	}
	return migrations, nil
}
