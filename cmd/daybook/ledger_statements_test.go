package main

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

// withPrepaid adds a revoked authorization with a grant, and a charge of 2 January of which a part was refunded a day later.
func (c cli) withPrepaid(resource string) cli {
	ctx, db := c.t.Context(), c.open()
	day := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	l, err := ledger.Open(ctx, db, ledger.Options{Clock: func() time.Time { return day }})
	must(err)
	usd := func(micros int64) ledger.Money { return ledger.Money{Currency: "USD", Micros: micros} }
	at := func(payment ledger.PaymentState) ledger.State {
		return ledger.State{Payment: payment, Fulfillment: ledger.FulfillmentCompleted}
	}
	_, err = db.Commit(ctx,
		l.StageOpenAuthorization(ledger.AuthorizationInput{ID: "credit", Rail: "prepaid", Payer: "p2", Kind: ledger.KindReusable, Limit: new(usd(0))}),
		l.StageGrant(ledger.GrantInput{ID: "top-up", AuthorizationID: "credit", Amount: usd(5e6)}),
		l.StageCreateCharge(ledger.ChargeInput{
			ID: "paid", AuthorizationID: "credit", RequestID: "r", Resource: resource, Payer: "p2",
			Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentCompleted, Amount: usd(2e6),
		}),
		l.StageTransitionCharge(ledger.Transition{ChargeID: "paid", From: at(ledger.PaymentReserved), To: at(ledger.PaymentSettling)}),
		l.StageTransitionCharge(ledger.Transition{ChargeID: "paid", From: at(ledger.PaymentSettling), To: at(ledger.PaymentSettled)}),
		l.StageBeginRefund(ledger.RefundInput{ChargeID: "paid", Key: "goodwill", Amount: usd(500_001)}),
		l.StageFinishRefund(ledger.RefundOutcome{ChargeID: "paid", Key: "goodwill", State: ledger.RefundSucceeded, At: day.AddDate(0, 0, 1)}),
		l.StageRevoke("credit"))
	must(err)
	return c
}

func TestStatementCommands(t *testing.T) {
	c := newCLI(t).withLedger().withPrepaid("/search")
	for _, k := range []struct{ args, json, table string }{
		{"authorization credit", `"available":{"currency":"USD","micros":"0"},"revokedAt":"2026-01-02T03:04:05Z"`, "Revoked        2026-01-02"},
		{"grants credit", `"used":{"currency":"USD","micros":"1499999"}`, "5.00 USD  1.499999 USD  never"},
		{"charge paid", `"refunds":[{"chargeId":"paid","key":"goodwill"`, "succeeded  0.500001 USD"},
		{"charges --authorization credit", `"id":"paid"`, "settled/completed"},
		{"totals --since 2026-01-03", `"refunds":1,`, "2026-01-03"},
	} {
		args := strings.Fields("ledger " + k.args)
		wantPhrases(t, c.ok(args...), k.json)
		wantPhrases(t, c.onTerminal("").ok(args...), k.table)
	}
	const header = "charge,created,payer,authorization,resource,request,payment,fulfillment,currency,amount,hold,settlement\n"
	want(t, "charges", c.ok("ledger", "charges", "--payer", "p2", "--format", "csv"),
		header+"paid,2026-01-02T03:04:05.000Z,p2,credit,/search,r,settled,completed,USD,1.499999,2.00,\n")
	want(t, "no charges", c.ok("--format", "csv", "ledger", "charges", "--until", "2026-01-02"), header)
	want(t, "totals", c.ok("ledger", "totals", "--format", "csv"),
		"day,currency,charges,charged,refunds,refunded\n2026-01-02,USD,1,2.00,0,0.00\n2026-01-03,USD,0,0.00,1,0.500001\n")
	c.run("ledger", "grants", "x").expect(t, exitFailed, `authorization "x"`)
	c.run("ledger", "pending", "--format", "csv").expect(t, exitUsage, "table, json")
}

func TestCSVHoldsNoFormula(t *testing.T) {
	const formula = "=SUM(1,\n\"2\")\x1b"
	c := newCLI(t).withPrepaid(formula)
	records, err := csv.NewReader(strings.NewReader(c.ok("ledger", "charges", "--format", "csv"))).ReadAll()
	must(err)
	want(t, "resource", records[1][4], "'"+formula)
	wantPhrases(t, c.onTerminal("").ok("ledger", "charges", "--format", "csv"), `\u001b`)

	for _, text := range []string{"+1", "-1", "@a", " =1", "\ufeff=1", "\tx", "\rx", "\uff1d1"} {
		want(t, "a formula", asText(text), "'"+text)
	}
	for _, text := range []string{"", "a=1", "1.50", " x"} {
		want(t, "plain text", asText(text), text)
	}
}
