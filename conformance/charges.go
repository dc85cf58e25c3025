package conformance

import (
	"fmt"

	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("charges",
		testCase{"stores every field and reserves the amount", createsCharge},
		testCase{"gives the first of the eight outcomes that applies", judgesChargeInOrder},
		testCase{"allows the limit exactly and a zero amount beyond it", chargesUpToLimit},
		testCase{"frees a single-use authorization by release alone", onlyReleaseFreesSingleUse},
		testCase{"holds one currency until it is emptied", holdsOneCurrency},
		testCase{"neither wraps nor rounds near 2^63", chargesLargestAmounts},
		testCase{"refuses bad input", judgesChargeInput},
	)
}

func createsCharge(t *fixture) {
	b := t.books()
	authorization := b.open(capped("a", usd(10)))
	got, err := b.CreateCharge(t.ctx, ledger.ChargeInput{
		ID: "c", AuthorizationID: "a", RequestID: "r", Resource: "/x", Payer: "someone else", RequestHash: "h",
		Flow: ledger.FlowEscrow, Amount: usd(7), Fulfillment: ledger.FulfillmentPending, At: later(5),
	})
	t.ok(err)
	authorization.Reserved, authorization.UpdatedAt = usd(7), later(5)
	want := ledger.Result{Authorization: authorization, Charge: ledger.Charge{
		ID: "c", AuthorizationID: "a", RequestID: "r", Resource: "/x", Payer: "someone else", RequestHash: "h", Flow: ledger.FlowEscrow,
		ReservedAmount: usd(7), Amount: usd(7), State: state("reserved/pending"), Version: 1, CreatedAt: later(5), UpdatedAt: later(5),
	}}
	equal(t, "result", got, want)
	equal(t, "records as read", ledger.Result{Charge: b.charge("c"), Authorization: b.authorization("a")}, want)
	t.wantErr(errorOf(b.GetCharge(t.ctx, "C")), ledger.ErrNotFound)
}

// judgesChargeInOrder starts from a charge that has every fault, and mends them one by one.
func judgesChargeInOrder(t *fixture) {
	b := t.books()
	in := singleUse(capped("a", usd(10)))
	in.ExpiresAt = later(10)
	b.open(in)
	first := b.hold(charge("first", "a", usd(4)))
	before := b.authorization("a")

	c := charge("first", "unknown", eur(-1))
	c.At = later(10)
	equal(t, "the charge that exists", t.wantRefused(b.tryHold(c), ledger.StatusExists), &first)
	c.ID = "second"
	equal(t, "the charge of a refusal", t.wantRefused(b.tryHold(c), ledger.StatusMissing), nil)
	c.AuthorizationID = "a"
	t.wantRefused(b.tryHold(c), ledger.StatusExpired)
	c.At = later(9)
	t.wantErr(b.tryHold(c), ledger.ErrInvalidAmount)
	c.Amount = eur(11)
	t.wantErr(b.tryHold(c), ledger.ErrCurrencyMismatch)
	c.Amount = usd(11)
	t.wantRefused(b.tryHold(c), ledger.StatusBusy)
	equal(t, "authorization after refusals", b.authorization("a"), before)
	b.walk(first, "released")
	t.wantRefused(b.tryHold(c), ledger.StatusInsufficient)
	equal(t, "history entries", t.queryInt("SELECT count(*) AS n FROM {p}charge_transitions"), 2)
	c.Amount = usd(10)
	b.hold(c)
}

func chargesUpToLimit(t *fixture) {
	b := t.books()
	b.open(capped("a", usd(100)))
	b.walk(b.hold(charge("paid", "a", usd(60))), "settling", "settled")
	b.hold(charge("held", "a", usd(39)))
	t.wantRefused(b.tryHold(charge("two", "a", usd(2))), ledger.StatusInsufficient)
	b.hold(charge("one", "a", usd(1)))
	b.hold(charge("free", "a", usd(0)))
	b.wantTotals("a", usd(40), usd(60))
}

func onlyReleaseFreesSingleUse(t *fixture) {
	b := t.books()
	for i, path := range [][]string{{}, {"settling", "failed"}, {"settling", "settled", "refund_pending", "refunded"}} {
		id := fmt.Sprint(i)
		b.open(singleUse(uncapped(id)))
		// Staying released must not free it twice.
		b.walk(b.hold(charge(id+" released", id, usd(1))), "released", "released")
		b.walk(b.hold(charge(id, id, usd(0))), path...)
		t.wantRefused(b.tryHold(charge("another", id, usd(0))), ledger.StatusBusy)
	}
}

func holdsOneCurrency(t *fixture) {
	b := t.books()
	b.open(capped("capped", eur(5)))
	t.wantErr(b.tryHold(charge("x", "capped", usd(0))), ledger.ErrCurrencyMismatch)

	b.open(uncapped("a"))
	free := b.hold(charge("free", "a", usd(0)))
	c := b.hold(charge("c", "a", eur(5)))
	b.walk(free, "settling", "settled")
	b.wantTotals("a", eur(5), eur(0))
	t.wantErr(b.tryHold(charge("x", "a", usd(1))), ledger.ErrCurrencyMismatch)
	c = b.walk(c, "settling", "settled")
	t.wantErr(b.tryHold(charge("x", "a", usd(1))), ledger.ErrCurrencyMismatch)
	b.walk(c, "refund_pending", "refunded")
	b.hold(charge("x", "a", usd(1)))
	b.wantTotals("a", usd(1), usd(0))
}

func chargesLargestAmounts(t *fixture) {
	b := t.books()
	for _, in := range []ledger.AuthorizationInput{uncapped("uncapped"), capped("capped", usd(mostMicros))} {
		b.open(in)
		const odd = 1<<53 + 1
		b.walk(b.hold(charge(in.ID+" odd", in.ID, usd(odd))), "settling", "settled")
		rest := b.hold(charge(in.ID+" rest", in.ID, usd(mostMicros-odd)))
		b.wantTotals(in.ID, usd(mostMicros-odd), usd(odd))
		for _, micros := range []int64{1, mostMicros} {
			if err := b.tryHold(charge("more", in.ID, usd(micros))); in.Uncapped {
				t.wantErr(err, ledger.ErrInvalidAmount)
			} else {
				t.wantRefused(err, ledger.StatusInsufficient)
			}
		}
		b.walk(rest, "settling", "settled")
		b.wantTotals(in.ID, usd(0), usd(mostMicros))
	}
	t.wantErr(errorOf(b.SpendSince(t.ctx, "p1", sampleTime)), ledger.ErrInvalidAmount)
	t.ok(b.Verify(t.ctx))
}

func judgesChargeInput(t *fixture) {
	b := t.books()
	for field, spoil := range map[string]func(*ledger.ChargeInput){
		"ID":              func(in *ledger.ChargeInput) { in.ID = "" },
		"AuthorizationID": func(in *ledger.ChargeInput) { in.AuthorizationID = "" },
		"RequestID":       func(in *ledger.ChargeInput) { in.RequestID = "\x00" },
		"Resource":        func(in *ledger.ChargeInput) { in.Resource = "\xff" },
		"Payer":           func(in *ledger.ChargeInput) { in.Payer = "" },
		"Flow":            func(in *ledger.ChargeInput) { in.Flow = "Upfront" },
		"Fulfillment":     func(in *ledger.ChargeInput) { in.Fulfillment = "" },
		"Currency":        func(in *ledger.ChargeInput) { in.Amount.Currency = "" },
	} {
		in := charge("c", "a", usd(1))
		spoil(&in)
		t.wantNaming(b.tryHold(in), ledger.ErrInvalidInput, field)
	}
}
