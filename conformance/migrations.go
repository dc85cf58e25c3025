package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("migrations",
		testCase{"replicas migrate together as they open", replicasMigrateTogether},
		testCase{"format 1 serves a program that may not migrate", format1Serves},
		testCase{"a migration killed at each step loses nothing", migrationSurvivesKills},
		testCase{"optional indexes are built on request", optionalIndexesAreChosen},
	)
}

// migrations returns those of the case's log, and then those of its ledger.
func (t *fixture) migrations() []core.Migration {
	t.Helper()
	var all []core.Migration
	for _, store := range pairTables(t.prefix) {
		migrations, err := store.Migrations(t.Dialect)
		t.ok(err)
		all = append(all, migrations...)
	}
	return all
}

// format1 creates both of the case's stores as the first release did. They stay
// so as long as they are opened with NoCreate.
func (t *fixture) format1() {
	t.Helper()
	var batch []driver.Statement
	for _, m := range t.migrations() {
		if m.Number == 1 {
			batch = append(batch, generate(len(m.Statements), func(i int) driver.Statement { return driver.Statement{SQL: m.Statements[i]} })...)
		}
	}
	t.ok(errorOf(t.db.Transact(t.ctx, batch)))
}

// migrate brings both of the case's stores up to date, and returns the names of the migrations that it applied.
func (t *fixture) migrate(indexes ...string) []string {
	t.Helper()
	var applied []string
	t.ok(t.db.Migrate(t.ctx, core.MigrateOptions{Indexes: indexes, Progress: func(p core.MigrateProgress) {
		if p.Finished {
			applied = append(applied, p.Name)
		}
	}}, pairTables(t.prefix)...))
	return applied
}

func (t *fixture) optionalIndexes() []string {
	var names []string
	for _, m := range t.migrations() {
		if m.Optional {
			names = append(names, m.Name)
		}
	}
	return names
}

// usePair appends an event and makes a charge, as any release could.
func (t *fixture) usePair(db *core.DB, noCreate bool, id string) error {
	log, err := events.Open(t.ctx, db, events.Options{TablePrefix: t.prefix, NoCreate: noCreate})
	if err != nil {
		return err
	}
	defer log.Close()
	l, err := ledger.Open(t.ctx, db, ledger.Options{TablePrefix: t.prefix, NoCreate: noCreate})
	if err != nil {
		return err
	}
	_, _, err = l.OpenAuthorization(t.ctx, ledger.AuthorizationInput{ID: "open", Rail: "card", Payer: "p1", Kind: ledger.KindReusable, Uncapped: true})
	return errors.Join(err,
		t.tryAdd(log, keyed(id, input("a", "x"))),
		t.chargePair(storePair{log, l}, id, "open", ledger.Money{Currency: "USD", Micros: 1}))
}

// wantUses checks that the stores are sound, and hold so many uses of usePair.
func (t *fixture) wantUses(n int) {
	t.Helper()
	summary, err := t.db.Verify(t.ctx, core.VerifyOptions{}, pairTables(t.prefix)...)
	t.ok(err)
	equal(t, "events and charges", []int64{summary.Records["event"], summary.Records["charge"]}, []int64{int64(n), int64(n)})
}

func replicasMigrateTogether(t *fixture) {
	t.format1()
	dbs := generate(6, func(int) *core.DB { return t.otherDB() })
	t.ok(errors.Join(atOnce(len(dbs), func(i int) error { return t.usePair(dbs[i], false, fmt.Sprint(i)) })...))
	t.wantUses(len(dbs))

	// They have every table that a new store has, and leave only indexes to Migrate.
	tables := t.tables(t.ctx, t.db)
	if slices.Contains(t.migrate(), "migrations") {
		t.Fatal("Open applied no migration")
	}
	equal(t, "tables after Migrate", t.tables(t.ctx, t.db), tables)
	equal(t, "the log's format", t.queryInt("SELECT version FROM {p}event_format"), 1)
	equal(t, "the ledger's format", t.queryInt("SELECT version FROM {p}ledger_format"), 1)
}

func format1Serves(t *fixture) {
	t.format1()
	tables := t.tables(t.ctx, t.db)
	t.ok(t.usePair(t.db, true, "first"))

	// Without NoCreate, Open tries to migrate, and goes on when it may not.
	t.wantLog(t.storeOn(t.dbOn(readOnlyConn{t.Conn}), events.Options{}), 1)
	t.ok(errorOf(ledger.Open(t.ctx, t.dbOn(readOnlyConn{t.Conn}), ledger.Options{TablePrefix: t.prefix})))
	t.wantUses(1)
	before := t.export(t.prefix)
	equal(t, "tables", t.tables(t.ctx, t.db), tables)

	t.migrate(t.optionalIndexes()...)
	t.wantExport(t.prefix, before)
	t.ok(t.usePair(t.db, true, "second"))
	t.wantUses(2)
}

// dyingConn stands for a process that is killed once it has sent so many writes, before it hears of the last.
type dyingConn struct {
	driver.Conn
	writesLeft *int
}

var errKilled = driver.Mark(errors.New("killed"), driver.ErrRolledBack, driver.ErrUnavailable)

func (c dyingConn) write(send func() error) error {
	if *c.writesLeft == 0 {
		return errKilled
	}
	*c.writesLeft--
	if err := send(); err != nil || *c.writesLeft > 0 {
		return err
	}
	return errKilled
}

func (c dyingConn) Execute(ctx context.Context, s driver.Statement) (rows driver.Rows, err error) {
	if s.ReadOnly {
		return c.Conn.Execute(ctx, s)
	}
	err = c.write(func() (err error) {
		rows, err = c.Conn.Execute(ctx, s)
		return err
	})
	return rows, err
}

func (c dyingConn) Transact(ctx context.Context, batch []driver.Statement) (results []driver.Rows, err error) {
	err = c.write(func() (err error) {
		results, err = c.Conn.Transact(ctx, batch)
		return err
	})
	return results, err
}

func migrationSurvivesKills(t *fixture) {
	t.format1()
	opts := core.MigrateOptions{Indexes: t.optionalIndexes()}
	// Each run dies after its first write. If that write changed nothing, the next run lives for one more.
	uses, writes, lastStep := 0, 1, ""
	for {
		t.ok(t.usePair(t.db, true, fmt.Sprint(uses)))
		uses++
		step := ""
		opts.Progress = func(p core.MigrateProgress) { step = fmt.Sprint(p.Store, p.Number) }
		err := t.dbOn(dyingConn{t.Conn, new(writes)}).Migrate(t.ctx, opts, pairTables(t.prefix)...)
		if err == nil {
			break
		}
		t.wantErr(err, errKilled)
		if step == lastStep {
			writes = writes%2 + 1
		} else {
			writes = 1
		}
		lastStep = step
		if uses > 5*len(t.migrations()) {
			t.Fatal("the reruns do not finish")
		}
	}
	if steps := len(t.migrations()) - 2; uses <= steps {
		t.Fatalf("%d runs cannot have been killed at each of %d steps", uses, steps)
	}
	equal(t, "migrations left", t.migrate(opts.Indexes...), nil)
	t.wantUses(uses)
}

func optionalIndexesAreChosen(t *fixture) {
	if applied := t.migrate(); !slices.Contains(applied, "format-1") {
		t.Fatalf("creating the stores applied %q", applied)
	}
	equal(t, "migrations left after creating the stores", t.migrate(), nil)
	t.ok(t.usePair(t.db, true, "first"))
	for _, name := range t.optionalIndexes() {
		equal(t, "migrations", t.migrate(name), []string{name})
	}
	// An up-to-date database is only read.
	t.ok(t.dbOn(readOnlyConn{t.Conn}).Migrate(t.ctx, core.MigrateOptions{Indexes: t.optionalIndexes()}, pairTables(t.prefix)...))
	t.wantUses(1)

	err := t.db.Migrate(t.ctx, core.MigrateOptions{Indexes: []string{"colour"}}, pairTables(t.prefix)...)
	t.wantNaming(err, err, `Indexes has "colour"`)
}
