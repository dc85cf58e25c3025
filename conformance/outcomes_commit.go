package conformance

import (
	"context"
	"errors"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("outcomes",
		testCase{"resends a keyed commit that was lost, and gives all its results", resendsLostCommit},
		testCase{"stays unknown when a keyed commit's results are lost", lostResultsStayUnknown},
		testCase{"stays unknown when a resent commit is refused", refusedResendStaysUnknown},
	)
}

// keyedOrder is a commit of a keyed event, a charge and a note.
type keyedOrder struct {
	spied
	books  books
	event  *core.Staged[events.Event]
	charge *core.Staged[ledger.Result]
	note   *core.Staged[[]driver.Rows]
}

func (t *fixture) stageKeyedOrder(price ledger.Money) keyedOrder {
	t.createNotes()
	o := keyedOrder{spied: t.spiedStore()}
	o.books = t.booksOn(o.db)
	o.books.open(capped("budget", usd(10)))
	o.event = o.StageAppend(keyed("k", input("a", "x")))
	o.charge = o.books.StageCreateCharge(charge("c", "budget", price))
	o.note = core.StageSQL(t.note(1))
	return o
}

func (o keyedOrder) parts() []core.Write { return []core.Write{o.event, o.charge, o.note} }

func (o keyedOrder) wantStoredOnce(t *fixture, price ledger.Money) {
	t.Helper()
	t.wantLog(o.Store, 1)
	t.wantNotes(1)
	o.books.wantTotals("budget", price, usd(0))
}

func resendsLostCommit(t *fixture) {
	o := t.stageKeyedOrder(usd(3))
	heard := t.record(o.Store, "")
	o.batches.next(failing(errInjected), failing(errInjected))
	t.commitNew(o.db, o.parts()...)

	o.wantStoredOnce(t, usd(3))
	equal(t, "events heard", heard.events(), []events.Event{o.event.Result()})
	equal(t, "the charge", o.charge.Result().Charge, o.books.charge("c"))
	equal(t, "results of the SQL", len(o.note.Result()), 1)
}

func lostResultsStayUnknown(t *fixture) {
	o := t.stageKeyedOrder(usd(3))
	o.batches.next(losingReply(errInjected))
	_, err := o.db.Commit(t.ctx, o.parts()...)
	t.wantErr(err, core.ErrOutcomeUnknown)
	t.wantErr(err, errInjected)

	t.commitReplay(o.db, o.parts()...)
	o.wantStoredOnce(t, usd(3))
}

// The first request may still be on its way, and be accepted later.
func refusedResendStaysUnknown(t *fixture) {
	o := t.stageKeyedOrder(usd(11))
	o.batches.take()
	o.batches.next(failing(errInjected))
	_, err := o.db.Commit(t.ctx, o.parts()...)
	t.wantErr(err, core.ErrOutcomeUnknown)
	equal(t, "batches", o.batches.take(), 2)
	_, refused := errors.AsType[*ledger.RefusedError](err)
	equal(t, "passes for a refusal", refused, false)

	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	o.batches.next(failing(errInjected), func(context.Context, func() error) error {
		cancel()
		return errTransient
	})
	_, err = o.db.Commit(ctx, o.parts()...)
	t.wantErr(err, core.ErrOutcomeUnknown)
	t.wantErr(err, context.Canceled)
	equal(t, "says that nothing was written", errors.Is(err, driver.ErrRolledBack), false)
}
