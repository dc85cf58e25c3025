// Package sqlitesession saves and restores what a user's SQL can leave behind on
// a connection to SQLite: settings, temporary objects and attached databases.
package sqlitesession

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/driver"
)

// ErrForeignKeysOff refuses the one setting whose silent end would lose data.
// Whoever turns foreign keys off means to rebuild a table in a later call, and
// with them on again, its DROP TABLE would cascade to other tables.
var ErrForeignKeysOff = errors.New("foreign keys cannot be turned off through a DB, whose callers share its connections; run such work on the Conn itself")

// pragmas are the settings that belong to the connection, from https://sqlite.org/pragma.html.
// Those that the file stores, such as user_version, are the user's to change.
// defer_foreign_keys ends with its transaction.
var pragmas = []string{
	"query_only", // It comes first, since it would keep others from being restored.
	"analysis_limit", "automatic_index", "busy_timeout", "cache_size", "cache_spill", "case_sensitive_like",
	"cell_size_check", "checkpoint_fullfsync", "count_changes", "empty_result_callbacks", "foreign_keys",
	"full_column_names", "fullfsync", "ignore_check_constraints", "locking_mode", "journal_mode",
	"journal_size_limit", "legacy_alter_table", "max_page_count", "mmap_size", "read_uncommitted",
	"recursive_triggers", "reverse_unordered_selects", "secure_delete", "short_column_names", "soft_heap_limit",
	"synchronous", "temp_store", "threads", "trusted_schema", "wal_autocheckpoint", "writable_schema",
}

// Run runs one statement on the connection.
type Run func(sql string) (driver.Rows, error)

// Saved is the state of a connection that outlasts a transaction.
type Saved struct {
	settings    map[string]string
	databases   []string
	tempObjects []tempObject
}

type tempObject struct{ kind, name string }

// Save reads the connection's state.
func Save(run Run) (*Saved, error) {
	databases, err := run.databases()
	if err != nil {
		return nil, err
	}
	objects, err := run.tempObjects(databases)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, name := range pragmas {
		settings[name], err = run.setting(name)
		if err != nil {
			return nil, err
		}
	}
	return &Saved{settings: settings, databases: databases, tempObjects: objects}, nil
}

// ForeignKeys reports whether they were on.
func (s *Saved) ForeignKeys() bool { return s.settings["foreign_keys"] == "1" }

// Restore puts back what differs. No transaction may be open.
func (s *Saved) Restore(run Run) error {
	for _, name := range pragmas {
		if err := s.restoreSetting(run, name); err != nil {
			return err
		}
	}
	databases, err := run.databases()
	if err != nil {
		return err
	}
	if err := s.dropNewTempObjects(run, databases); err != nil {
		return err
	}
	for _, name := range databases {
		if name == "temp" || slices.Contains(s.databases, name) {
			continue
		}
		if _, err := run("DETACH " + quote(name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Saved) restoreSetting(run Run, name string) error {
	want := s.settings[name]
	value, err := run.setting(name)
	// Unlike the other journal modes, WAL is stored in the file.
	if err != nil || value == want || value == "wal" {
		return err
	}
	if _, err := run("PRAGMA " + name + " = " + want); err != nil {
		return err
	}
	// An exclusive lock is given up only when the file is next read.
	_, err = run("PRAGMA schema_version")
	return err
}

func (s *Saved) dropNewTempObjects(run Run, databases []string) error {
	objects, err := run.tempObjects(databases)
	objects = slices.DeleteFunc(objects, func(o tempObject) bool { return slices.Contains(s.tempObjects, o) })
	if err != nil || len(objects) == 0 {
		return err
	}
	// With foreign keys on, dropping a table would fail while another refers to its rows.
	if _, err := run("PRAGMA foreign_keys = 0"); err != nil {
		return err
	}
	for _, o := range objects {
		// An index or trigger may have gone with its table.
		_, dropErr := run("DROP " + o.kind + " IF EXISTS temp." + quote(o.name))
		err = errors.Join(err, dropErr)
	}
	return errors.Join(err, s.restoreSetting(run, "foreign_keys"))
}

// setting returns "" for a pragma that this build of the engine lacks.
func (run Run) setting(name string) (string, error) {
	query := "PRAGMA " + name
	if name == "case_sensitive_like" {
		query = "SELECT 'a' NOT LIKE 'A'" // The pragma cannot be read.
	}
	rows, err := run(query)
	if err != nil || len(rows.Values) == 0 {
		return "", err
	}
	return text(rows.Values[0][0]), nil
}

// databases returns the names of those that are open: main, perhaps temp, and the attached ones.
func (run Run) databases() ([]string, error) {
	rows, err := run("PRAGMA database_list")
	names := make([]string, len(rows.Values))
	for i, values := range rows.Values {
		names[i] = text(values[1])
	}
	return names, err
}

func (run Run) tempObjects(databases []string) ([]tempObject, error) {
	// To look into the temporary database would open it, and each transaction would then include it.
	if !slices.Contains(databases, "temp") {
		return nil, nil
	}
	rows, err := run("SELECT type, name FROM temp.sqlite_master WHERE name NOT GLOB 'sqlite_*' ORDER BY rowid")
	objects := make([]tempObject, len(rows.Values))
	for i, values := range rows.Values {
		objects[i] = tempObject{kind: text(values[0]), name: text(values[1])}
	}
	return objects, err
}

func text(value any) string {
	if bytes, ok := value.([]byte); ok {
		return string(bytes)
	}
	return fmt.Sprint(value)
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
