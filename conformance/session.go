package conformance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("session",
		testCase{"keeps what a caller's SQL sets from its neighbours and from later calls", sessionStaysWithItsCaller},
		testCase{"does not let a neighbour mend a deferred constraint", deferredConstraintIsOwn},
	)
	topic("limits", testCase{"takes a commit of very many claims or refuses it before sending", manyClaims})
}

// sessionChanges returns statements that change a session, and a query that would show each change.
// A backend may refuse any of the statements.
//
// Daybook itself keeps a change from the rest of its transaction. What outlasts that
// is the Conn's to undo, which it promises by being a driver.Isolator.
func (t *fixture) sessionChanges() (changes []string, observe string) {
	const shadow = "CREATE TEMP TABLE {p}notes (id BIGINT)"
	_, restores := t.Conn.(driver.Isolator)
	if t.Dialect.Placeholders != driver.DollarPlaceholders {
		if !restores {
			t.Skip("SQLite's settings outlast a transaction, and the Conn does not promise to undo them")
		}
		return []string{"PRAGMA case_sensitive_like = 1", "PRAGMA query_only = 1", shadow}, "SELECT 'a' LIKE 'A'"
	}

	changes = []string{
		"SET LOCAL search_path = pg_catalog",
		"SET LOCAL ROLE pg_monitor",
		"SELECT set_config('conformance.tenant', 'other', true)",
	}
	if restores {
		changes = append(changes,
			"SET search_path = pg_catalog",
			"SET ROLE pg_monitor",
			"DO $$ BEGIN PERFORM set_config('conformance.tenant', 'other', false); END $$",
			"SET default_transaction_read_only = on")
	}
	// After these, a Conn may keep users' SQL out of groups for a while.
	changes = append(changes, "SET LOCAL synchronous_commit = off", shadow+" ON COMMIT DROP")
	if restores {
		changes = append(changes, shadow)
	}
	return changes, `SELECT concat_ws(' ', current_setting('search_path'), current_user, current_setting('synchronous_commit'),
		current_setting('default_transaction_read_only'), nullif(current_setting('conformance.tenant', true), ''))`
}

// isolatingSpy is a spy that leaves it to the backend whether users' SQL may share a transaction.
type isolatingSpy struct {
	*spy
	driver.Isolator
}

// groupingStore opens the case's log on a DB whose writes inGroup can bring together.
func (t *fixture) groupingStore() spied {
	t.Helper()
	watched := &spy{conn: t.Conn}
	var conn driver.Conn = watched
	if isolator, ok := t.Conn.(driver.Isolator); ok {
		conn = isolatingSpy{watched, isolator}
	}
	db := t.dbOn(conn)
	return spied{t.storeOn(db, events.Options{}), watched, db}
}

// inGroup queues a commit for each list of statements, with an append before them, and lets them go together.
func (t *fixture) inGroup(s spied, commits ...*core.Staged[[]driver.Rows]) []error {
	t.Helper()
	release := t.holdBatch(s.spy, func() error { return t.tryAdd(s.Store, input("a", "x")) })
	waits := generate(len(commits), func(i int) func() error {
		return t.queue(t.ctx, func(ctx context.Context) error {
			return errorOf(s.db.Commit(ctx, s.StageAppend(input("a", "x")), commits[i]))
		})
	})
	t.ok(release())
	return generate(len(waits), func(i int) error { return waits[i]() })
}

func sessionStaysWithItsCaller(t *fixture) {
	s := t.groupingStore()
	t.createNotes()
	changes, observe := t.sessionChanges()
	usual := t.exec(observe).Values
	var notes []int64
	witness := func() *core.Staged[[]driver.Rows] {
		notes = append(notes, int64(len(notes)))
		return core.StageSQL(t.statement(observe), t.note(notes[len(notes)-1]))
	}

	for _, change := range changes {
		before, after, later := witness(), witness(), witness()
		errs := t.inGroup(s, before, core.StageSQL(t.statement(change)), after)
		t.ok(errors.Join(errs[0], errs[2]))
		_, _ = s.db.Execute(t.ctx, t.statement(change))
		_, _ = s.db.Transact(t.ctx, []driver.Statement{t.statement(change)})
		t.commitNew(s.db, later)
		for _, w := range []*core.Staged[[]driver.Rows]{before, after, later} {
			equal(t, "the session beside "+change, w.Result()[0].Values, usual)
		}
	}
	rows, err := t.otherDB().Execute(t.ctx, t.statement("SELECT id FROM {p}notes ORDER BY id"))
	t.ok(err)
	equal(t, "rows that another connection finds", t.integers(rows), notes)
}

func deferredConstraintIsOwn(t *fixture) {
	s := t.groupingStore()
	t.createNotes()
	t.exec("CREATE TABLE {p}replies (note BIGINT REFERENCES {p}notes (id) DEFERRABLE INITIALLY DEFERRED)")
	defer t.exec("DROP TABLE {p}replies")
	reply := func(note int64) driver.Statement {
		return t.statement("INSERT INTO {p}replies VALUES (CAST(? AS BIGINT))", note)
	}
	if errorOf(t.db.Transact(t.ctx, []driver.Statement{reply(99)})) == nil {
		return // The connection does not enforce foreign keys, so there is nothing to mend.
	}

	errs := t.inGroup(s, core.StageSQL(reply(1)), core.StageSQL(t.note(1)), core.StageSQL(reply(2), t.note(2)))
	equal(t, "the write with the violation failed", errs[0] != nil, true)
	t.ok(errors.Join(errs[1:]...))
	equal(t, "replies", t.integers(t.exec("SELECT note FROM {p}replies")), []int64{2})
}

// PostgreSQL's locks come from a table that all sessions share, and that has room for some thousands.
func manyClaims(t *fixture) {
	if t.Dialect.Lock == "" {
		t.Skip("this backend takes no locks by name")
	}
	conn := &spy{conn: t.Conn}
	db := t.dbOn(conn)
	books, err := ledger.Open(t.ctx, db, ledger.Options{TablePrefix: t.prefix})
	t.ok(err)
	expiry := time.Now().Add(time.Hour)
	claims := generate(20_000, func(i int) core.Write { return books.StageClaim("scope", fmt.Sprint(i), expiry) })

	conn.batches.take()
	_, err = db.Commit(t.ctx, claims...)
	if err != nil {
		t.wantErr(err, core.ErrTooLarge)
		equal(t, "batches sent", conn.batches.take(), 0)
	}
	free, claimErr := books.Claim(t.ctx, "scope", "19999", expiry)
	t.ok(claimErr)
	equal(t, "the last key is free", free, err != nil)
}
