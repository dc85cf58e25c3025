// Package schema creates a store's tables, migrates them, and checks their format.
//
// # Migrations
//
// A store is the sum of its migrations, each a piece of frozen DDL with a
// number. The event log and the ledger share one sequence of numbers, so that
// one number says how far a database has come. Migration 1 is format 1, and
// migration 2 is the table that records the others.
//
// A migration only adds tables and indexes, and none but the first is needed to
// open a store. Older code therefore runs beside newer code, and newer code runs
// on tables that nobody has migrated. There are two kinds:
//
//   - A quick migration creates empty tables. [Store.Open] applies it if it may.
//   - An index over existing rows takes time, so [Store.Migrate] builds it. A new
//     store has it from the start, unless it is optional.
//
// Code that needs a migration asks the store's [Tracker] for it.
//
// # Formats
//
// The format number is another matter: it says which code may open the store.
// Migrating leaves it at 1. The first use of a feature that older code would get
// wrong raises it in the same commit, with a statement such as
//
//	UPDATE {ledger_format} SET version = 2 WHERE version < 2
//
// and [Definition.Format] says how high this code may find it.
//
// # Adding a migration
//
// Declare it in a file of its own in the store's package, with the next number:
//
//	var notesMigration = tables.Add(schema.Migration{
//		Number: 12, Name: "notes", Tables: []string{"event_notes"},
//		DDL: []string{`CREATE TABLE IF NOT EXISTS {event_notes} (…) <keyed options>`},
//	})
//
// Then write its golden files with go test ./core -run Frozen -freeze, and
// describe its rows to package transfer with Layout.Add.
package schema

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// Package core exports and documents these.
var (
	ErrNoSchema         = errors.New("the store's tables do not exist")
	ErrNewerFormat      = errors.New("the store's format is newer than this version of Daybook")
	ErrImportIncomplete = errors.New("an import was interrupted; run it again")
	ErrNeedsMigration   = errors.New("the store needs a migration")
)

// Migration is one step in the history of a store's tables. Once released, it never changes.
//
// In its SQL, {name} is a prefixed name; <text>, <integer>, <options> and
// <keyed options> are the dialect's words; and <json column> is the dialect's
// check that a column holds JSON or NULL.
type Migration struct {
	Number int64
	// Name is how users know it, and how they choose an optional index.
	Name string

	// Tables names, without the prefix, the tables that a quick migration creates.
	Tables []string
	// DDL creates them and their indexes, and is harmless to run twice. It must
	// not mention an older table, not even in a foreign key: that would lock the
	// table, and Open would hold up its writers.
	DDL []string

	// Index is set, in place of Tables and DDL, for an index over existing rows.
	Index *Index
	// Optional says that the index is built only for those who ask for it.
	Optional bool
}

// Index is an index over a table that may have rows already.
type Index struct {
	Name, Table string // without the prefix
	Columns     string // all that follows the table's name, such as "(payer, created_at)"
}

// Definition describes format 1 of a store.
type Definition struct {
	// FormatTable and MigrationsTable name, without the prefix, the tables that
	// this package adds. The first has one row of (id, version, importing).
	FormatTable, MigrationsTable string
	// Format is the highest format number that this code reads and writes.
	Format int64
	// Tables and DDL are as in a Migration.
	Tables []string
	DDL    []string
	// GrantsLike is the table of format 1 whose privileges a later table is given.
	GrantsLike string
}

// Store describes the tables of one kind of store.
type Store struct {
	Definition
	migrations []*Migration // in order
}

// New returns a Store with migrations 1 and 2.
func New(d Definition) *Store {
	s := &Store{Definition: d}
	s.Add(Migration{
		Number: 1, Name: "format-1", Tables: append([]string{d.FormatTable}, d.Tables...),
		DDL: append(slices.Clone(d.DDL), `CREATE TABLE IF NOT EXISTS {`+d.FormatTable+`} (
  id        <integer> PRIMARY KEY CHECK (id = 1),
  version   <integer> NOT NULL,
  importing <integer> NOT NULL
) <options>`),
	})
	s.Add(Migration{
		Number: 2, Name: "migrations", Tables: []string{d.MigrationsTable},
		DDL: []string{`CREATE TABLE IF NOT EXISTS {` + d.MigrationsTable + `} (
  number <integer> PRIMARY KEY,
  name   <text> NOT NULL
) <options>`},
	})
	return s
}

// Add adds a migration while the store's package is initialised. It panics if the number is taken.
func (s *Store) Add(m Migration) *Migration {
	place, taken := slices.BinarySearchFunc(s.migrations, m.Number, func(other *Migration, number int64) int {
		return cmp.Compare(other.Number, number)
	})
	if taken {
		panic(fmt.Sprintf("schema: two migrations have the number %d", m.Number))
	}
	s.migrations = slices.Insert(s.migrations, place, &m)
	return &m
}

// Migrations returns all of the store's migrations, in order.
func (s *Store) Migrations() []*Migration { return slices.Clone(s.migrations) }

// Statements returns the DDL of a new store: every migration that is not optional.
func (s *Store) Statements(dialect *driver.Dialect, prefix sqltext.Prefix) []string {
	var statements []string
	for _, m := range s.migrations {
		if !m.Optional {
			statements = append(statements, s.StatementsOf(m, dialect, prefix)...)
		}
	}
	return statements
}

// StatementsOf returns the DDL of one migration, which may run in a transaction.
// Its record comes last, so a migration that stops halfway does not pass for a whole one.
func (s *Store) StatementsOf(m *Migration, dialect *driver.Dialect, prefix sqltext.Prefix) []string {
	ddl := slices.Clone(m.DDL)
	if m.Index != nil {
		ddl = []string{m.Index.create("CREATE INDEX")}
	}
	return spell(dialect, prefix, append(ddl, s.record(m))...)
}

// ConcurrentStatementsOf returns DDL that builds a migration's index beside
// writers, outside any transaction. It is nil if there is no such way.
func (s *Store) ConcurrentStatementsOf(m *Migration, dialect *driver.Dialect, prefix sqltext.Prefix) []string {
	concurrently := dialect.Migrations.Concurrently
	if m.Index == nil || concurrently == "" {
		return nil
	}
	// IF NOT EXISTS would take the invalid remains of a failed build for the index.
	drop := "DROP INDEX " + concurrently + " IF EXISTS {" + m.Index.Name + "}"
	return spell(dialect, prefix, drop, m.Index.create("CREATE INDEX "+concurrently), s.record(m))
}

func (i *Index) create(verb string) string {
	return fmt.Sprintf("%s IF NOT EXISTS {%s} ON {%s} %s", verb, i.Name, i.Table, i.Columns)
}

// record returns the statement that marks a migration as applied.
func (s *Store) record(m *Migration) string {
	if m.Number == 1 {
		return "INSERT INTO {" + s.FormatTable + "} (id, version, importing) VALUES (1, 1, 0) ON CONFLICT DO NOTHING"
	}
	return fmt.Sprintf("INSERT INTO {%s} (number, name) VALUES (%d, '%s') ON CONFLICT DO NOTHING", s.MigrationsTable, m.Number, m.Name)
}

var jsonCheckPattern = regexp.MustCompile(` <json (\w+)>`)

// spell puts DDL into a dialect's words.
func spell(dialect *driver.Dialect, prefix sqltext.Prefix, ddl ...string) []string {
	types := &dialect.Types
	words := strings.NewReplacer("<text>", types.Text, "<integer>", types.Integer,
		"<options>", types.TableOptions, "<keyed options>", types.KeyedTableOptions)
	jsonCheck := ""
	if types.ValidJSON != "" {
		// Before SQLite 3.45, json_valid(NULL) is 0.
		jsonCheck = " CHECK (${1} IS NULL OR " + fmt.Sprintf(types.ValidJSON, "${1}") + ")"
	}
	statements := make([]string, len(ddl))
	for i, sql := range ddl {
		sql = sqltext.BindText(dialect, prefix, sql, nil).SQL
		sql = jsonCheckPattern.ReplaceAllString(sql, jsonCheck)
		statements[i] = strings.TrimSpace(words.Replace(sql))
	}
	return statements
}
