package conformance

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("setup",
		testCase{"opens on eight replicas at once", replicasOpenTogether},
		testCase{"takes its tables from a migration and then only reads", opensMigratedTables},
		testCase{"refuses a newer format and leaves it alone", refusesNewerFormat},
		testCase{"keeps a log for each table prefix", prefixesAreSeparate},
	)
}

// tryOpen returns the error of opening the case's log.
func (t *fixture) tryOpen(db *core.DB, opts events.Options) error {
	opts.TablePrefix = cmp.Or(opts.TablePrefix, t.prefix)
	s, err := events.Open(t.ctx, db, opts)
	if err != nil {
		return err
	}
	return s.Close()
}

func replicasOpenTogether(t *fixture) {
	dbs := generate(8, func(int) *core.DB { return t.otherDB() })
	t.ok(errors.Join(atOnce(len(dbs), func(i int) error {
		s, err := events.Open(t.ctx, dbs[i], events.Options{TablePrefix: t.prefix})
		if err != nil {
			return err
		}
		// The first to open writes while the others are still setting up.
		return errors.Join(t.tryAdd(s, input("a", "x")), s.Close())
	})...))
	t.wantLog(t.store(), idRange(1, 8)...)
}

func opensMigratedTables(t *fixture) {
	t.wantNaming(t.tryOpen(t.db, events.Options{NoCreate: true}), core.ErrNoSchema, t.prefix+"events")
	equal(t, "tables after NoCreate", t.tables(t.ctx, t.db), nil)

	ddl, err := events.DDL(t.Dialect, t.prefix)
	t.ok(err)
	migration := generate(len(ddl), func(i int) driver.Statement { return driver.Statement{SQL: ddl[i]} })
	t.ok(errorOf(t.db.Transact(t.ctx, migration)))
	t.addOne(t.storeOn(t.db, events.Options{NoCreate: true}), input("a", "x"))
	t.ok(errorOf(t.db.Transact(t.ctx, migration)))

	// A role that may not create tables can open them.
	s := t.storeOn(t.dbOn(readOnlyConn{t.Conn}), events.Options{})
	t.wantLog(s, 1)
	equal(t, "next ID after a second migration", t.addOne(t.store(), input("a", "x")).ID, 2)
}

// readOnlyConn refuses all but reads.
type readOnlyConn struct{ reader driver.Executor }

var errReadOnly = driver.Mark(errors.New("only reads are allowed here"), driver.ErrRolledBack)

func (c readOnlyConn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if !s.ReadOnly {
		return driver.Rows{}, errReadOnly
	}
	return c.reader.Execute(ctx, s)
}

func (readOnlyConn) Transact(context.Context, []driver.Statement) ([]driver.Rows, error) {
	return nil, errReadOnly
}

func refusesNewerFormat(t *fixture) {
	t.store()
	t.ok(errorOf(t.db.Transact(t.ctx, []driver.Statement{
		t.statement("UPDATE {p}event_format SET version = 99"),
		t.statement("DROP TABLE {p}event_tags"),
	})))
	db := t.dbOn(readOnlyConn{t.Conn})
	t.wantNaming(t.tryOpen(db, events.Options{}), core.ErrNewerFormat, "99")
	t.wantNaming(t.tryOpen(db, events.Options{NoCreate: true}), core.ErrNewerFormat, "99")
}

func prefixesAreSeparate(t *fixture) {
	const longest = 38
	long := t.prefix + strings.Repeat("x", longest-len(t.prefix))
	first, second := t.store(), t.storeOn(t.db, events.Options{TablePrefix: long})
	in := keyed("k", expecting(0, input("a", "x")))
	t.add(first, in, input("a", "x"))
	equal(t, "first ID of the second log", t.addOne(second, carrying("other", in)).ID, 1)
	t.wantLog(first, 1, 2)

	for _, bad := range []string{long + "x", "Upper_", "1st_", "a-b", "a.b", "a b", `a"`, "\u00e9"} {
		t.wantNaming(t.tryOpen(t.db, events.Options{TablePrefix: bad}), events.ErrInvalidInput, "table prefix")
		t.wantNaming(errorOf(events.DDL(t.Dialect, bad)), events.ErrInvalidInput, "table prefix")
	}
}
