package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// quickTimeout bounds how long Open waits to apply migrations that it can do without.
const quickTimeout = 20 * time.Second

// Open checks that a store can be used. If create is set, it first creates what
// is missing of format 1, and applies the quick migrations if the database lets
// it. On an up-to-date database it only reads.
func (s *Store) Open(ctx context.Context, e *engine.Engine, prefix sqltext.Prefix, create bool) (*State, error) {
	state, err := s.inspect(ctx, e, prefix, create)
	if err != nil {
		return nil, err
	}
	if !create {
		return state, state.Err()
	}
	if errors.Is(state.Err(), ErrNoSchema) {
		if err := state.createFormat1(ctx, e); err != nil {
			return nil, fmt.Errorf("creating tables: %w", err)
		}
		state, err = s.Inspect(ctx, e, prefix)
		if err != nil {
			return nil, err
		}
	}
	if err := state.Err(); err != nil {
		return nil, err
	}
	return state.TryQuick(ctx, e)
}

// TryQuick applies the quick migrations, and returns the new state. The store
// works without them, so a failure is only logged: the role may lack CREATE, or
// the database may be read-only.
func (st *State) TryQuick(ctx context.Context, e *engine.Engine) (*State, error) {
	if len(st.pendingQuick()) == 0 {
		return st, nil
	}
	bounded, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	if err := st.applyQuick(bounded, e); err != nil {
		e.Logger().InfoContext(ctx, "daybook: the store was opened without its newest migrations", "prefix", st.prefix, "cause", err)
	}
	return st.store.Inspect(ctx, e, st.prefix)
}

func (st *State) pendingQuick() []*Migration {
	return slices.DeleteFunc(st.store.Migrations(), func(m *Migration) bool { return m.Index != nil || st.Applied(m) })
}

func (st *State) applyQuick(ctx context.Context, e *engine.Engine) error {
	for _, m := range st.pendingQuick() {
		if err := st.apply(ctx, e, m); err != nil {
			return err
		}
	}
	return nil
}

// createFormat1 creates a new store whole, or the tables that an old one has lost.
func (st *State) createFormat1(ctx context.Context, e *engine.Engine) error {
	first := st.store.migrations[0]
	if st.Absent() {
		// If the dialect's batches are too small for the whole, the quick migrations follow one by one.
		err := st.createOnce(ctx, e, first, st.store.Statements(e.Dialect(), st.prefix))
		if !errors.Is(err, engine.ErrTooLarge) {
			return err
		}
	}
	return st.createOnce(ctx, e, first, st.store.StatementsOf(first, e.Dialect(), st.prefix))
}

// apply applies a quick migration to an existing store, in one transaction.
func (st *State) apply(ctx context.Context, e *engine.Engine, m *Migration) error {
	dialect := e.Dialect()
	statements := st.store.StatementsOf(m, dialect, st.prefix)
	if schema := st.schema(); schema != "" {
		// The tables belong beside the store's others, which need not be first in the search path.
		const create = "CREATE TABLE IF NOT EXISTS "
		for i := range statements {
			statements[i] = strings.Replace(statements[i], create, create+schema+".", 1)
		}
	}
	if len(st.Missing(m)) == 0 {
		// A migration tool stopped before the record. Whatever else it left out is made too.
		return st.run(ctx, e, statements...)
	}
	if copyGrants := dialect.Migrations.CopyGrants; copyGrants != "" {
		// The role that migrates is often not the one that runs the program.
		model := st.store.GrantsLike
		if slices.Contains(m.Tables, st.store.MigrationsTable) {
			model = st.store.FormatTable
		}
		for _, table := range st.Missing(m) {
			statements = append(statements, fmt.Sprintf(copyGrants, table, st.prefix.Name(model)))
		}
	}
	return st.createOnce(ctx, e, m, statements)
}

// LockName is the name that every change to a store's tables locks.
// It must never change: processes of different releases exclude each other by it.
func (s *Store) LockName(prefix sqltext.Prefix) string {
	return "schema\x00" + prefix.Name(s.FormatTable)
}

func (st *State) newWrite(e *engine.Engine) *engine.Write {
	w := e.NewWrite()
	w.Repeatable = true
	w.MayBlock()
	w.OnlyDDL = true
	w.LockNames(st.store.LockName(st.prefix))
	return w
}

// run runs DDL in one transaction.
func (st *State) run(ctx context.Context, e *engine.Engine, statements ...string) error {
	w := st.newWrite(e)
	for _, sql := range statements {
		w.Add(nil, engine.Statement(sql))
	}
	return e.Run(ctx, w)
}

// createOnce is run, unless another process has just created the migration's tables.
func (st *State) createOnce(ctx context.Context, e *engine.Engine, m *Migration, statements []string) error {
	errExists := errors.New("another process created the tables")
	w := st.newWrite(e)
	if e.Dialect().Lock != "" {
		// Even with IF NOT EXISTS, DDL locks tables, and could deadlock with
		// the writes of the process that won the race to create them.
		w.Guard(engine.Statement("SELECT 'exists' WHERE "+st.store.tablesExist(e.Dialect(), st.prefix, m)),
			func(context.Context, string) error { return errExists })
	}
	for _, sql := range statements {
		w.Add(nil, engine.Statement(sql))
	}
	if err := e.Run(ctx, w); !errors.Is(err, errExists) {
		return err
	}
	return nil
}

// tablesExist returns a condition that the store has all of a migration's tables.
func (s *Store) tablesExist(dialect *driver.Dialect, prefix sqltext.Prefix, m *Migration) string {
	return fmt.Sprintf("(SELECT count(*) FROM (%s) AS found WHERE %s = %s) = %d",
		named(dialect.Tables, prefix, m.Tables), schemaOf(dialect, "found.name"),
		schemaOf(dialect, "'"+prefix.Name(s.FormatTable)+"'"), len(m.Tables))
}

// Pending returns the migrations that Migrate would apply: all that the store
// lacks, but of the optional ones only those that chosen names.
func (st *State) Pending(chosen []string) []*Migration {
	return slices.DeleteFunc(st.store.Migrations(), func(m *Migration) bool {
		return st.Applied(m) || m.Optional && !slices.Contains(chosen, m.Name)
	})
}

// Migrate applies one migration, whose predecessors have been applied. While it
// builds an index, it tells progress how far the database has come, if the database says.
func (s *Store) Migrate(ctx context.Context, e *engine.Engine, prefix sqltext.Prefix, m *Migration, progress func(done, total int64)) error {
	state, err := s.Inspect(ctx, e, prefix)
	switch {
	case err != nil:
		return err
	case state.Applied(m):
		return nil
	case m.Number == 1:
		return state.createFormat1(ctx, e)
	case m.Index == nil:
		return state.apply(ctx, e, m)
	case e.Dialect().Migrations.Concurrently == "":
		return state.run(ctx, e, s.StatementsOf(m, e.Dialect(), prefix)...)
	}
	return state.buildConcurrently(ctx, e, m, progress)
}
