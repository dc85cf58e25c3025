// Package schema creates a store's tables and checks their format version.
package schema

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// Package core exports and documents these.
var (
	ErrNoSchema         = errors.New("the store's tables do not exist")
	ErrNewerFormat      = errors.New("the store's format is newer than this version of Daybook")
	ErrImportIncomplete = errors.New("an import was interrupted; run it again")
)

// Store describes the tables of one store.
type Store struct {
	// FormatTable names, without the prefix, the table that this package adds
	// to record the format: one row of (id, version, importing).
	FormatTable string
	// Format is the version that this code reads and writes.
	Format int64
	// Tables names the other tables, without the prefix.
	Tables []string
	// DDL creates them, and is harmless to run twice. {name} is a prefixed
	// name; <text>, <integer>, <options> and <keyed options> are the dialect's
	// words; <json column> is its check that a column holds JSON or NULL.
	DDL []string
}

var jsonCheckPattern = regexp.MustCompile(` <json (\w+)>`)

// Statements returns the DDL in a dialect. The format is recorded last, so a
// migration that stops halfway does not pass for a whole one.
func (s *Store) Statements(dialect *driver.Dialect, prefix sqltext.Prefix) []string {
	types := &dialect.Types
	words := strings.NewReplacer("<text>", types.Text, "<integer>", types.Integer,
		"<options>", types.TableOptions, "<keyed options>", types.KeyedTableOptions)
	jsonCheck := ""
	if types.ValidJSON != "" {
		// Before SQLite 3.45, json_valid(NULL) is 0.
		jsonCheck = " CHECK (${1} IS NULL OR " + fmt.Sprintf(types.ValidJSON, "${1}") + ")"
	}

	statements := append(slices.Clone(s.DDL),
		`CREATE TABLE IF NOT EXISTS {`+s.FormatTable+`} (
  id        <integer> PRIMARY KEY CHECK (id = 1),
  version   <integer> NOT NULL,
  importing <integer> NOT NULL
) <options>`,
		`INSERT INTO {`+s.FormatTable+`} (id, version, importing) VALUES (1, `+strconv.FormatInt(s.Format, 10)+`, 0) ON CONFLICT DO NOTHING`)
	for i, sql := range statements {
		statements[i] = strings.TrimSpace(prefix.Expand(words.Replace(jsonCheckPattern.ReplaceAllString(sql, jsonCheck))))
	}
	return statements
}

// Ensure checks the store's format and, if create is set, creates missing
// tables. On an up-to-date database it only reads. It returns
// ErrImportIncomplete only if all else is in order.
func (s *Store) Ensure(ctx context.Context, e *engine.Engine, prefix sqltext.Prefix, create bool) error {
	missing, err := s.missingTables(ctx, e, prefix)
	if err != nil {
		return err
	}
	if !slices.Contains(missing, prefix.Name(s.FormatTable)) {
		// A newer format may have other tables, and must be left alone.
		if err := s.checkFormat(ctx, e, prefix); len(missing) == 0 || errors.Is(err, ErrNewerFormat) {
			return err
		}
	}
	if !create {
		return fmt.Errorf("%w: missing %s", ErrNoSchema, strings.Join(missing, ", "))
	}
	if err := s.create(ctx, e, prefix); err != nil {
		return fmt.Errorf("creating tables: %w", err)
	}
	return s.checkFormat(ctx, e, prefix)
}

func (s *Store) allTables(prefix sqltext.Prefix) []string {
	names := []string{prefix.Name(s.FormatTable)}
	for _, table := range s.Tables {
		names = append(names, prefix.Name(table))
	}
	return names
}

// fromExisting is the end of a query for those of the store's tables that exist.
func (s *Store) fromExisting(e *engine.Engine, prefix sqltext.Prefix) string {
	return "FROM (" + e.Dialect().Tables + ") AS existing WHERE name IN ('" + strings.Join(s.allTables(prefix), "', '") + "')"
}

func (s *Store) missingTables(ctx context.Context, e *engine.Engine, prefix sqltext.Prefix) ([]string, error) {
	rows, err := e.Query(ctx, "SELECT name "+s.fromExisting(e, prefix))
	if err != nil {
		return nil, err
	}
	existing, err := row.All(rows, (*row.Reader).Text)
	return slices.DeleteFunc(s.allTables(prefix), func(name string) bool { return slices.Contains(existing, name) }), err
}

func (s *Store) create(ctx context.Context, e *engine.Engine, prefix sqltext.Prefix) error {
	errExists := errors.New("another process created the tables")
	w := e.NewWrite()
	w.Repeatable = true
	w.LockNames("schema\x00" + prefix.Name(s.FormatTable))
	if e.Dialect().Lock != "" {
		// Even with IF NOT EXISTS, DDL locks tables, and could deadlock with
		// the writes of the process that won the race to create them.
		w.Guard(engine.Statement("SELECT 'exists' "+s.fromExisting(e, prefix)+" HAVING count(*) = "+strconv.Itoa(len(s.Tables)+1)),
			func(context.Context, string) error { return errExists })
	}
	for _, sql := range s.Statements(e.Dialect(), prefix) {
		w.Add(nil, engine.Statement(sql))
	}
	if err := e.Run(ctx, w); !errors.Is(err, errExists) {
		return err
	}
	return nil
}

func (s *Store) checkFormat(ctx context.Context, e *engine.Engine, prefix sqltext.Prefix) error {
	table := prefix.Name(s.FormatTable)
	// A newer format is named as such even if it has other columns here.
	rows, err := e.Execute(ctx, driver.Statement{SQL: "SELECT * FROM " + table, ReadOnly: true})
	if err != nil {
		return err
	}
	r := row.Only(rows.Values)
	r.Int()
	version := r.Int()
	if version > s.Format {
		return fmt.Errorf("%w: %s says format %d, and this version knows format %d", ErrNewerFormat, table, version, s.Format)
	}
	importing := r.Int()
	switch {
	case r.Err() != nil:
		return fmt.Errorf("reading the format from %s: %w", table, r.Err())
	case version != s.Format:
		return fmt.Errorf("%s says format %d, which no version of Daybook has written", table, version)
	case importing != 0:
		return ErrImportIncomplete
	}
	return nil
}
