// Package stats reports on the stores in a database, for whoever runs it: how
// large they are, how fast they grow, and what is stuck. It only reads.
//
// Its figures come from several statements, so beside writers they may be of slightly different moments.
package stats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/query"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/internal/transfer"
	"github.com/daybook/daybook/driver"
)

var catalog sqltext.Catalog

// Options configures [Read]. The zero value is ready to use.
type Options struct {
	// TablePrefix, if set, leaves out the stores with other prefixes.
	TablePrefix string

	// Quick leaves out what takes longer as a store grows: a log's longest
	// streams, and a ledger's totals. Otherwise an index of each is read whole.
	Quick bool

	Clock func() time.Time // default time.Now
}

// Report is what [Read] found. The stores are in the order of their prefixes.
type Report struct {
	// Bytes is the size of the whole database, or 0 where it is not known.
	Bytes   int64    `json:"bytes,omitempty"`
	Logs    []Log    `json:"logs"`
	Ledgers []Ledger `json:"ledgers"`
}

// Store is what a log and a ledger have in common.
type Store struct {
	TablePrefix string `json:"tablePrefix"`
	// Problem says why the store cannot be opened. It then has no figures.
	Problem string `json:"problem,omitempty"`
	// Bytes is the size of its tables and indexes, or 0 where only the whole database's is known.
	Bytes int64 `json:"bytes,omitempty"`
	// PendingMigrations names those that [core.DB.Migrate] would apply.
	PendingMigrations []string `json:"pendingMigrations"`
}

// Read finds the stores in db, and reports on each. A database without any is no error.
func Read(ctx context.Context, db *core.DB, opts Options) (Report, error) {
	if _, err := sqltext.ParsePrefix(opts.TablePrefix); err != nil {
		return Report{}, fmt.Errorf("stats: Options.TablePrefix: %w", err)
	}
	s := &survey{db: db, engine: (*engine.Engine)(db), opts: opts, now: time.Now()}
	if opts.Clock != nil {
		s.now = opts.Clock()
	}
	report, err := s.run(ctx)
	if err != nil {
		return Report{}, fmt.Errorf("stats: %w", err)
	}
	return report, nil
}

// survey is one call of Read.
type survey struct {
	db     *core.DB
	engine *engine.Engine
	opts   Options
	now    time.Time

	tables map[string]bool // the names of all in the database
}

func (s *survey) run(ctx context.Context) (Report, error) {
	dialect := s.engine.Dialect()
	rows, err := s.engine.Read(ctx, driver.Statement{SQL: dialect.Tables})
	if err != nil {
		return Report{}, err
	}
	names, err := row.All(rows, (*row.Reader).Text)
	if err != nil {
		return Report{}, err
	}
	s.tables = map[string]bool{}
	for _, name := range names {
		s.tables[name] = true
	}

	report := Report{Logs: []Log{}, Ledgers: []Ledger{}}
	for _, prefix := range s.prefixesOf("event_format") {
		log, err := s.readLog(ctx, prefix)
		if err != nil {
			return Report{}, fmt.Errorf("the event log %s: %w", prefix, err)
		}
		report.Logs = append(report.Logs, log)
	}
	for _, prefix := range s.prefixesOf("ledger_format") {
		ledger, err := s.readLedger(ctx, prefix)
		if err != nil {
			return Report{}, fmt.Errorf("the ledger %s: %w", prefix, err)
		}
		report.Ledgers = append(report.Ledgers, ledger)
	}
	if !s.opts.Quick || dialect.Sizes.Table == "" {
		report.Bytes = s.size(ctx, dialect.Sizes.Database)
	}
	return report, ctx.Err()
}

// prefixesOf returns the prefixes that a store's format table is found under.
func (s *survey) prefixesOf(formatTable string) []sqltext.Prefix {
	var prefixes []sqltext.Prefix
	for _, name := range slices.Sorted(maps.Keys(s.tables)) {
		text, found := strings.CutSuffix(name, formatTable)
		prefix, err := sqltext.ParsePrefix(text)
		if found && err == nil && text != "" && text == cmp.Or(s.opts.TablePrefix, text) {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// readStore fills in what both kinds of store have, given what opening it returned.
func (s *survey) readStore(ctx context.Context, tables core.Tables, openErr error) (Store, error) {
	source := transfer.Source(tables)
	layout, prefix, err := source.Schema()
	if err != nil {
		return Store{}, err
	}
	store := Store{TablePrefix: string(prefix), PendingMigrations: []string{}}
	if errors.Is(openErr, core.ErrNoSchema) || errors.Is(openErr, core.ErrNewerFormat) || errors.Is(openErr, core.ErrImportIncomplete) {
		store.Problem = openErr.Error()
		return store, nil
	}
	if openErr != nil {
		return Store{}, openErr
	}

	steps, err := transfer.PlanMigration(ctx, s.engine, []transfer.Source{source}, nil)
	if err != nil {
		return Store{}, err
	}
	for _, step := range steps {
		store.PendingMigrations = append(store.PendingMigrations, step.Migration.Name)
	}

	if tableSize := s.engine.Dialect().Sizes.Table; tableSize != "" {
		var terms []string
		for _, m := range layout.Migrations() {
			for _, table := range m.Tables {
				if s.tables[prefix.Name(table)] {
					terms = append(terms, fmt.Sprintf(tableSize, prefix.Name(table)))
				}
			}
		}
		store.Bytes = s.size(ctx, "SELECT "+strings.Join(terms, " + ")+" AS bytes")
	}
	return store, nil
}

// size returns what a query of Dialect.Sizes gives. A database may refuse to say, which costs the report only that figure.
func (s *survey) size(ctx context.Context, sql string) int64 {
	if sql == "" {
		return 0
	}
	rows, err := s.engine.Read(ctx, driver.Statement{SQL: sql})
	r := row.Only(rows)
	bytes := r.Int()
	if err := cmp.Or(err, r.Err()); err != nil {
		s.engine.Logger().InfoContext(ctx, "daybook: the database did not give a size", "cause", err)
		return 0
	}
	return bytes
}

func (s *survey) source(prefix sqltext.Prefix) query.Source { return query.New(s.engine, prefix) }

// Warnings returns a sentence for each setting of the database under which an
// acknowledged write can be lost. On SQLite it waits for its turn among the writers.
func Warnings(ctx context.Context, db *core.DB) ([]string, error) {
	sql := db.Dialect().Warnings
	if sql == "" {
		return nil, nil
	}
	// It is not marked ReadOnly, since the settings that matter are those of the connection that writes.
	rows, err := (*engine.Engine)(db).Execute(ctx, driver.Statement{SQL: sql})
	if err != nil {
		return nil, fmt.Errorf("stats: reading the database's settings: %w", err)
	}
	return row.All(rows.Values, (*row.Reader).Text)
}
