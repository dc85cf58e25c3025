package conformance

import (
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("statements",
		testCase{"lists charges by payer, authorization and period", listsCharges},
		testCase{"counts a refund on its own day", totalsByDay},
	)
}

func listsCharges(t *fixture) {
	b := t.books()
	b.open(uncapped("a0"))
	b.open(uncapped("a1"))
	// There is more than a page, and the page ends among charges of one time.
	const charges = 210
	created := make([]ledger.Charge, charges)
	t.tally(atOnce(charges, func(i int) error {
		in := charge(fmt.Sprintf("%03d", i), fmt.Sprint("a", i%2), usd(1))
		in.Payer, in.At = fmt.Sprint("p", i%3), later(i/70)
		result, err := b.CreateCharge(t.ctx, in)
		created[i] = result.Charge
		return err
	}))

	for _, q := range []ledger.ChargeQuery{
		{}, {Payer: "p1"}, {AuthorizationID: "a0"}, {Payer: "p2", AuthorizationID: "a1", Since: later(1)},
		{Since: later(1), Until: later(2)}, {Since: later(0).Add(1), Until: later(1).Add(1)}, {Payer: "P1"}, {Since: later(2), Until: later(1)},
	} {
		want := slices.DeleteFunc(slices.Clone(created), func(c ledger.Charge) bool {
			return q.Payer != "" && c.Payer != q.Payer || q.AuthorizationID != "" && c.AuthorizationID != q.AuthorizationID ||
				c.CreatedAt.Before(q.Since) || !q.Until.IsZero() && !c.CreatedAt.Before(q.Until)
		})
		equal(t, fmt.Sprintf("charges of %+v", q), readAll(t, b.Charges(t.ctx, q)), want)
	}
	for _, err := range b.Charges(t.ctx, ledger.ChargeQuery{Payer: "\x00"}) {
		t.wantNaming(err, ledger.ErrInvalidInput, "Payer")
	}
}

func totalsByDay(t *fixture) {
	const day = 24 * time.Hour
	b, first := t.books(), sampleTime.Truncate(day)
	t.commitNew(t.db, b.StageOpenAuthorization(uncapped("a")), b.StageOpenAuthorization(uncapped("e")))
	partly, wholly := b.paid(charge("partly", "a", usd(10))), b.paid(charge("wholly", "a", usd(5)))
	b.hold(charge("unpaid", "a", usd(100)))
	b.wait(day)
	b.refund(partly, "k", usd(3))
	t.ok(errorOf(b.beginRefund("partly", "pending", usd(1))))
	foreign := charge("foreign", "e", eur(2))
	foreign.Payer = "p2"
	b.paid(foreign)
	b.wait(day)
	wholly = b.walk(wholly, "refund_pending", "refunded")
	b.wait(day)
	b.walk(wholly, "refunded")

	all := []ledger.DayTotal{
		{Day: first, Charges: 2, Charged: usd(15), Refunded: usd(0)},
		{Day: first.Add(day), Charges: 1, Charged: eur(2), Refunded: eur(0)},
		{Day: first.Add(day), Charged: usd(0), Refunds: 1, Refunded: usd(3)},
		{Day: first.Add(2 * day), Charged: usd(0), Refunds: 1, Refunded: usd(5)},
	}
	for q, want := range map[ledger.ChargeQuery][]ledger.DayTotal{
		{}:                          all,
		{Payer: "p2"}:               all[1:2],
		{Until: first.Add(2 * day)}: all[:3],
		{Since: first.Add(3 * day)}: nil,
		{AuthorizationID: "a", Since: first.Add(day)}: all[2:],
	} {
		got, err := b.DailyTotals(t.ctx, q)
		t.ok(err)
		equal(t, fmt.Sprintf("totals of %+v", q), got, want)
	}
}
