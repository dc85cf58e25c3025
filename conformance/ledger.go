package conformance

import (
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
)

const mostMicros = math.MaxInt64

// books is the case's ledger, on a clock that starts at sampleTime and moves only when the case moves it.
type books struct {
	*ledger.Ledger
	t       *fixture
	db      *core.DB
	elapsed *atomic.Int64
}

func (t *fixture) books() books {
	t.Helper()
	return t.booksOn(t.db)
}

func (t *fixture) booksOn(db *core.DB) books {
	t.Helper()
	elapsed := new(atomic.Int64)
	clock := func() time.Time { return sampleTime.Add(time.Duration(elapsed.Load())) }
	l, err := ledger.Open(t.ctx, db, ledger.Options{TablePrefix: t.prefix, Clock: clock})
	t.ok(err)
	return books{l, t, db, elapsed}
}

// twoBooks opens the case's ledger twice, as two processes would.
func (t *fixture) twoBooks() [2]books {
	t.Helper()
	return [2]books{t.books(), t.booksOn(t.otherDB())}
}

func (b books) wait(d time.Duration) { b.elapsed.Add(int64(d)) }

func later(millis int) time.Time { return sampleTime.Add(time.Duration(millis) * time.Millisecond) }

func usd(micros int64) ledger.Money { return ledger.Money{Currency: "USD", Micros: micros} }
func eur(micros int64) ledger.Money { return ledger.Money{Currency: "EUR", Micros: micros} }

// state reads "payment/fulfillment".
func state(pair string) ledger.State {
	payment, fulfillment, _ := strings.Cut(pair, "/")
	return ledger.State{Payment: ledger.PaymentState(payment), Fulfillment: ledger.FulfillmentState(fulfillment)}
}

// capped returns a reusable authorization with a limit.
func capped(id string, limit ledger.Money) ledger.AuthorizationInput {
	return ledger.AuthorizationInput{ID: id, Rail: "card", Payer: "p1", Kind: ledger.KindReusable, Limit: &limit}
}

func uncapped(id string) ledger.AuthorizationInput {
	return ledger.AuthorizationInput{ID: id, Rail: "card", Payer: "p1", Kind: ledger.KindReusable, Uncapped: true}
}

func singleUse(in ledger.AuthorizationInput) ledger.AuthorizationInput {
	in.Kind = ledger.KindSingle
	return in
}

// charge returns one that starts at reserved/running.
func charge(id, authorizationID string, amount ledger.Money) ledger.ChargeInput {
	return ledger.ChargeInput{
		ID: id, AuthorizationID: authorizationID, RequestID: "r", Resource: "/work", Payer: "p1",
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: amount,
	}
}

func (b books) open(in ledger.AuthorizationInput) ledger.Authorization {
	b.t.Helper()
	a, _, err := b.OpenAuthorization(b.t.ctx, in)
	b.t.ok(err)
	return a
}

func (b books) tryHold(in ledger.ChargeInput) error { return errorOf(b.CreateCharge(b.t.ctx, in)) }

// hold creates a charge that must be accepted.
func (b books) hold(in ledger.ChargeInput) ledger.Charge {
	b.t.Helper()
	r, err := b.CreateCharge(b.t.ctx, in)
	b.t.ok(err)
	return r.Charge
}

// moving returns the move of a charge to a payment state, or to "payment/fulfillment".
func moving(c ledger.Charge, to string) ledger.Transition {
	target := state(to)
	if target.Fulfillment == "" {
		target.Fulfillment = c.State.Fulfillment
	}
	return ledger.Transition{ChargeID: c.ID, From: c.State, To: target}
}

func costing(amount ledger.Money, in ledger.Transition) ledger.Transition {
	in.Amount = &amount
	return in
}

func awaiting(operation ledger.Operation, in ledger.Transition) ledger.Transition {
	in.Pending = &operation
	return in
}

func (b books) tryMove(in ledger.Transition) error { return errorOf(b.TransitionCharge(b.t.ctx, in)) }

func (b books) move(in ledger.Transition) ledger.Charge {
	b.t.Helper()
	r, err := b.TransitionCharge(b.t.ctx, in)
	b.t.ok(err)
	return r.Charge
}

// walk moves a charge through states, each as [moving] takes it.
func (b books) walk(c ledger.Charge, path ...string) ledger.Charge {
	b.t.Helper()
	for _, to := range path {
		c = b.move(moving(c, to))
	}
	return c
}

func (b books) authorization(id string) ledger.Authorization {
	b.t.Helper()
	a, err := b.GetAuthorization(b.t.ctx, id)
	b.t.ok(err)
	return a
}

func (b books) charge(id string) ledger.Charge {
	b.t.Helper()
	c, err := b.GetCharge(b.t.ctx, id)
	b.t.ok(err)
	return c
}

func (b books) wantTotals(id string, reserved, consumed ledger.Money) {
	b.t.Helper()
	a := b.authorization(id)
	equal(b.t, "reserved and consumed of "+id, []ledger.Money{a.Reserved, a.Consumed}, []ledger.Money{reserved, consumed})
}

// wantRefused returns the refusal's charge.
func (t *fixture) wantRefused(err error, want ledger.Status) *ledger.Charge {
	t.Helper()
	t.wantDefinite(err)
	refused := errorAs[*ledger.RefusedError](t, err)
	equal(t, "refusal", refused.Status, want)
	return refused.Charge
}

// tally counts calls by how they ended: "" for success, or the status of a refusal.
func (t *fixture) tally(errs []error) map[ledger.Status]int {
	t.Helper()
	counts := map[ledger.Status]int{}
	for _, err := range errs {
		if refused, ok := errors.AsType[*ledger.RefusedError](err); ok {
			counts[refused.Status]++
			continue
		}
		t.ok(err)
		counts[""]++
	}
	return counts
}
