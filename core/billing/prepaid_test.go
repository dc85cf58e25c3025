package billing_test

import (
	"context"
	"testing"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/ledger"
)

func TestWhatIsReturnedIsWhatWasPaid(t *testing.T) {
	euros := ledger.Money{Currency: "EUR", Micros: 30}
	tooLittle := code(billing.CodeInsufficientAuthorization)
	for _, c := range []struct {
		name        string
		paid, limit ledger.Money
		stated      bool
		want        error
	}{
		{"less than the price", usd(5), usd(100), true, tooLittle},
		{"more than the price, for work that fails", usd(15), usd(100), true, errWork},
		{"more than the limit", usd(15), usd(12), true, tooLittle},
		{"another currency", euros, usd(100), true, tooLittle},
		{"unstated, with a smaller limit", usd(5), usd(5), false, tooLittle},
		{"unstated, with a limit in another currency", euros, euros, false, ledger.ErrCurrencyMismatch},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newShop(t)
			r := request(singleUse)
			r.Proof = s.rail.Prepay(r.Proof, c.paid)
			r.Proof.Limit = &c.limit
			if !c.stated {
				r.Proof.Paid = nil
			}
			charge, err := s.Serve(t.Context(), r, failing)
			wantErr(t, err, c.want)
			equal(t, "amount", charge.Amount, c.paid)
			equal(t, "micros kept", []int64{s.rail.Kept("USD").Micros, s.rail.Kept("EUR").Micros}, []int64{0, 0})
		})
	}
}

func TestAReusableLimitIsNotTakenForOnePayment(t *testing.T) {
	s := newShop(t)
	r := request()
	r.Price.Currency = "EUR"
	stated := s.rail.Prepay(r.Proof, usd(5))
	r.Proof.Settlement = stated.Settlement
	wantErr(t, errorOf(s.Serve(t.Context(), r, succeeding)), billing.ErrUnrecorded)
	r.Proof = stated
	charge, _ := s.Serve(t.Context(), r, succeeding)
	equal(t, "outcome", s.outcome(charge), "refunded/failed settle:5 refund:5")
}

// byChargeRail finds money only under the ID of a charge that it has returned it for.
type byChargeRail struct {
	*billingtest.Rail
	refunded string
}

func (r byChargeRail) Lookup(_ context.Context, call billing.Call) (billing.Finding, error) {
	if call.Charge.ID == r.refunded {
		return billing.Finding{Status: billing.FoundRefunded}, nil
	}
	return billing.Finding{Status: billing.FoundNone}, nil
}

func TestOnlyAChargeThatReturnedMoneyStopsALaterPayment(t *testing.T) {
	s := newShop(t)
	s.rail.Next(billingtest.Settle, billingtest.TimeOutBefore)
	earlier, _ := s.Serve(t.Context(), request(upfront), succeeding)
	s.reconcile()
	equal(t, "earlier outcome", s.outcome(earlier), "released/failed")

	r := request()
	r.Proof = s.rail.Prepay(r.Proof, r.Price)
	_, err := s.billerOn(s.ledger, byChargeRail{s.rail, earlier.ID}).Serve(t.Context(), r, succeeding)
	wantErr(t, err, code(billing.CodeProofAlreadyUsed))
	charge, err := s.billerOn(s.ledger, byChargeRail{Rail: s.rail}).Serve(t.Context(), r, succeeding)
	ok(t, err)
	equal(t, "outcome", s.outcome(charge), "settled/completed settle:10")
}
