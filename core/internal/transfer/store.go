package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// Package core exports and documents these.
var (
	ErrSourceChanged = errors.New("the source changed during the export")
	ErrInvalidExport = errors.New("invalid export")
	ErrNotEmpty      = errors.New("an import needs empty stores")
	ErrDamaged       = errors.New("the store is damaged")
)

// Layout describes one kind of store. In its SQL, {name} is a prefixed table.
type Layout struct {
	// Name is the store's name in an export, and Title in a message.
	Name, Title string
	// Position orders the stores of an export.
	Position int
	Schema   *schema.Store
	// Head names, without the prefix, the table by which the store's writers lock it, if it has one.
	Head string
	// Tables are in the order of an export, each after those that it refers to.
	Tables []*Table
	// Joins are checked row by row by Verify, and otherwise unused.
	Joins []*Table
	// Rules are what must hold between rows.
	Rules []Rule
	// Pin fixes the moment that an export shows, with one statement, and gives
	// a View of each Pinned table. At most one store of an export has it.
	Pin func(ctx context.Context, s Store) (map[*Table]View, error)

	additions []Addition
}

// View is what a table held at the moment of an export: either Rows, or Count
// rows that satisfy Holds and can only have been deleted since.
type View struct {
	Rows []Row

	Count int64
	Holds func(Row) bool
	// Last, if set, reports that no later row can satisfy Holds.
	Last func(Row) bool
	// Loss says what deletes such rows.
	Loss string
}

// Source names a store's tables in whichever database it is used on.
type Source struct {
	layout   *Layout
	prefix   sqltext.Prefix
	noCreate bool
	err      error
}

// NewSource returns a Source. One made with an error fails with it when used.
func NewSource(layout *Layout, prefix sqltext.Prefix, noCreate bool, err error) Source {
	return Source{layout, prefix, noCreate, err}
}

func (s Source) check() error {
	if s.err == nil && s.layout == nil {
		return errors.New("the Tables value is empty; get one from events.Tables or ledger.Tables")
	}
	return s.err
}

// Store is a Source in one database.
type Store struct {
	*Layout
	engine   *engine.Engine
	prefix   sqltext.Prefix
	noCreate bool
	state    *schema.State // as it was when the work began
}

// Place returns where the store is.
func (s Store) Place() (*engine.Engine, sqltext.Prefix) { return s.engine, s.prefix }

// Query returns the rows of a read, which is a template as in package sqltext.
func (s Store) Query(ctx context.Context, template string, args sqltext.Args) ([][]any, error) {
	return s.engine.Read(ctx, s.statement(template, args))
}

func (s Store) statement(template string, args sqltext.Args) driver.Statement {
	return sqltext.BindText(s.engine.Dialect(), s.prefix, template, args)
}

// bind returns the stores in the order of an export.
func bind(e *engine.Engine, sources []Source) ([]Store, error) {
	if len(sources) == 0 {
		return nil, errors.New("no store was given")
	}
	var stores []Store
	for _, source := range sources {
		if err := source.check(); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(stores, func(s Store) bool { return s.Layout == source.layout }) {
			return nil, fmt.Errorf("the %s was given twice", source.layout.Title)
		}
		stores = append(stores, Store{Layout: source.layout, engine: e, prefix: source.prefix, noCreate: source.noCreate})
	}
	slices.SortFunc(stores, func(a, b Store) int { return cmp.Compare(a.Position, b.Position) })
	return stores, nil
}

// existing returns the stores that the database has, each fit to be opened.
// One that has lost some of its tables is an error, never passed over.
func existing(ctx context.Context, e *engine.Engine, sources []Source) ([]Store, error) {
	stores, err := bind(e, sources)
	if err != nil {
		return nil, err
	}
	var found []Store
	for _, s := range stores {
		opened, exists, err := s.openToRead(ctx)
		if err != nil {
			return nil, fmt.Errorf("the %s: %w", s.Title, err)
		}
		if exists {
			found = append(found, opened)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: found none with the prefix %q", schema.ErrNoSchema, stores[0].prefix)
	}
	return found, nil
}

func (s Store) openToRead(ctx context.Context) (opened Store, exists bool, err error) {
	state, err := s.Schema.Inspect(ctx, s.engine, s.prefix)
	if err != nil || state.Absent() {
		return Store{}, false, err
	}
	err = state.Err()
	if errors.Is(err, schema.ErrNoSchema) {
		err = fmt.Errorf("%w: only some of its tables are left: %w", ErrDamaged, err)
	}
	if err != nil {
		return Store{}, false, err
	}
	opened, err = s.as(state)
	return opened, true, err
}

// inspectToWrite returns the state of a store that is about to be filled or migrated.
func (s Store) inspectToWrite(ctx context.Context) (*schema.State, error) {
	if s.noCreate {
		return s.Schema.Inspect(ctx, s.engine, s.prefix)
	}
	return s.Schema.InspectOwn(ctx, s.engine, s.prefix)
}

// Report says what an export, import or verification covered.
type Report struct {
	Records  map[string]int64
	Warnings []string
}

// tally counts records, and passes the count on now and then.
type tally struct {
	Report
	done, total int64
	progress    func(done, total int64)
}

func newTally(progress func(done, total int64)) *tally {
	if progress == nil {
		progress = func(_, _ int64) {}
	}
	return &tally{Report: Report{Records: map[string]int64{}}, progress: progress}
}

func (t *tally) add(table *Table) {
	t.Records[table.Record]++
	t.done++
}

func (t *tally) show() { t.progress(t.done, t.total) }
