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
		BindsBytes:   true,
		// JSON is plain text: jsonb would rewrite it, and refuses \u0000.
		Types: Types{Text: `text COLLATE "C"`, Integer: "bigint"},
		Tables: `SELECT CAST(relname AS text) AS name FROM pg_catalog.pg_class
			WHERE relkind IN ('r', 'p') AND pg_catalog.pg_table_is_visible(oid)`,
		Lock:            `SELECT count(pg_advisory_xact_lock(name)) FROM unnest(CAST(? AS bigint[])) AS name`,
		TryLock:         tryLockPostgres,
		Confirm:         confirmPostgres,
		Raise:           `CAST(%s AS integer)`,
		SetBasedInserts: true,
		WritableCTEs:    true,
		TypedJSON:       true,
		Standbys:        true,
		// The protocol counts parameters in 16 bits. By default, all sessions together can count on 6,400 locks.
		Limits:       Limits{Parameters: 65535, Locks: 4096},
		Migrations:   postgresMigrations,
		Sizes:        Sizes{Database: `SELECT pg_catalog.pg_database_size(current_database())`, Table: `pg_catalog.pg_total_relation_size('%s')`},
		Warnings:     warningsPostgres,
		StepRows:     500,
		PollInterval: 500 * time.Millisecond,
		Reclaim:      vacuumPostgres,
		Scrub:        vacuumPostgres,
	}
}

// tryLockPostgres tries each lock once a millisecond, 200 times. A lock_timeout
// would do without polling, but its error does not say which lock was held.
const tryLockPostgres = `SELECT CAST(name AS text) FROM unnest(CAST(? AS bigint[])) AS name
	WHERE CASE WHEN pg_try_advisory_xact_lock(name) THEN false ELSE NOT EXISTS (
		SELECT FROM generate_series(1, 200) AS try
		WHERE CASE WHEN pg_sleep(0.001) IS NOT NULL AND try > 0 THEN pg_try_advisory_xact_lock(name) END) END
	LIMIT 1`

// confirmPostgres writes an empty message to the write-ahead log. A commit waits
// for standbys only if its transaction has an ID and has written there; see
// RecordTransactionCommit in PostgreSQL's xact.c.
const confirmPostgres = `SELECT CAST(pg_catalog.pg_logical_emit_message(true, 'daybook', CAST('' AS text)) AS text)
	WHERE CASE WHEN pg_catalog.current_setting('synchronous_standby_names') = '' OR pg_catalog.pg_is_in_recovery() THEN false
		ELSE pg_catalog.pg_current_xact_id_if_assigned() IS NULL END`

// vacuumPostgres makes dead rows' space reusable. Plain VACUUM runs beside
// writers; it does not overwrite the rows, nor touch the write-ahead log.
func vacuumPostgres(ctx context.Context, db Executor, tables []string) error {
	_, err := db.Execute(ctx, Statement{SQL: "VACUUM (SKIP_LOCKED) " + strings.Join(tables, ", ")})
	return err
}

// warningsPostgres follows https://www.postgresql.org/docs/current/non-durability.html.
const warningsPostgres = `SELECT warning FROM (VALUES
	(current_setting('fsync') = 'off', 'fsync is off, so a power cut can corrupt the database'),
	(current_setting('full_page_writes') = 'off', 'full_page_writes is off, so a power cut can corrupt the database, unless its file system never tears a page'),
	(current_setting('synchronous_commit') = 'off', 'synchronous_commit is off, so a crash can lose the latest acknowledged writes'),
	(current_setting('synchronous_commit') = 'local' AND current_setting('synchronous_standby_names') <> '',
		'synchronous_commit is local, so a failover can lose the latest acknowledged writes'),
	(EXISTS (SELECT FROM pg_catalog.pg_class WHERE relkind = 'r' AND relpersistence = 'u' AND pg_catalog.pg_table_is_visible(oid)
		AND relname ~ '(events|event_(log|keys|tags|consumers|backlog)|authorizations|charges|charge_transitions|claims|ledger_[a-z]+)$'),
		'some tables that are named like those of a store are unlogged, so a crash empties them')
	) AS settings (applies, warning) WHERE applies`
