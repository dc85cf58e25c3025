package driver

import (
	"context"
	"strings"
	"time"
)

// Postgres returns the dialect of PostgreSQL.
func Postgres() Dialect {
	return Dialect{
		Name:         "postgres",
		Placeholders: DollarPlaceholders,
		Lists:        ArrayLists,
		// JSON is plain text: jsonb would rewrite it, and refuses \u0000.
		Types: Types{Text: `text COLLATE "C"`, Integer: "bigint"},
		Tables: `SELECT CAST(relname AS text) AS name FROM pg_catalog.pg_class
			WHERE relkind IN ('r', 'p') AND pg_catalog.pg_table_is_visible(oid)`,
		Lock:            `SELECT count(pg_advisory_xact_lock(name)) FROM unnest(CAST(? AS bigint[])) AS name`,
		Raise:           `CAST(%s AS integer)`,
		SetBasedInserts: true,
		TypedJSON:       true,
		Standbys:        true,
		// The protocol counts parameters in 16 bits.
		Limits:       Limits{Parameters: 65535},
		Migrations:   postgresMigrations,
		StepRows:     500,
		PollInterval: 500 * time.Millisecond,
		Reclaim:      vacuumPostgres,
		Scrub:        vacuumPostgres,
	}
}

// vacuumPostgres makes dead rows' space reusable. Plain VACUUM runs beside
// writers; it does not overwrite the rows, nor touch the write-ahead log.
func vacuumPostgres(ctx context.Context, db Executor, tables []string) error {
	_, err := db.Execute(ctx, Statement{SQL: "VACUUM (SKIP_LOCKED) " + strings.Join(tables, ", ")})
	return err
}
