package workload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	_ "github.com/daybook/daybook/dialect/d1http"   // for its URLs
	_ "github.com/daybook/daybook/dialect/postgres" // for its URLs
	_ "github.com/daybook/daybook/dialect/sqlite"   // for its URLs
	"github.com/daybook/daybook/driver"
)

// TablePrefix starts the name of every scratch table. Ten random characters follow it.
const TablePrefix = "bench_"

// Family decides which contenders can run on a database.
type Family int

// The families.
const (
	SQLiteFile Family = iota
	Postgres
	D1
	Other
)

// Target is a database under test. Close it after the last trial.
type Target struct {
	Name string // for results and errors
	URL  string // may hold a password

	logs map[sharedLogKey]*FilledLog

	// keepWAL stays open on a SQLite file. Otherwise the write-ahead log would be
	// deleted between trials, and each would pay for growing it, which a service does once.
	keepWAL *core.DB
}

// Family tells the kind of database from the URL.
func (t *Target) Family() Family {
	scheme, rest, _ := strings.Cut(t.URL, ":")
	switch strings.ToLower(scheme) {
	case "sqlite":
		if rest != "" && rest != ":memory:" {
			return SQLiteFile
		}
	case "postgres", "postgresql":
		return Postgres
	case "d1":
		return D1
	}
	return Other
}

// Close drops the tables that trials shared.
func (t *Target) Close(ctx context.Context) (err error) {
	for _, log := range t.logs {
		err = errors.Join(err, log.Close(ctx))
	}
	if t.keepWAL != nil {
		err = errors.Join(err, t.keepWAL.Close())
	}
	t.logs, t.keepWAL = nil, nil
	return err
}

// Scratch is a place for tables: a random prefix in a target, which may hold other data.
type Scratch struct {
	*Target
	Prefix string
	DB     *core.DB
	Path   string // of a SQLite file

	closers []func() error
}

// NewScratch connects to the target, and draws a prefix.
func (t *Target) NewScratch(ctx context.Context) (*Scratch, error) {
	if t.Family() == SQLiteFile && t.keepWAL == nil {
		db, err := core.Open(ctx, t.URL, core.Options{})
		if err != nil {
			return nil, err
		}
		t.keepWAL = db
		// A connection takes hold of the log when it first reads.
		if _, err := db.Execute(ctx, driver.Statement{SQL: db.Dialect().Tables}); err != nil {
			return nil, err
		}
	}
	return t.OpenScratch(ctx, TablePrefix+strings.ToLower(rand.Text()[:10])+"_")
}

// OpenScratch joins a scratch that another process made. Leave it with [Scratch.Release].
func (t *Target) OpenScratch(ctx context.Context, prefix string) (*Scratch, error) {
	db, err := core.Open(ctx, t.URL, core.Options{})
	if err != nil {
		return nil, err
	}
	s := &Scratch{Target: t, Prefix: prefix, DB: db}
	if t.Family() == SQLiteFile {
		s.Path, err = s.QueryText(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'")
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// AtClose registers something to release before the tables are dropped.
func (s *Scratch) AtClose(release func() error) { s.closers = append(s.closers, release) }

// uninterrupted is the context for creating and dropping tables. A CREATE that
// was abandoned halfway could commit after Close had looked for tables to drop.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
}

// OpenLog opens the scratch's event log through db, which is s.DB or another connection to the target.
func (s *Scratch) OpenLog(ctx context.Context, db *core.DB) (*events.Store, error) {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	return events.Open(ctx, db, events.Options{TablePrefix: s.Prefix})
}

// OpenLedger opens the scratch's ledger.
func (s *Scratch) OpenLedger(ctx context.Context) (*ledger.Ledger, error) {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	return ledger.Open(ctx, s.DB, ledger.Options{TablePrefix: s.Prefix})
}

// Expand puts the prefix in place of each {}.
func (s *Scratch) Expand(sql string) string { return strings.ReplaceAll(sql, "{}", s.Prefix) }

// Execute expands and runs a statement that sets a trial up.
func (s *Scratch) Execute(ctx context.Context, sql string) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	_, err := s.DB.Execute(ctx, driver.Statement{SQL: s.Expand(sql)})
	return err
}

// QueryText expands and runs a statement, on SQLite's writing connection, and returns its first value.
func (s *Scratch) QueryText(ctx context.Context, sql string) (string, error) {
	rows, err := s.DB.Execute(ctx, driver.Statement{SQL: s.Expand(sql)})
	if err != nil {
		return "", err
	}
	if len(rows.Values) == 0 {
		return "", fmt.Errorf("%s gave no row", sql)
	}
	return fmt.Sprint(rows.Values[0][0]), nil
}

// Release closes the connections, and leaves the tables.
func (s *Scratch) Release() error { return errors.Join(s.runClosers(), s.DB.Close()) }

// Close drops the tables, even after an interrupt, and closes the connections.
func (s *Scratch) Close(ctx context.Context) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	return errors.Join(s.runClosers(), s.dropTables(ctx), s.DB.Close())
}

func (s *Scratch) runClosers() (err error) {
	for _, release := range slices.Backward(s.closers) {
		err = errors.Join(err, release())
	}
	return err
}

func (s *Scratch) dropTables(ctx context.Context) error {
	rows, err := s.DB.Execute(ctx, driver.Statement{SQL: s.DB.Dialect().Tables, ReadOnly: true})
	if err != nil {
		return fmt.Errorf("tables whose names start with %s may be left: %w", s.Prefix, err)
	}
	var left []string
	for _, row := range rows.Values {
		name, _ := driver.Text(row[0])
		if strings.HasPrefix(name, s.Prefix) {
			left = append(left, name)
		}
	}
	// A table that others refer to can go only after them, so try again while that helps.
	for len(left) > 0 {
		var failed []string
		for _, name := range left {
			if _, dropErr := s.DB.Execute(ctx, driver.Statement{SQL: "DROP TABLE IF EXISTS " + name}); dropErr != nil {
				failed, err = append(failed, name), dropErr
			}
		}
		if len(failed) == len(left) {
			return fmt.Errorf("dropping %s: %w", strings.Join(left, ", "), err)
		}
		left = failed
	}
	return nil
}
