package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// State is what a database held of a store at one time.
type State struct {
	// Format is the store's format number, or 0 if it has no format table.
	Format int64

	store        *Store
	prefix       sqltext.Prefix
	listsIndexes bool
	schemas      map[string]string // for each table and index found, by its name without the prefix
	ownSchema    string            // the schema that the session has chosen, or ""
	recorded     map[int64]bool
	importing    bool
}

// Inspect reads a store's state, in two statements. It fails for a format that
// this code does not know, since such a store must be left alone.
func (s *Store) Inspect(ctx context.Context, e *engine.Engine, prefix sqltext.Prefix) (*State, error) {
	return s.inspect(ctx, e, prefix, false)
}

// InspectOwn is Inspect for a caller who may create the store. It refuses another
// schema's store (see checkSchema), before it has read anything from it.
func (s *Store) InspectOwn(ctx context.Context, e *engine.Engine, prefix sqltext.Prefix) (*State, error) {
	return s.inspect(ctx, e, prefix, true)
}

func (s *Store) inspect(ctx context.Context, e *engine.Engine, prefix sqltext.Prefix, ownOnly bool) (*State, error) {
	state := &State{
		store: s, prefix: prefix, listsIndexes: e.Dialect().Migrations.Indexes != "",
		schemas: map[string]string{}, recorded: map[int64]bool{},
	}
	if err := state.readCatalog(ctx, e); err != nil {
		return nil, err
	}
	if ownOnly {
		if err := state.checkSchema(); err != nil {
			return nil, err
		}
	}
	if !state.has(s.FormatTable) {
		return state, nil
	}
	if err := state.readRecords(ctx, e); err != nil {
		return nil, err
	}
	return state, nil
}

func (st *State) readCatalog(ctx context.Context, e *engine.Engine) error {
	var tables, indexes []string
	for _, m := range st.store.migrations {
		tables = append(tables, m.Tables...)
		if m.Index != nil {
			indexes = append(indexes, m.Index.Name)
		}
	}
	dialect := e.Dialect()
	found := named(dialect.Tables, st.prefix, tables)
	if st.listsIndexes && len(indexes) > 0 {
		found += " UNION ALL " + named(dialect.Migrations.Indexes, st.prefix, indexes)
	}
	ownSchema := "NULL"
	if dialect.Migrations.OwnSchema != "" {
		ownSchema = dialect.Migrations.OwnSchema
	}
	// The dialect's own SQL is no template, so this one is put together by hand.
	sql := "SELECT name, " + schemaOf(dialect, "found.name") + " AS its_schema, " + ownSchema + " AS own_schema FROM (" + found + ") AS found"
	rows, err := e.Read(ctx, engine.Statement(sql))
	if err != nil {
		return err
	}
	for _, values := range rows {
		r := row.Read(values)
		name := strings.TrimPrefix(r.Text(), string(st.prefix))
		st.schemas[name] = r.OptionalText()
		st.ownSchema = r.OptionalText()
		if r.Err() != nil {
			return r.Err()
		}
	}
	return nil
}

// named narrows one of the dialect's lists of names to some of the store's.
func named(list string, prefix sqltext.Prefix, names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = "'" + prefix.Name(name) + "'"
	}
	return "SELECT name FROM (" + list + ") AS listed WHERE name IN (" + strings.Join(quoted, ", ") + ")"
}

// schemaOf returns an expression for the schema of the table that another expression names.
func schemaOf(dialect *driver.Dialect, name string) string {
	if dialect.Migrations.SchemaOf == "" {
		return "''"
	}
	return fmt.Sprintf(dialect.Migrations.SchemaOf, name)
}

// readRecords reads the format, and the numbers of the migrations that are recorded.
func (st *State) readRecords(ctx context.Context, e *engine.Engine) error {
	table := st.prefix.Name(st.store.FormatTable)
	// With f.*, a newer format is named as such even if it has other columns here.
	sql := `
		SELECT {if migrated} m.number {else} NULL {end} AS migration, f.*
		FROM {` + st.store.FormatTable + `} AS f
		{if migrated} LEFT JOIN {` + st.store.MigrationsTable + `} AS m ON 1 = 1 {end}`
	args := sqltext.Args{"migrated": st.has(st.store.MigrationsTable)}
	rows, err := e.Read(ctx, sqltext.BindText(e.Dialect(), st.prefix, sql, args))
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return nil
	}
	for _, values := range rows {
		r := row.Read(values)
		if !r.Null() {
			st.recorded[r.Int()] = true
		}
		r.Int() // id
		st.Format = r.Int()
		if st.Format > st.store.Format {
			return fmt.Errorf("%w: %s says format %d, and this version knows format %d", ErrNewerFormat, table, st.Format, st.store.Format)
		}
		st.importing = r.Int() != 0
		if r.Err() != nil {
			return fmt.Errorf("reading the format from %s: %w", table, r.Err())
		}
	}
	if st.Format < 1 {
		return fmt.Errorf("%s says format %d, which no version of Daybook has written", table, st.Format)
	}
	st.recorded[1] = true
	return nil
}

// has reports whether the store has a table or index. One that the search path
// finds in another schema than the format table is another store's.
func (st *State) has(name string) bool {
	schema, found := st.schemas[name]
	return found && schema == st.schema()
}

// schema returns the schema of the store, or "" where there is no such thing.
func (st *State) schema() string { return st.schemas[st.store.FormatTable] }

// Missing returns the full names of a migration's tables that do not exist.
func (st *State) Missing(m *Migration) []string {
	var missing []string
	for _, table := range m.Tables {
		_, visible := st.schemas[table]
		// Format 1's tables may have been spread over several schemas.
		if !visible || m.Number > 1 && !st.has(table) {
			missing = append(missing, st.prefix.Name(table))
		}
	}
	return missing
}

// Recorded reports whether a migration was ever applied, whatever has been dropped since.
func (st *State) Recorded(m *Migration) bool { return st.recorded[m.Number] }

// Applied reports whether a migration is recorded, and all that it made is there.
func (st *State) Applied(m *Migration) bool {
	if m.Index != nil && st.listsIndexes && !st.has(m.Index.Name) {
		return false
	}
	return st.Recorded(m) && len(st.Missing(m)) == 0
}

// Absent reports whether the database has none of format 1's tables.
func (st *State) Absent() bool {
	first := st.store.migrations[0]
	return len(st.Missing(first)) == len(first.Tables)
}

// Err says why the store cannot be opened as it stands. It is
// ErrImportIncomplete only if all else is in order.
func (st *State) Err() error {
	missing := st.Missing(st.store.migrations[0])
	switch {
	case len(missing) > 0:
		return fmt.Errorf("%w: missing %s", ErrNoSchema, strings.Join(missing, ", "))
	case st.Format == 0:
		return fmt.Errorf("reading the format from %s: it has no row", st.prefix.Name(st.store.FormatTable))
	case st.importing:
		return ErrImportIncomplete
	}
	return nil
}

// checkSchema refuses a store that was found further down the search path than
// the schema that the session has chosen. A caller who lets Daybook create
// tables expects a store of its own there, and would silently share another's.
func (st *State) checkSchema() error {
	if st.ownSchema == "" {
		return nil
	}
	tables := st.store.migrations[0].Tables
	stray := slices.IndexFunc(tables, func(table string) bool {
		schema, found := st.schemas[table]
		return found && schema != st.ownSchema
	})
	if stray < 0 {
		return nil
	}
	return fmt.Errorf("the search_path starts with the schema %[1]s, but finds %[3]s in the schema %[2]s; "+
		"for a store of its own, set search_path=%[1]s or create the tables in %[1]s; to share that one, put %[2]s first or open it with NoCreate",
		st.ownSchema, st.schemas[tables[stray]], st.prefix.Name(tables[stray]))
}

// NeedsMigration returns the error for a feature whose migration has not been applied.
func (st *State) NeedsMigration(m *Migration) error {
	command := "daybook migrate"
	if m.Optional {
		command += " --index " + m.Name
	}
	if defaultPrefix, _ := sqltext.ParsePrefix(""); st.prefix != defaultPrefix {
		command += " --table-prefix " + string(st.prefix)
	}
	return fmt.Errorf("%w: it lacks migration %d (%s); run `%s`, or call DB.Migrate", ErrNeedsMigration, m.Number, m.Name, command)
}
