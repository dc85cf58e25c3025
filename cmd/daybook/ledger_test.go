package main

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

// withLedger adds an authorization "a" that holds 2^63-1 micros, for a charge "c" that is settling.
func (c cli) withLedger() cli {
	ctx, most := c.t.Context(), ledger.Money{Currency: "USD", Micros: math.MaxInt64}
	l, err := ledger.Open(ctx, c.open(), ledger.Options{})
	must(err)
	_, _, err = l.OpenAuthorization(ctx, ledger.AuthorizationInput{ID: "a", Rail: "card", Payer: "p1", Kind: ledger.KindSingle, Limit: &most, Data: "signature"})
	must(err)
	held, err := l.CreateCharge(ctx, ledger.ChargeInput{
		ID: "c", AuthorizationID: "a", RequestID: "r", Resource: "/x", Payer: "p1", Flow: ledger.FlowUpfront, Fulfillment: ledger.FulfillmentPending, Amount: most,
	})
	must(err)
	_, err = l.TransitionCharge(ctx, ledger.Transition{
		ChargeID: "c", From: held.Charge.State, To: ledger.State{Payment: ledger.PaymentSettling, Fulfillment: ledger.FulfillmentPending},
	})
	must(err)
	_, err = l.Claim(ctx, "nonce", "n", time.Unix(1, 0))
	must(err)
	return c
}

func (c cli) damage(sql string) {
	_, err := c.open().Execute(c.t.Context(), driver.Statement{SQL: sql})
	must(err)
}

func TestLedgerCommands(t *testing.T) {
	c := newCLI(t).withLedger()
	const exact, printed = `"micros":"9223372036854775807"`, "9223372036854.775807 USD"
	for _, k := range []struct{ args, json, table string }{
		{"authorization a", `"reserved":{"currency":"USD",` + exact, "Reserved       " + printed},
		{"authorization a --data", `"data":"signature"`, `"signature"`},
		{"charge c", `"history":[{"version":1,`, "reserved/pending  " + printed},
		{"pending", `"id":"c"`, "settling/pending"},
		{"spend p1 --since 1h", `{"count":1,"totals":[{"currency":"USD",` + exact, "1 charge, " + printed},
		{"spend p2", `{"count":0,"totals":[]}`, "0 charges"},
		{"audit", `{"authorizations":1,"discrepancies":[]}`, "all agree"},
		{"purge-claims", `{"purged":1}`, "Purged 0 expired claims"},
	} {
		args := strings.Fields("ledger " + k.args)
		wantPhrases(t, c.ok(args...), k.json)
		wantPhrases(t, c.onTerminal("").ok(args...), k.table)
	}
	want(t, "data shown unasked", strings.Contains(c.ok("ledger", "authorization", "a"), "signature"), false)
	want(t, "old pending charges", c.ok("ledger", "pending", "--before", "15m"), "")
	c.run("ledger", "charge", "x").expect(t, exitFailed, `charge "x"`)

	c.damage("UPDATE daybook_authorizations SET reserved_micros = 1")
	audit := c.run("ledger", "audit")
	audit.expect(t, exitFailed, "1 fault")
	wantPhrases(t, audit.stdout, "reserved is 1 micros")
}
