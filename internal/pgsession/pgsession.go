// Package pgsession keeps what a user's SQL does to a PostgreSQL session from
// reaching anyone else. It holds the SQL for that; dialect/postgres and
// driver/sqldb send it.
//
// The text of a statement does not show what it does, since a function or trigger
// can do anything. So every call that holds a user's SQL is treated alike:
//
//	BEGIN
//	save the session                  Saver.Statement
//	the call's statements
//	SET CONSTRAINTS ALL IMMEDIATE     RunDeferred
//	COMMIT AND CHAIN                  or ROLLBACK AND CHAIN, after a failure
//	put the session back              Saved.Restore
//	COMMIT
//
// A pooler lends a session to its next client as soon as no transaction is open.
// AND CHAIN opens the next one at once, so the session stays ours until it is clean.
//
// Settings, the role, sequences' last values and advisory locks are reset.
// Temporary objects, prepared statements, cursors and LISTEN are only compared,
// since the pool's owner may keep some of its own. If they differ, Restore fails,
// and the connection must be closed with its transaction open. A pooler then
// closes the server's connection too.
package pgsession

import (
	"errors"
	"fmt"
	"strings"

	"github.com/daybook/daybook/driver"
)

const (
	// RunDeferred comes before a commit. A COMMIT AND CHAIN that fails on a
	// deferred constraint would not chain, and so would give the session away.
	RunDeferred = "SET CONSTRAINTS ALL IMMEDIATE"

	// CommitAndChain ends a transaction, and keeps the session.
	CommitAndChain = "COMMIT AND CHAIN"
	// RollbackAndChain does the same without committing.
	RollbackAndChain = "ROLLBACK AND CHAIN"

	// DurabilitySQL gives the one setting that belongs to a whole commit, and not to a statement.
	DurabilitySQL = "SHOW synchronous_commit"
)

// objectsSQL lists what a session keeps beside its settings. The cursor without a name is the running statement.
const objectsSQL = `concat_ws(';',
	(SELECT string_agg(CAST(objid AS text), ',' ORDER BY objid) FROM pg_catalog.pg_depend
		WHERE refclassid = CAST('pg_catalog.pg_namespace' AS regclass) AND refobjid = pg_my_temp_schema()),
	(SELECT string_agg(name, ',' ORDER BY name) FROM pg_catalog.pg_prepared_statements WHERE from_sql),
	(SELECT string_agg(name, ',' ORDER BY name) FROM pg_catalog.pg_cursors WHERE name <> ''),
	(SELECT string_agg(name, ',' ORDER BY name) FROM pg_listening_channels() AS name))`

const advisoryLocksSQL = `(SELECT coalesce(string_agg(concat_ws(':', classid, objid, objsubid, mode), ',' ORDER BY classid, objid, objsubid, mode), '')
	FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())`

// saveSQL gives rows of a kind, a name and a value. Both are in hexadecimal, so
// that they can be put into SQL whatever a user does to quoting and encodings.
// Its parameter lists custom settings, which pg_settings does not show.
const saveSQL = `SELECT kind, encode(convert_to(name, 'UTF8'), 'hex'), encode(convert_to(value, 'UTF8'), 'hex') FROM (
	SELECT 'setting', name, current_setting(name) FROM pg_catalog.pg_settings
		WHERE source = 'session' AND name NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable')
	UNION ALL SELECT 'setting', name, current_setting(name, true) FROM unnest(string_to_array(CAST($1 AS text), ',')) AS name
		WHERE current_setting(name, true) <> ''
	UNION ALL SELECT 'user', '', current_setting('session_authorization')
	UNION ALL SELECT 'role', '', current_setting('role')
	UNION ALL SELECT 'durability', '', current_setting('synchronous_commit')
	UNION ALL SELECT 'pid', '', CAST(pg_backend_pid() AS text)
	UNION ALL SELECT 'objects', '', ` + objectsSQL + `
	UNION ALL SELECT 'locks', '', ` + advisoryLocksSQL + `
	UNION ALL (SELECT 'oldest statement', '', name FROM pg_catalog.pg_prepared_statements WHERE NOT from_sql ORDER BY prepare_time, name LIMIT 1)
) AS session (kind, name, value) ORDER BY kind, name`

// Saved is a session as it was before a user's SQL, in the form of the statements that bring it back.
type Saved struct {
	// PID is the server's process. Behind a pooler it is not the one that the client was told of.
	PID string
	// Durability is what [DurabilitySQL] gave.
	Durability string

	// Reset undoes settings, the role, sequences' last values and the session's
	// advisory locks. It can run between two writes of one transaction.
	Reset []string

	// Shareable is a query for the end of a transaction that holds several
	// callers' writes. It gives true if Reset was enough to keep them apart.
	Shareable string

	sameObjects   string // a condition
	keptStatement string // a condition, or ""
	verify        string
}

// Parse reads the result of [Saver.Statement].
func Parse(rows driver.Rows) (*Saved, error) {
	var settings []string
	facts := map[string]hexText{}
	for _, row := range rows.Values {
		kind, name, value, err := parseRow(row)
		if err != nil {
			return nil, fmt.Errorf("reading the session's state: %w", err)
		}
		if kind == "setting" {
			settings = append(settings, setConfig(name.literal(), value.literal()))
		} else {
			facts[kind] = value
		}
	}
	if facts["user"] == "" {
		return nil, errors.New("reading the session's state: it has no user")
	}

	s := &Saved{PID: facts["pid"].text(), Durability: facts["durability"].text()}
	s.sameObjects = objectsSQL + " = " + facts["objects"].literal()

	// RESET ALL passes over the user and the role. The role comes last, since it may lack the right to make the other settings.
	calls := []string{setConfig("'session_authorization'", facts["user"].literal()), setConfig("'role'", "'none'")}
	calls = append(calls, settings...)
	calls = append(calls, setConfig("'role'", facts["role"].literal()))
	if facts["locks"] == "" {
		calls = append(calls, "pg_catalog.pg_advisory_unlock_all()")
	} else {
		// The pool's owner holds advisory locks on this connection, and must keep them.
		s.sameObjects += " AND " + advisoryLocksSQL + " = " + facts["locks"].literal()
	}
	s.Reset = []string{"RESET ALL", "DISCARD SEQUENCES", "SELECT " + strings.Join(calls, ", ")}
	s.Shareable = "SELECT " + s.sameObjects + " AND " + onlyChangedRowsSQL

	// DEALLOCATE ALL takes the statements that the pool's driver believes to be prepared.
	if name := facts["oldest statement"]; name != "" {
		s.keptStatement = "EXISTS (SELECT FROM pg_catalog.pg_prepared_statements WHERE name = " + name.literal() + ")"
	}
	return s, nil
}

// onlyChangedRowsSQL tells from its locks whether the transaction did something
// that Reset cannot keep from the next write: it made or dropped a table, which may
// have been a temporary one, or it wrote to a table with a deferrable constraint.
// SET CONSTRAINTS has no way back to each constraint's default.
const onlyChangedRowsSQL = `NOT EXISTS (SELECT FROM pg_catalog.pg_locks
	WHERE pid = pg_backend_pid() AND locktype = 'relation' AND (mode = 'AccessExclusiveLock'
		OR mode = 'RowExclusiveLock' AND EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = relation AND tgdeferrable)))`

// Restore returns the statements that follow the end of the user's transaction.
// If one fails, the connection must be closed while its transaction is open.
func (s *Saved) Restore() []string {
	if s.verify == "" {
		same := s.sameObjects
		if s.keptStatement != "" {
			same += " AND " + s.keptStatement
		}
		s.verify = "SELECT CAST(CASE WHEN " + same + " THEN NULL " +
			"ELSE 'daybook is closing this connection, since a statement has left something in its session' END AS integer)"
	}
	return append(s.Reset[:len(s.Reset):len(s.Reset)], s.verify)
}

// RestoreScript is Restore as one text, for the simple protocol.
func (s *Saved) RestoreScript() string { return strings.Join(s.Restore(), "; ") }

// IgnoreDeallocation is for a connection whose statements are all prepared anew when they are found missing.
func (s *Saved) IgnoreDeallocation() { s.keptStatement, s.verify = "", "" }

func setConfig(name, value string) string {
	return "pg_catalog.set_config(" + name + ", " + value + ", false)"
}
