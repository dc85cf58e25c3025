package embedded

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ncruces/go-sqlite3"
)

// A user's SQL can leave three things behind on a connection.
//
//   - Settings, temporary objects and attached databases. Only a statement that
//     does more than read and write rows can change them. The first such statement
//     of a call saves the session, and the end of the call puts back what differs.
//     A write with such a statement has a transaction to itself.
//   - A violation of a deferred foreign key, which the next write in the transaction
//     might mend. It is looked for at the end of each write.
//   - The values of changes() and last_insert_rowid(). They read 0 in the next
//     write: see counters.go.

// sessionPragmas are the settings that belong to the connection, from https://sqlite.org/pragma.html.
// Those that the file stores, such as user_version, are the user's to change.
// defer_foreign_keys ends with its transaction.
var sessionPragmas = []string{
	"query_only", // It comes first, since it would keep others from being restored.
	"analysis_limit", "automatic_index", "busy_timeout", "cache_size", "cache_spill", "case_sensitive_like",
	"cell_size_check", "checkpoint_fullfsync", "count_changes", "empty_result_callbacks", "foreign_keys",
	"full_column_names", "fullfsync", "ignore_check_constraints", "locking_mode", "journal_mode",
	"journal_size_limit", "legacy_alter_table", "max_page_count", "mmap_size", "read_uncommitted",
	"recursive_triggers", "reverse_unordered_selects", "secure_delete", "short_column_names", "soft_heap_limit",
	"synchronous", "temp_store", "threads", "trusted_schema", "wal_autocheckpoint", "writable_schema",
}

// session is the state of a connection that outlasts a transaction.
type session struct {
	settings      map[string]any
	databases     []string
	tempObjects   []tempObject
	hardHeapLimit int64
}

type tempObject struct{ kind, name string }

// startCall refuses to run anything in a session that an earlier call failed to restore.
func (c *Connection) startCall(holdsUsersSQL bool) error {
	if err := c.restoreSession(); err != nil {
		return fmt.Errorf("undoing what an earlier statement did to the connection: %w", err)
	}
	c.holdsUsersSQL = holdsUsersSQL
	return nil
}

func (c *Connection) endCall() {
	if c.holdsUsersSQL {
		c.counters.disown()
	}
	// A failure must not hide this call's outcome. The next call tries again.
	_ = c.restoreSession()
}

// separateWrites runs between two writes of one batch, if the first holds a user's SQL.
func (c *Connection) separateWrites() error {
	if c.saved != nil {
		return errors.New("a write that may change its session cannot share a transaction")
	}
	violations, _, err := c.raw.Status(sqlite3.DBSTATUS_DEFERRED_FKS, false)
	if err != nil {
		return err
	}
	if violations != 0 {
		return fmt.Errorf("%w: FOREIGN KEY constraint failed", sqlite3.CONSTRAINT_FOREIGNKEY)
	}
	c.counters.disown()
	return nil
}

// checkForeignKeysStayOn refuses the one setting whose silent end would lose data.
// Whoever turns foreign keys off means to rebuild a table in a later call, and
// with them on again, its DROP TABLE would cascade to other tables.
func (c *Connection) checkForeignKeysStayOn() error {
	if c.saved == nil || c.saved.settings["foreign_keys"] != int64(1) {
		return nil
	}
	on, err := c.raw.Config(sqlite3.DBCONFIG_ENABLE_FKEY)
	if on || err != nil {
		return err
	}
	return errors.New("foreign keys cannot be turned off through a DB, whose callers share its connections; run such work on the Conn itself")
}

func (c *Connection) saveSession() error {
	if c.saved != nil {
		return nil
	}
	databases, err := c.databases()
	if err != nil {
		return err
	}
	objects, err := c.tempObjects(databases)
	if err != nil {
		return err
	}
	settings := map[string]any{}
	for _, name := range sessionPragmas {
		settings[name], err = c.setting(name)
		if err != nil {
			return err
		}
	}
	c.saved = &session{settings: settings, databases: databases, tempObjects: objects, hardHeapLimit: c.raw.HardHeapLimit(-1)}
	return nil
}

func (c *Connection) restoreSession() error {
	if c.saved == nil {
		return nil
	}
	c.raw.HardHeapLimit(c.saved.hardHeapLimit) // The pragma can only lower it.
	for _, name := range sessionPragmas {
		if err := c.restoreSetting(name); err != nil {
			return err
		}
	}
	databases, err := c.databases()
	if err != nil {
		return err
	}
	if err := c.dropNewTempObjects(databases); err != nil {
		return err
	}
	for _, name := range databases {
		if name == "temp" || slices.Contains(c.saved.databases, name) {
			continue
		}
		if err := c.raw.Exec("DETACH " + sqlite3.QuoteIdentifier(name)); err != nil {
			return err
		}
	}
	c.saved = nil
	return nil
}

// setting returns nil for a pragma that this build of the engine lacks.
func (c *Connection) setting(name string) (any, error) {
	query := "PRAGMA " + name
	if name == "case_sensitive_like" {
		query = "SELECT 'a' NOT LIKE 'A'" // The pragma cannot be read.
	}
	rows, err := c.run(query)
	if err != nil || len(rows.Values) == 0 {
		return nil, err
	}
	return rows.Values[0][0], nil
}

func (c *Connection) restoreSetting(name string) error {
	want := c.saved.settings[name]
	value, err := c.setting(name)
	if err != nil || value == want {
		return err
	}
	// An exclusive lock is given up only when the file is next read.
	return c.raw.Exec(fmt.Sprintf("PRAGMA %s = %v; PRAGMA schema_version", name, want))
}

// databases returns the names of those that are open: main, perhaps temp, and the attached ones.
func (c *Connection) databases() ([]string, error) {
	rows, err := c.run("PRAGMA database_list")
	names := make([]string, len(rows.Values))
	for i, values := range rows.Values {
		names[i] = fmt.Sprint(values[1])
	}
	return names, err
}

func (c *Connection) tempObjects(databases []string) ([]tempObject, error) {
	// To look into the temporary database would open it, and each transaction would then include it.
	if !slices.Contains(databases, "temp") {
		return nil, nil
	}
	rows, err := c.run("SELECT type, name FROM temp.sqlite_master WHERE name NOT GLOB 'sqlite_*' ORDER BY rowid")
	objects := make([]tempObject, len(rows.Values))
	for i, values := range rows.Values {
		objects[i] = tempObject{kind: fmt.Sprint(values[0]), name: fmt.Sprint(values[1])}
	}
	return objects, err
}

func (c *Connection) dropNewTempObjects(databases []string) error {
	objects, err := c.tempObjects(databases)
	objects = slices.DeleteFunc(objects, func(o tempObject) bool { return slices.Contains(c.saved.tempObjects, o) })
	if err != nil || len(objects) == 0 {
		return err
	}
	// With foreign keys on, dropping a table would fail while another refers to its rows.
	if _, err := c.raw.Config(sqlite3.DBCONFIG_ENABLE_FKEY, false); err != nil {
		return err
	}
	for _, o := range objects {
		// An index or trigger may have gone with its table.
		err = errors.Join(err, c.raw.Exec("DROP "+o.kind+" IF EXISTS temp."+sqlite3.QuoteIdentifier(o.name)))
	}
	return errors.Join(err, c.restoreSetting("foreign_keys"))
}
