package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("ledger-events",
		testCase{"appends one event for each change and none for a repeat", ledgerAppendsEachChange},
		testCase{"appends nothing for a refusal, and keeps any text", ledgerEventsFollowOutcome},
		testCase{"has an event for each charge that wins a race", ledgerEventsRace},
		testCase{"commits and rolls back with the caller", ledgerEventsFollowTx},
	)
}

// booksWithLog opens the case's ledger, with its events going to the case's log.
func (t *fixture) booksWithLog(db *core.DB) (books, *events.Store) {
	t.Helper()
	log := t.storeOn(db, events.Options{})
	l, err := ledger.Open(t.ctx, db, ledger.Options{TablePrefix: t.prefix, Events: log, Clock: func() time.Time { return sampleTime }})
	t.ok(err)
	return books{Ledger: l, t: t, db: db}, log
}

func (t *fixture) changeOf(e events.Event) (change ledger.Change) {
	t.Helper()
	t.ok(json.Unmarshal(e.Data, &change))
	return change
}

func ledgerAppendsEachChange(t *fixture) {
	b, log := t.booksWithLog(t.db)
	heard := t.record(log, "")
	opening := capped("a", usd(10))
	opening.Data, opening.ExpiresAt = "secret", later(99)
	for range 2 {
		b.open(opening)
		t.ok(b.ReplaceAuthorizationData(t.ctx, "a", "new secret"))
		b.grant(grant("g", "a", usd(5), 10))
	}
	b.hold(charge("c", "a", usd(6)))
	for range 2 {
		t.ok(errorOf(b.RaiseHold(t.ctx, ledger.RaiseInput{ChargeID: "c", To: usd(8)})))
	}
	settle := costing(usd(7), moving(b.walk(b.charge("c"), "reserved/completed", "settling"), "settled"))
	settle.Settlement = &ledger.Settlement{Reference: "secret", Details: json.RawMessage(`"secret"`)}
	settle.AuthorizationData, settle.At = "last secret", later(5)
	c := b.move(settle)
	for range 2 {
		t.ok(errorOf(b.beginRefund("c", "no", usd(1))))
		t.ok(errorOf(b.finishRefund("c", "no", ledger.RefundPending, "secret")))
		t.ok(errorOf(b.finishRefund("c", "no", ledger.RefundRejected, "")))
		b.refund(c, "yes", usd(2))
		t.ok(b.Revoke(t.ctx, "a"))
	}

	stored := t.wholeLog(log)
	equal(t, "events", generate(len(stored), func(i int) string {
		e := stored[i]
		return fmt.Sprint(e.AssetID, " ", e.Version, " ", e.Type, " ", t.changeOf(e).Amount.Micros)
	}), []string{
		"ledger.authorization/a 1 ledger.authorization.opened 10",
		"ledger.authorization/a 2 ledger.authorization.data_replaced 0",
		"ledger.authorization/a 3 ledger.grant.created 5",
		"ledger.charge/c 1 ledger.charge.created 6",
		"ledger.charge/c 2 ledger.charge.raised 8",
		"ledger.charge/c 3 ledger.charge.updated 8",
		"ledger.charge/c 4 ledger.charge.settling 8",
		"ledger.charge/c 5 ledger.charge.settled 7",
		"ledger.charge/c 6 ledger.refund.pending 1",
		"ledger.charge/c 7 ledger.refund.updated 1",
		"ledger.charge/c 8 ledger.refund.rejected 1",
		"ledger.charge/c 9 ledger.refund.pending 2",
		"ledger.charge/c 10 ledger.refund.succeeded 2",
		"ledger.authorization/a 4 ledger.authorization.revoked 0",
	})
	equal(t, "the grant", t.changeOf(stored[2]), ledger.Change{AuthorizationID: "a", Payer: "p1", GrantID: "g", Amount: usd(5), ExpiresAt: later(10)})
	equal(t, "the refund", t.changeOf(stored[12]), ledger.Change{
		AuthorizationID: "a", Payer: "p1", Amount: usd(2), RefundKey: "yes", ChargeID: "c", RequestID: "r", Resource: "/work", State: c.State, Version: 6,
	})
	equal(t, "the time of the settlement", stored[7].CreatedAt, later(5))
	for _, e := range stored {
		if strings.Contains(string(e.Data), "secret") {
			t.Errorf("the event %s has the rail's data: %s", e.Type, e.Data)
		}
	}
	equal(t, "events heard", heard.events(), stored)
	t.ok(log.Verify(t.ctx))
}

func ledgerEventsFollowOutcome(t *fixture) {
	b, log := t.booksWithLog(t.db)
	_, err := ledger.Open(t.ctx, t.otherDB(), ledger.Options{TablePrefix: t.prefix, Events: log})
	t.wantNaming(err, ledger.ErrInvalidInput, "another DB")

	// These IDs are too long to be part of an asset's.
	awkward := "\"\\\x01\n\u00e9\U0001F4D2<?'{x}"
	awkward += strings.Repeat("x", 1024-len(awkward))
	money := ledger.Money{Currency: awkward, Micros: mostMicros}
	b.open(capped(awkward, money))
	in := charge(awkward, awkward, money)
	in.Payer, in.Resource, in.RequestID = awkward, awkward, awkward
	c := b.hold(in)

	t.wantRefused(b.tryHold(in), ledger.StatusExists)
	t.wantRefused(b.tryMove(moving(ledger.Charge{ID: c.ID, State: state("settling/running")}, "settled")), ledger.StatusConflict)
	t.wantErr(b.tryGrant(grant("g", awkward, usd(1), 0)), ledger.ErrCurrencyMismatch)
	t.wantRefused(errorOf(t.db.Commit(t.ctx, b.StageRevoke(awkward), b.StageCreateCharge(in))), ledger.StatusExists)
	t.ok(b.ReplaceAuthorizationData(t.ctx, "unknown", 1))
	t.ok(errorOf(b.Claim(t.ctx, "s", "k", later(1))))

	// The caller's own events take their places among the ledger's.
	t.commitNew(t.db, log.StageAppend(input("a", "x")), b.StageTransitionCharge(moving(c, "released")), log.StageAppend(input("a", "y")))
	stored := t.wholeLog(log)
	equal(t, "types", generate(len(stored), func(i int) string { return stored[i].Type }),
		[]string{"ledger.authorization.opened", "ledger.charge.created", "x", "ledger.charge.released", "y"})
	equal(t, "the charge", t.changeOf(stored[1]), ledger.Change{
		AuthorizationID: awkward, Payer: awkward, Amount: money, ChargeID: awkward, RequestID: awkward, Resource: awkward, State: c.State, Version: 1,
	})
	t.ok(log.Verify(t.ctx))

	t.ok(log.Close())
	t.wantErr(b.Revoke(t.ctx, awkward), core.ErrClosed)
}

func ledgerEventsRace(t *fixture) {
	first, log := t.booksWithLog(t.db)
	second, _ := t.booksWithLog(t.otherDB())
	first.open(capped("a", usd(52)))
	const calls = 40
	outcomes := t.tally(atOnce(calls, func(i int) error {
		b := []books{first, second}[i%2]
		return errors.Join(t.tryAdd(log, input("own", "x")), b.tryHold(charge(fmt.Sprint(i/2), "a", usd(5))))
	}))
	equal(t, "charges", outcomes[""], 10)

	announced := map[string]int{}
	for _, e := range t.wholeLog(log) {
		if e.Type == "ledger.charge.created" {
			announced[t.changeOf(e).ChargeID]++
		}
	}
	stored := map[string]int{}
	for _, c := range readAll(t, first.Charges(t.ctx, ledger.ChargeQuery{})) {
		stored[c.ID] = 1
	}
	equal(t, "charges with an event", announced, stored)
	t.wantLog(log, idRange(1, 1+calls+10)...)
	t.ok(log.Verify(t.ctx))
}

func ledgerEventsFollowTx(t *fixture) {
	t.needTx()
	b, log := t.booksWithLog(t.db)
	b.open(capped("a", usd(0)))
	write := func(ctx context.Context, tx Tx) error {
		l := b.WithTx(tx.Conn)
		_, _, err := l.Grant(ctx, grant("g", "a", usd(5), 0))
		return errors.Join(err, errorOf(l.CreateCharge(ctx, charge("c", "a", usd(3)))))
	}
	tx := t.beginTx()
	t.ok(errors.Join(write(t.ctx, tx), tx.Rollback()))
	t.wantLog(log, 1)
	t.wantLedgerFormat(1)

	tx = t.beginTx()
	t.ok(errors.Join(write(t.ctx, tx), tx.Commit()))
	t.wantLog(log, 1, 2, 3)
	b.wantAvailable("a", usd(2))
}
