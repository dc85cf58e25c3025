package driver

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// SQLite returns the dialect of SQLite 3.38 and later.
func SQLite() Dialect {
	return Dialect{
		Name:         "sqlite",
		Placeholders: QuestionPlaceholders,
		Lists:        JSONLists,
		BindsNumbers: true,
		BindsBytes:   true,
		Types: Types{
			Text: "TEXT", Integer: "INTEGER", ValidJSON: "json_valid(%s)",
			TableOptions: "STRICT", KeyedTableOptions: "STRICT, WITHOUT ROWID",
		},
		Tables: `SELECT name FROM sqlite_master WHERE type = 'table'`,
		// A JSON path that does not start with $ is an error that quotes the path.
		Raise:        `json_extract('{}', %s)`,
		Changes:      true,
		Limits:       Limits{Parameters: 32766},
		Migrations:   sqliteMigrations,
		Sizes:        Sizes{Database: `SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size`},
		Warnings:     warningsSQLite,
		StepRows:     200,
		PollInterval: 100 * time.Millisecond,
		Reclaim:      reclaimSQLite,
		Scrub:        scrubSQLite,
	}
}

// warningsSQLite follows https://sqlite.org/pragma.html#pragma_synchronous.
const warningsSQLite = `WITH settings AS (
		SELECT (SELECT file = '' FROM pragma_database_list WHERE name = 'main') AS fileless, synchronous, journal_mode
		FROM pragma_synchronous, pragma_journal_mode)
	SELECT 'the database is in memory, and ends with its program' AS warning FROM settings WHERE fileless
	UNION ALL SELECT 'synchronous is OFF, so a power cut can corrupt the database' FROM settings WHERE NOT fileless AND synchronous = 0
	UNION ALL SELECT 'synchronous is NORMAL, so a power cut can lose the latest acknowledged writes' FROM settings WHERE NOT fileless AND synchronous = 1
	UNION ALL SELECT 'journal_mode is ' || upper(journal_mode) || ', so a crash can corrupt the database'
		FROM settings WHERE NOT fileless AND journal_mode IN ('off', 'memory')`

// reclaimSQLite frees a few pages in each transaction. In a file created
// without auto_vacuum that does nothing, and later writes reuse the pages.
func reclaimSQLite(ctx context.Context, db Executor, _ []string) error {
	for before := int64(math.MaxInt64); ; {
		free, err := pragma(ctx, db, "freelist_count")
		if err != nil {
			return err
		}
		if free == 0 || free >= before {
			break
		}
		if _, err := db.Execute(ctx, Statement{SQL: "PRAGMA incremental_vacuum(64)"}); err != nil {
			return err
		}
		before = free
	}
	// The file shrinks at a checkpoint. If a reader holds this one back, a later one does it.
	_, err := emptyLog(ctx, db)
	return err
}

// emptyLog copies the WAL into the file and truncates it, unless a reader still needs it.
//
// A truncating checkpoint keeps writers out while it waits for readers, and an
// export may read for hours. A passive one waits for nobody, so it goes first.
func emptyLog(ctx context.Context, db Executor) (emptied bool, err error) {
	for _, mode := range []string{"PASSIVE", "TRUNCATE"} {
		rows, err := db.Execute(ctx, Statement{SQL: "PRAGMA wal_checkpoint(" + mode + ")"})
		if err != nil {
			return false, err
		}
		if len(rows.Values) != 1 || len(rows.Values[0]) != 3 {
			return false, errors.New("PRAGMA wal_checkpoint did not give its three values")
		}
		// Being held back is no error: https://sqlite.org/pragma.html#pragma_wal_checkpoint.
		blocked, blockedErr := Int64(rows.Values[0][0])
		frames, framesErr := Int64(rows.Values[0][1])
		copied, copiedErr := Int64(rows.Values[0][2])
		err = errors.Join(blockedErr, framesErr, copiedErr)
		if err != nil || blocked != 0 || copied < frames {
			return false, err
		}
	}
	return true, nil
}

// scrubSQLite rebuilds the file and empties the WAL. secure_delete is not
// enough: it misses the copies that moving rows between pages leaves behind.
func scrubSQLite(ctx context.Context, db Executor, _ []string) error {
	if _, err := db.Execute(ctx, Statement{SQL: "VACUUM"}); err != nil {
		return err
	}
	const attempts = 100
	for range attempts {
		emptied, err := emptyLog(ctx, db)
		if err != nil || emptied {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return errors.New("another connection is still using the write-ahead log")
}

// pragma returns the first value that a PRAGMA gives.
func pragma(ctx context.Context, db Executor, name string) (int64, error) {
	rows, err := db.Execute(ctx, Statement{SQL: "PRAGMA " + name})
	if err != nil {
		return 0, err
	}
	if len(rows.Values) == 0 || len(rows.Values[0]) == 0 {
		return 0, fmt.Errorf("PRAGMA %s gave no value", name)
	}
	return Int64(rows.Values[0][0])
}
