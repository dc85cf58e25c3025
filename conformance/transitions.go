package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("transitions",
		testCase{"allows the moves of the state tables and no others", enforcesStateTables},
		testCase{"counts each state toward its total", accountsForEachState},
		testCase{"gives the first outcome that applies", judgesTransitionInOrder},
		testCase{"tells by version a charge that left and came back", comparesVersion},
		testCase{"patches only what is given and records each write", patchesAndRecords},
		testCase{"frees a lowered amount at settlement and a refund in full", accountsForPatches},
		testCase{"checks neither expiry nor limit again", movesPastExpiry},
	)
}

// The state tables again, apart from the ledger's own. Each payment state has a way to it from reserved.
var (
	paymentMoves = map[string]string{
		"reserved": "settling released", "settling": "settled failed unknown", "settled": "refund_pending", "refund_pending": "refunded unknown",
		"unknown": "settled settling failed released refund_pending refunded", "failed": "", "released": "", "refunded": "",
	}
	fulfillmentMoves = map[string]string{"pending": "running failed", "running": "completed failed", "completed": "", "failed": ""}
	waysTo           = map[string]string{
		"reserved": "", "settling": "settling", "settled": "settling settled", "refund_pending": "settling settled refund_pending",
		"unknown": "settling unknown", "failed": "settling failed", "released": "released", "refunded": "settling unknown refunded",
	}
)

func enforcesStateTables(t *fixture) {
	b := t.books()
	var attempts []ledger.Transition
	var legal []bool
	try := func(moves map[string]string, pair func(string) string) {
		for from, next := range moves {
			for to := range moves {
				attempts = append(attempts, ledger.Transition{ChargeID: "absent", From: state(pair(from)), To: state(pair(to))})
				legal = append(legal, from == to || slices.Contains(strings.Fields(next), to))
			}
		}
	}
	try(paymentMoves, func(payment string) string { return payment + "/running" })
	try(fulfillmentMoves, func(fulfillment string) string { return "settled/" + fulfillment })
	// An illegal move is refused before the charge is looked up, and a legal one gets as far as missing it.
	for i, err := range atOnce(len(attempts), func(i int) error { return b.tryMove(attempts[i]) }) {
		if legal[i] {
			equal(t, "the charge of the conflict", t.wantRefused(err, ledger.StatusConflict), nil)
		} else if !errors.Is(err, ledger.ErrInvalidTransition) {
			t.Errorf("moving from %s to %s gave %v, want ErrInvalidTransition", attempts[i].From, attempts[i].To, err)
		}
	}
	t.wantErr(b.tryMove(ledger.Transition{ChargeID: "absent", From: state("reserved/running"), To: state("paid/running")}), ledger.ErrInvalidInput)
}

func accountsForEachState(t *fixture) {
	b := t.books()
	const hold, amount = 10, 7
	type account struct {
		payment            string
		pending            ledger.Operation
		reserved, consumed int64
	}
	accounts := []account{
		{"reserved", "", hold, 0}, {"settling", "settle", hold, 0}, {"settled", "", 0, amount}, {"refund_pending", "refund", 0, amount},
		{"unknown", "", hold, 0}, {"unknown", "settle", hold, 0}, {"unknown", "refund", 0, amount},
		{"failed", "refund", 0, 0}, {"released", "", 0, 0}, {"refunded", "refund", 0, 0},
	}
	got := slices.Clone(accounts)
	t.ok(errors.Join(atOnce(len(accounts), func(i int) error {
		id := fmt.Sprint(i)
		if _, _, err := b.OpenAuthorization(t.ctx, capped(id, usd(hold))); err != nil {
			return err
		}
		r, err := b.CreateCharge(t.ctx, charge(id, id, usd(hold)))
		for _, to := range append(strings.Fields(waysTo[accounts[i].payment]), accounts[i].payment) {
			if err == nil {
				r, err = b.TransitionCharge(t.ctx, awaiting(accounts[i].pending, costing(usd(amount), moving(r.Charge, to))))
			}
		}
		got[i].reserved, got[i].consumed = r.Authorization.Reserved.Micros, r.Authorization.Consumed.Micros
		return err
	})...))
	equal(t, "totals", fmt.Sprint(got), fmt.Sprint(accounts))
	t.ok(b.Verify(t.ctx))
}

func judgesTransitionInOrder(t *fixture) {
	b := t.books()
	b.open(uncapped("a"))
	c := b.hold(charge("c", "a", usd(10)))
	for _, from := range []string{"settling/running", "reserved/pending"} {
		stale := costing(eur(-1), ledger.Transition{ChargeID: "c", From: state(from), To: state(from)})
		equal(t, "the charge of the conflict", t.wantRefused(b.tryMove(stale), ledger.StatusConflict), &c)
	}
	t.wantErr(b.tryMove(costing(eur(-1), moving(c, "settling"))), ledger.ErrInvalidAmount)
	t.wantErr(b.tryMove(costing(eur(11), moving(c, "settling"))), ledger.ErrCurrencyMismatch)
	t.wantErr(b.tryMove(costing(usd(11), moving(c, "settling"))), ledger.ErrInvalidAmount)
	equal(t, "charge after refusals", b.charge("c"), c)

	// Up to the hold, an amount may rise again until it is consumed.
	c = b.move(costing(usd(3), moving(c, "settling")))
	c = b.move(costing(usd(8), moving(c, "settled")))
	t.wantErr(b.tryMove(costing(usd(9), moving(c, "settled"))), ledger.ErrInvalidAmount)
	equal(t, "version", b.charge("c").Version, 3)
}

func comparesVersion(t *fixture) {
	b := t.books()
	b.open(uncapped("a"))
	first := b.walk(b.hold(charge("c", "a", usd(1))), "settling")
	again := b.walk(first, "unknown", "settling")
	settle := moving(first, "settled")
	settle.IfVersion = first.Version
	equal(t, "the charge of the conflict", t.wantRefused(b.tryMove(settle), ledger.StatusConflict), &again)
	settle.IfVersion = again.Version
	b.move(settle)
}

func patchesAndRecords(t *fixture) {
	b := t.books()
	b.open(uncapped("a"))
	want := b.hold(charge("c", "a", usd(10)))
	history := []ledger.HistoryEntry{{Version: 1, State: want.State, Amount: usd(10), At: sampleTime}}
	check := func(in ledger.Transition) {
		t.Helper()
		want.Version++
		in.At = later(int(want.Version))
		want.State, want.UpdatedAt = in.To, in.At
		got, err := b.TransitionCharge(t.ctx, in)
		t.ok(err)
		equal(t, "charge", got.Charge, want)
		equal(t, "time of the authorization's update", got.Authorization.UpdatedAt, in.At)
		history = append(history, ledger.HistoryEntry{Version: want.Version, State: want.State, Pending: want.Pending, Amount: want.Amount, At: in.At})
	}

	everything := awaiting(ledger.OperationSettle, costing(usd(6), moving(want, "settling/completed")))
	everything.Settlement = &ledger.Settlement{Reference: "tx", Details: json.RawMessage(`{"b":1.0,"a":"\u0000"}`)}
	everything.RefundReference, everything.ResultRef = "back", strings.Repeat("\U0001F4D2", 1024)
	want.Amount, want.Pending, want.Settlement = usd(6), ledger.OperationSettle, everything.Settlement
	want.RefundReference, want.ResultRef = everything.RefundReference, everything.ResultRef
	check(everything)
	check(moving(want, "settled"))
	check(moving(want, "settled"))

	cleared := awaiting("", moving(want, "settled"))
	cleared.Settlement = &ledger.Settlement{Reference: "tx2"}
	want.Pending, want.Settlement = "", &ledger.Settlement{Reference: "tx2", Details: json.RawMessage("null")}
	check(cleared)

	equal(t, "charge as read", b.charge("c"), want)
	got, err := b.History(t.ctx, "c")
	t.ok(err)
	equal(t, "history", got, history)
	t.wantErr(errorOf(b.History(t.ctx, "absent")), ledger.ErrNotFound)

	// Nothing is decided by the history.
	t.exec("DELETE FROM {p}charge_transitions")
	equal(t, "version after pruning", b.walk(want, "refund_pending").Version, want.Version+1)
}

func accountsForPatches(t *fixture) {
	b := t.books()
	b.open(capped("a", usd(10)))
	c := b.hold(charge("c", "a", usd(10)))
	step := func(in ledger.Transition, reserved, consumed int64) {
		t.Helper()
		r, err := b.TransitionCharge(t.ctx, in)
		t.ok(err)
		c = r.Charge
		equal(t, "totals at "+c.State.String(), []ledger.Money{r.Authorization.Reserved, r.Authorization.Consumed}, []ledger.Money{usd(reserved), usd(consumed)})
	}
	step(costing(usd(6), moving(c, "settling")), 10, 0)
	step(moving(c, "settled"), 0, 6)
	step(costing(usd(4), moving(c, "settled")), 0, 4)
	step(awaiting(ledger.OperationRefund, moving(c, "refund_pending")), 0, 4)
	step(moving(c, "unknown"), 0, 4)
	step(awaiting(ledger.OperationSettle, moving(c, "unknown")), 10, 0)
	step(awaiting(ledger.OperationRefund, moving(c, "unknown")), 0, 4)
	step(moving(c, "refunded"), 0, 0)
	b.hold(charge("next", "a", usd(10)))
}

func movesPastExpiry(t *fixture) {
	b := t.books()
	in := capped("a", usd(10))
	in.ExpiresAt = later(1)
	b.open(in)
	c := b.hold(charge("c", "a", usd(10)))
	c = b.move(awaiting(ledger.OperationRefund, costing(usd(1), moving(b.walk(c, "settling"), "unknown"))))
	b.hold(charge("rest", "a", usd(9)))

	back := awaiting(ledger.OperationSettle, moving(c, "unknown"))
	back.At = later(2)
	b.move(back)
	b.wantTotals("a", usd(19), usd(0))
	t.wantRefused(b.tryHold(charge("free", "a", usd(0))), ledger.StatusInsufficient)
}
