package conformance

import (
	"errors"
	"strconv"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("commit",
		testCase{"records an order and its price and its row together or not at all", commitSpansStores},
		testCase{"reserves nothing again on a replay", commitReplaysAcrossStores},
		testCase{"admits only the orders that fit a limit among racing writers", commitRacesForLimit},
	)
	topic("with-tx",
		testCase{"holds both stores to the caller's decision", txSpansStores},
	)
}

// shop is both stores and {p}notes on one DB. Its one customer may spend 100 micros.
type shop struct {
	t      *fixture
	db     *core.DB
	log    *events.Store
	ledger *ledger.Ledger
}

var shopBudget = ledger.AuthorizationInput{
	ID: "budget", Rail: "card", Payer: "p1", Kind: ledger.KindReusable, Limit: &ledger.Money{Currency: "USD", Micros: 100},
}

func (t *fixture) shopOn(db *core.DB) shop {
	t.Helper()
	l, err := ledger.Open(t.ctx, db, ledger.Options{TablePrefix: t.prefix})
	t.ok(err)
	return shop{t, db, t.storeOn(db, events.Options{}), l}
}

// newShop also creates the notes and the budget.
func (t *fixture) newShop() shop {
	t.Helper()
	s := t.shopOn(t.db)
	t.createNotes()
	t.commitNew(t.db, s.ledger.StageOpenAuthorization(shopBudget))
	return s
}

func orderCharge(order, micros int64) ledger.ChargeInput {
	id := strconv.FormatInt(order, 10)
	return ledger.ChargeInput{
		ID: id, AuthorizationID: shopBudget.ID, RequestID: id, Resource: "/orders", Payer: shopBudget.Payer,
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: ledger.Money{Currency: "USD", Micros: micros},
	}
}

// order returns the writes that place an order: its row, its charge and its event.
func (s shop) order(id, micros int64, placed events.Input) []core.Write {
	return []core.Write{core.StageSQL(s.t.note(id)), s.ledger.StageCreateCharge(orderCharge(id, micros)), s.log.StageAppend(placed)}
}

func (s shop) try(writes ...core.Write) error { return errorOf(s.db.Commit(s.t.ctx, writes...)) }

// wantOrders checks all three places.
func (s shop) wantOrders(reserved int64, orders ...int64) {
	t := s.t
	t.Helper()
	t.wantNotes(orders...)
	t.wantLog(s.log, idRange(1, int64(len(orders)))...)
	budget, err := s.ledger.GetAuthorization(t.ctx, shopBudget.ID)
	t.ok(err)
	equal(t, "micros reserved", budget.Reserved.Micros, reserved)
}

func (s shop) wantRefusal(err error, want ledger.Status) {
	s.t.Helper()
	s.t.wantDefinite(err)
	equal(s.t, "refusal", errorAs[*ledger.RefusedError](s.t, err).Status, want)
}

func commitSpansStores(t *fixture) {
	s := t.newShop()
	placed, hold := s.log.StageAppend(input("a", "placed")), s.ledger.StageCreateCharge(orderCharge(1, 60))
	t.commitNew(s.db, placed, hold, core.StageSQL(t.note(1)))
	equal(t, "event and reservation", []int64{placed.Result().ID, hold.Result().Authorization.Reserved.Micros}, []int64{1, 60})

	heard, rejected := t.record(s.log, ""), t.recordRejections(s.log)
	s.wantRefusal(s.try(reversed(s.order(2, 41, input("a", "placed")))...), ledger.StatusInsufficient)
	s.wantRefusal(s.try(placed, hold), ledger.StatusExists)
	// Each would fit alone.
	s.wantRefusal(s.try(append(s.order(2, 30, input("a", "placed")), s.order(3, 30, input("a", "placed"))...)...), ledger.StatusInsufficient)
	t.wantErr(s.try(s.order(2, -1, input("a", "placed"))...), ledger.ErrInvalidAmount)
	t.wantDefinite(s.try(append(s.order(2, 40, input("a", "placed")), core.StageSQL(t.note(1)))...))
	equal(t, "appends blamed for other parts", rejected.errs, nil)
	t.wantConflict(s.try(s.order(2, 40, expecting(0, input("a", "placed")))...), "a", 0, 1)

	equal(t, "events heard", heard.events(), nil)
	t.wantErr(errorOf(s.ledger.GetCharge(t.ctx, "2")), ledger.ErrNotFound)
	s.wantOrders(60, 1)
}

func commitReplaysAcrossStores(t *fixture) {
	s := t.newShop()
	// Run again, the row and the charge would each be refused before the keyed append is reached.
	writes := s.order(1, 60, keyed("k", input("a", "placed")))
	t.commitNew(s.db, writes...)
	t.commitReplay(s.db, writes...)
	t.commitReplay(s.db, s.order(2, 10, keyed("k", input("a", "placed")))...)
	s.wantOrders(60, 1)
}

func commitRacesForLimit(t *fixture) {
	shops := []shop{t.newShop(), t.shopOn(t.otherDB())}
	var admitted []int64
	for i, err := range atOnce(6, func(i int) error {
		// Whatever the order of the parts, their locks are taken in one order.
		writes := shops[i%2].order(int64(i), 30, input("a", "placed"))
		if i%2 == 1 {
			writes = reversed(writes)
		}
		return shops[i%2].try(writes...)
	}) {
		if err == nil {
			admitted = append(admitted, int64(i))
		} else {
			shops[0].wantRefusal(err, ledger.StatusInsufficient)
		}
	}
	equal(t, "orders admitted", len(admitted), 3)
	shops[0].wantOrders(90, admitted...)
}

func txSpansStores(t *fixture) {
	t.needTx()
	s := t.newShop()
	place := func(id int64) Tx {
		tx := t.beginTx()
		t.ok(errors.Join(
			t.tryAdd(s.log.WithTx(tx.Conn), input("a", "placed")),
			errorOf(s.ledger.WithTx(tx.Conn).CreateCharge(t.ctx, orderCharge(id, 60))),
			errorOf(t.dbOn(tx.Conn).Execute(t.ctx, t.note(id)))))
		s.wantRefusal(errorOf(s.ledger.WithTx(tx.Conn).CreateCharge(t.ctx, orderCharge(9, 60))), ledger.StatusInsufficient)
		return tx
	}
	t.ok(place(1).Rollback())
	t.ok(place(2).Commit())
	s.wantOrders(60, 2)
}
