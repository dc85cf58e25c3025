package conformance

import (
	"context"
	"errors"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("with-tx",
		testCase{"commits or rolls back with the caller", txFollowsCaller},
		testCase{"survives a refusal or failure and does not retry", txSurvivesFailure},
		testCase{"keeps the log locked until the caller commits", txLocksLog},
		testCase{"does not hold up consumers when it leaves the log alone", txElsewhereBlocksNobody},
		testCase{"tags and compacts and erases", txMaintainsLog},
	)
}

// beginTx opens a transaction that ends with the case at the latest.
func (t *fixture) beginTx() Tx {
	tx := t.Begin(t.T)
	t.Cleanup(func() { _ = tx.Rollback() }) // It fails if the case has ended the transaction.
	return tx
}

// needTx skips the case if the backend has no transactions to offer.
func (t *fixture) needTx() {
	t.Helper()
	if t.Begin == nil {
		t.Skip("the backend has no Begin")
	}
}

func (t *fixture) storeForTx() *events.Store {
	t.Helper()
	t.needTx()
	return t.store()
}

func txFollowsCaller(t *fixture) {
	s := t.storeForTx()
	t.createNotes()
	heard := t.record(s, "")
	write := func(tx Tx, id int64) events.Event {
		t.ok(errorOf(t.dbOn(tx.Conn).Execute(t.ctx, t.note(id))))
		stored := t.addOne(s.WithTx(tx.Conn), keyed("k", expecting(0, carrying(id, input("a", "x")))))
		equal(t, "the log inside the transaction", t.wholeLog(s.WithTx(tx.Conn)), []events.Event{stored})
		return stored
	}
	tx := t.beginTx()
	write(tx, 1)
	t.ok(tx.Rollback())
	t.wantLog(s)

	tx = t.beginTx()
	stored := write(tx, 2)
	t.ok(tx.Commit())
	equal(t, "ID after a rollback", stored.ID, 1)
	equal(t, "the log", t.wholeLog(s), []events.Event{stored})
	t.wantNotes(2)
	equal(t, "events heard", heard.events(), nil)
}

func txSurvivesFailure(t *fixture) {
	s := t.storeForTx()
	tx := t.beginTx()
	conn := &spy{conn: tx.Conn}
	bound := s.WithTx(conn)
	t.addOne(bound, input("a", "x"))
	t.wantConflict(t.tryAdd(bound, expecting(0, input("a", "x"))), "a", 0, 1)
	// A call this large is refused by aborting its batch, after its first events were written.
	large := padded(300<<10, input("b", "x"))
	t.wantConflict(t.tryAdd(bound, large, large, expecting(0, large)), "b", 0, 2)

	conn.batches.next(failing(errTransient))
	t.wantErr(t.tryAdd(bound, input("a", "x")), errInjected)
	conn.batches.next(failing(errInjected))
	t.wantErr(t.tryAdd(bound, keyed("k", input("a", "x"))), core.ErrOutcomeUnknown)
	t.wantDefinite(errorOf(t.db.Commit(t.ctx, bound.StageAppend(input("a", "x")))))

	t.addOne(bound, input("a", "x"))
	t.ok(tx.Commit())
	t.wantLog(s, 1, 2)
}

func txLocksLog(t *fixture) {
	s := t.storeForTx()
	outside := t.spiedStore()
	tx := t.beginTx()
	t.addOne(s.WithTx(tx.Conn), input("a", "inside"))

	sent := make(chan struct{})
	outside.batches.next(func(_ context.Context, send func() error) error {
		close(sent)
		return send()
	})
	appended := t.background(func() error { return t.tryAdd(outside.Store, expecting(2, input("a", "outside"))) })
	receive(t, "the other writer", sent)
	t.ok(errors.Join(t.tryAdd(s.WithTx(tx.Conn), input("a", "inside")), tx.Commit(), appended()))
	equal(t, "events", typesOf(t.wholeLog(s)), []string{"inside", "inside", "outside"})
}

func txMaintainsLog(t *fixture) {
	s := t.storeForTx()
	t.add(s, append(history("a", 2), input("b", "x"))...)
	tx := t.beginTx()
	bound := s.WithTx(tx.Conn)
	t.tag(bound, "a", "t", 1)
	t.wantCompacted(bound, events.CompactOptions{CheckpointTypes: []string{"snap"}, AllAssets: true}, 1, 1)
	report, err := bound.Erase(t.ctx, "b", events.User("u1"))
	if t.Dialect.Scrub == nil {
		t.ok(err)
	} else {
		t.wantErr(err, events.ErrScrubIncomplete)
	}
	equal(t, "events erased", report.Removed, 1)
	t.wantLog(bound, 1, 3, 5)
	t.ok(tx.Rollback())
	t.wantLog(s, 1, 2, 3, 4)
	equal(t, "tags", t.listTags(s, ""), nil)
}

func txElsewhereBlocksNobody(t *fixture) {
	s := t.storeForTx()
	if t.Dialect.Lock == "" {
		t.Skip("write transactions cannot overlap on this backend")
	}
	t.createNotes()
	tx := t.beginTx()
	t.ok(errorOf(t.dbOn(tx.Conn).Execute(t.ctx, t.note(99))))
	t.add(s, stream("a", "x", "x")...)
	t.wantHandled(s, "c", t.notePage, events.ConsumeOptions{}, 2)
	t.ok(tx.Commit())
	t.wantNotes(1, 2, 99)
}
