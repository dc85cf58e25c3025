package conformance

import (
	"encoding/json"
	"math"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

// storePair is a log and a ledger with one prefix.
type storePair struct {
	log    *events.Store
	ledger *ledger.Ledger
}

var sampleTime = time.Date(2026, 1, 2, 3, 4, 5, 6e6, time.UTC)

func (t *fixture) openPair(prefix string) storePair {
	t.Helper()
	clock := func() time.Time { return sampleTime }
	l, err := ledger.Open(t.ctx, t.db, ledger.Options{TablePrefix: prefix, Clock: clock})
	t.ok(err)
	return storePair{t.storeOn(t.db, events.Options{TablePrefix: prefix, Clock: clock}), l}
}

func pairTables(prefix string) []core.Tables {
	return []core.Tables{events.Tables(events.Options{TablePrefix: prefix}), ledger.Tables(ledger.Options{TablePrefix: prefix})}
}

// samplePair fills the case's stores with every kind of record.
//
// The log has the IDs 2 to 5: asset a at versions 2 (tagged), 3 and 4, and asset
// b. The key "gone" has outlived event 1, and "kept" belongs to event 4.
// The ledger has a settled charge of 2^63-1 micros, and a reserved one.
func (t *fixture) samplePair() storePair {
	t.Helper()
	p := t.openPair(t.prefix)
	described := keyed("kept", carrying(json.RawMessage(`{"z":1.50,"a":[12345678901234567890,"<\u0000\/é"],"z":null}`), input("a", "edited")))
	described.Metadata, described.Actor = map[string]string{"trace": "<1>"}, events.System("cron")
	t.add(p.log, keyed("gone", input("a", "edited")))
	t.add(p.log, stream("a", "edited", "saved")...)
	t.add(p.log, described)
	t.add(p.log, carrying(json.RawMessage("null"), input("b", "edited")))
	for _, name := range []string{"second", "first"} {
		t.ok(errorOf(p.log.CreateTag(t.ctx, events.TagInput{AssetID: "a", Name: name, Version: 2, Message: "two\nlines", Actor: events.User("u2")})))
	}
	t.ok(errorOf(p.log.Compact(t.ctx, events.CompactOptions{CheckpointTypes: []string{"saved"}, AllAssets: true, SkipReclaim: true})))
	t.ok(p.log.ResetConsumer(t.ctx, "mailer", 3))

	most := ledger.Money{Currency: "EUR", Micros: math.MaxInt64}
	t.authorizePair(p, ledger.AuthorizationInput{ID: "all", Kind: ledger.KindSingle, Limit: &most, QuoteID: "q", ExpiresAt: sampleTime.Add(time.Hour), Data: []int{1}})
	t.authorizePair(p, ledger.AuthorizationInput{ID: "open", Kind: ledger.KindReusable, Uncapped: true})
	t.ok(t.chargePair(p, "big", "all", most))
	t.ok(t.chargePair(p, "small", "open", ledger.Money{Currency: "USD", Micros: 7}))
	reserved := ledger.State{Payment: ledger.PaymentReserved, Fulfillment: ledger.FulfillmentRunning}
	settling := ledger.State{Payment: ledger.PaymentSettling, Fulfillment: ledger.FulfillmentCompleted}
	settled := ledger.State{Payment: ledger.PaymentSettled, Fulfillment: ledger.FulfillmentCompleted}
	t.ok(errorOf(p.ledger.TransitionCharge(t.ctx, ledger.Transition{
		ChargeID: "big", From: reserved, To: settling, Pending: new(ledger.OperationSettle), ResultRef: "out/1",
	})))
	t.ok(errorOf(p.ledger.TransitionCharge(t.ctx, ledger.Transition{
		ChargeID: "big", From: settling, To: settled, Pending: new(ledger.Operation("")), Settlement: &ledger.Settlement{Reference: "tx1"},
		At: sampleTime.Add(time.Second),
	})))
	t.ok(errorOf(p.ledger.Claim(t.ctx, "nonce", "n1", sampleTime.Add(time.Hour))))
	return p
}

var sampleRecords = map[string]int64{
	"authorization": 2, "charge": 2, "history": 4, "claim": 1, "log": 1, "consumer": 1, "tag": 2, "key": 2, "event": 4,
}

func (t *fixture) authorizePair(p storePair, in ledger.AuthorizationInput) {
	t.Helper()
	in.Rail, in.Payer = "card", "p1"
	_, _, err := p.ledger.OpenAuthorization(t.ctx, in)
	t.ok(err)
}

func (t *fixture) chargePair(p storePair, id, authorizationID string, amount ledger.Money) error {
	return errorOf(p.ledger.CreateCharge(t.ctx, ledger.ChargeInput{
		ID: id, AuthorizationID: authorizationID, RequestID: "r", Resource: "/work", Payer: "p1", RequestHash: "h",
		Flow: ledger.FlowAuthorization, Amount: amount, Fulfillment: ledger.FulfillmentRunning,
	}))
}
