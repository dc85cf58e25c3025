package trial

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core/ledger"
)

var ledgerActions = []action{
	{5, 6, func(g *generator) call {
		in := g.authorization()
		return call1("OpenAuthorization", openAuthorization, in).writing(getAuthorization(in.ID))
	}},
	{2, 2, func(g *generator) call { return getAuthorization(g.authorizationID()) }},
	{1, 1, func(g *generator) call {
		id := g.authorizationID()
		return call2("ReplaceAuthorizationData", resultless(stores.ReplaceAuthorizationData), id, g.payload()).writing(getAuthorization(id))
	}},
	{13, 16, func(g *generator) call {
		in := g.charge()
		return call1("CreateCharge", stores.CreateCharge, in).writing(getCharge(in.ID), getAuthorization(in.AuthorizationID))
	}},
	{22, 16, func(g *generator) call {
		in := g.transition(g.recentCharge())
		return call1("TransitionCharge", stores.TransitionCharge, in).writing(history(in.ChargeID))
	}},
	{2, 2, func(g *generator) call { return getCharge(g.chargeID()) }},
	{2, 1, func(g *generator) call { return history(g.chargeID()) }},
	{1, 1, func(g *generator) call { return call1("PendingCharges", pendingCharges, g.moment()) }},
	{2, 1, func(g *generator) call { return call2("SpendSince", spendSince, g.name(g.labels), g.moment()) }},
	{3, 3, func(g *generator) call {
		scope, key := g.name(g.labels[:2]), g.name(g.labels)
		return claim(scope, key, spoilt(g, g.moment(), time.Time{})).writing(claim(scope, key, start).writing())
	}},
	{1, 0, func(*generator) call { return call0("PurgeClaims", stores.PurgeClaims).writing() }},
	{1, 0, func(*generator) call { return call0("Audit", stores.Audit) }},
	{6, 6, (*generator).commit},
}

func getAuthorization(id string) call { return call1("GetAuthorization", stores.GetAuthorization, id) }
func getCharge(id string) call        { return call1("GetCharge", stores.GetCharge, id) }
func history(id string) call          { return call1("History", stores.History, id) }

func claim(scope, key string, expiresAt time.Time) call {
	return call{name: "Claim", args: []any{scope, key, expiresAt}, run: func(ctx context.Context, s stores) (any, error) {
		return s.Claim(ctx, scope, key, expiresAt)
	}}
}

// These have the shape of method expressions.
var (
	openAuthorization = func(s stores, ctx context.Context, in ledger.AuthorizationInput) (ledger.Opened, error) {
		a, created, err := s.OpenAuthorization(ctx, in)
		return ledger.Opened{Authorization: a, Created: created}, err
	}
	pendingCharges = collected(stores.PendingCharges)
	spendSince     = func(s stores, ctx context.Context, payer string, since time.Time) (ledger.Spend, error) {
		spend, err := s.SpendSince(ctx, payer, since)
		spend.Totals = append([]ledger.Money{}, spend.Totals...)
		return spend, err
	}
	commit = func(s stores, ctx context.Context, parts []model.Part) (model.Committed, error) {
		committed, err := s.Commit(ctx, parts)
		// The charge in a commit's refusal is read afterwards, so it is no part of the atomic step.
		if refused, ok := errors.AsType[*ledger.RefusedError](err); ok {
			refused.Charge = nil
		}
		return committed, err
	}
)

var (
	currencies = []string{"USD", "USD", "USD", "USD", "usd", "EUR"}
	// The boundaries of int32, float64 and int64 stand beside amounts that add up to small limits.
	amounts = []int64{0, 1, 1, 10, 10, 40, 60, 100, 1 << 31, 1<<53 + 1, 1 << 62, math.MaxInt64 - 1, math.MaxInt64}

	payments     = []ledger.PaymentState{"reserved", "settling", "settled", "refund_pending", "unknown", "failed", "released", "refunded"}
	fulfillments = []ledger.FulfillmentState{"pending", "running", "completed", "failed"}
)

// id returns the nth of a series in which neighbours look alike.
func (c *cast) id(n int) string { return c.ids[n%len(c.ids)] + strconv.Itoa(n/len(c.ids)) }

// recent returns one of the last few IDs that a counter has reached.
func (g *generator) recent(counter, few int) string {
	return spoilt(g, g.id(max(0, counter-g.below(few))), badNames...)
}

// next is recent for a call that creates a record: it mostly moves on from an ID that is taken.
func next[T any](g *generator, counter *int, get func(context.Context, string) (T, error)) string {
	if _, err := get(context.Background(), g.id(*counter)); (err == nil || g.racing) && !g.oneIn(4) {
		*counter++
	}
	return g.recent(*counter, 1)
}

func (g *generator) authorizationID() string { return g.recent(g.authorizations, 4) }
func (g *generator) chargeID() string        { return g.recent(g.charges, 5) }

func (g *generator) authorization() ledger.AuthorizationInput {
	in := ledger.AuthorizationInput{
		ID: next(g, &g.authorizations, g.state.GetAuthorization), Rail: g.name(g.labels), Payer: g.name(g.labels),
		QuoteID: sometimes(g, 2, g.name(g.labels)), Kind: spoilt(g, pick[ledger.Kind](g, "single", "reusable", "reusable"), "", "Single"),
		ExpiresAt: sometimes(g, 5, g.moment()), At: sometimes(g, 3, g.moment()), Data: sometimes(g, 2, g.payload()),
	}
	if !g.oneIn(3) {
		limit := pick[int64](g, 0, 100, 100, 100, 1<<53+1, math.MaxInt64)
		in.Limit = &ledger.Money{Currency: g.name(currencies), Micros: spoilt(g, limit, -1, math.MinInt64)}
	}
	in.Uncapped = spoilt(g, in.Limit == nil, in.Limit != nil)
	return in
}

func (g *generator) charge() ledger.ChargeInput {
	in := ledger.ChargeInput{
		ID: next(g, &g.charges, g.state.GetCharge), AuthorizationID: g.authorizationID(), RequestID: g.name(g.labels),
		Resource: g.name(g.labels), Payer: g.name(g.labels), RequestHash: sometimes(g, 2, g.name(g.labels)),
		Flow:        spoilt(g, pick[ledger.Flow](g, "authorization", "upfront", "escrow"), "", "later"),
		Fulfillment: spoilt(g, pick(g, fulfillments...), "", "done"), At: sometimes(g, 3, g.moment()),
		Amount: ledger.Money{Currency: g.name(currencies), Micros: spoilt(g, pick(g, amounts...), -1, math.MinInt64)},
	}
	a, err := g.state.GetAuthorization(context.Background(), in.AuthorizationID)
	if err != nil {
		return in
	}
	if a.Limit != nil && !g.oneIn(8) {
		in.Amount.Currency = a.Limit.Currency
	}
	if g.oneIn(4) {
		// Exactly what is left, or a micro more or less.
		available, _ := g.state.Available(context.Background(), a.ID)
		in.Amount.Micros = g.near(available.Micros)
	}
	return in
}

// recentCharge prefers a charge that can still move. One that does not exist has version 0.
func (g *generator) recentCharge() (c ledger.Charge) {
	for range 4 {
		id := g.chargeID()
		var err error
		if c, err = g.state.GetCharge(context.Background(), id); err != nil {
			c = ledger.Charge{ID: id, State: ledger.State{Payment: "reserved", Fulfillment: "running"}, Amount: ledger.Money{Currency: "USD"}}
		} else if onward, _ := model.Moves(c.State); len(onward) > 1 {
			break
		}
	}
	return c
}

func (g *generator) anyState() ledger.State {
	return ledger.State{Payment: pick(g, payments...), Fulfillment: pick(g, fulfillments...)}
}

func (g *generator) transition(c ledger.Charge) ledger.Transition {
	in := ledger.Transition{
		ChargeID: c.ID, From: c.State, IfVersion: sometimes(g, 2, g.near(c.Version)), At: sometimes(g, 3, g.moment()),
		RefundReference: sometimes(g, 4, g.name(g.labels)), ResultRef: sometimes(g, 4, g.name(g.labels)),
		AuthorizationData: sometimes(g, 8, g.payload()),
	}
	if g.oneIn(12) {
		in.From = g.anyState()
	}
	toPayment, toFulfillment := model.Moves(in.From)
	in.To = ledger.State{Payment: pick(g, toPayment...), Fulfillment: pick(g, toFulfillment...)}
	// The first way onward is the long one, which reaches the later states.
	if len(toPayment) > 1 && g.oneIn(3) {
		in.To.Payment = toPayment[1]
	}
	in.To = spoilt(g, in.To, g.anyState(), g.anyState(), ledger.State{})
	if g.oneIn(3) {
		micros := g.near(pick(g, 0, c.Amount.Micros/2, c.Amount.Micros, c.ReservedAmount.Micros))
		in.Amount = &ledger.Money{Currency: spoilt(g, c.Amount.Currency, "", "CHF", "CHF"), Micros: micros}
	}
	if g.oneIn(2) {
		in.Pending = new(spoilt(g, pick[ledger.Operation](g, "", "settle", "refund"), "release"))
	}
	if g.oneIn(4) {
		details, _ := g.payload().(json.RawMessage)
		in.Settlement = &ledger.Settlement{Reference: g.name(g.labels), Details: details}
	}
	return in
}

func (g *generator) commit() call {
	parts := make([]model.Part, 2+g.below(2))
	var probes []call
	for i := range parts {
		switch c := g.recentCharge(); {
		case g.oneIn(5):
			parts[i].Expect = g.expectation()
		case g.oneIn(2):
			parts[i].Append = g.inputs()
		case g.oneIn(3):
			var probe call
			parts[i], probe = g.amendment()
			probes = append(probes, probe)
		// A commit looks its charges up first, so in a race it may miss one that is being created.
		case g.oneIn(2) || g.racing && c.Version == 0:
			parts[i].Create = new(g.charge())
			probes = append(probes, getCharge(parts[i].Create.ID))
		default:
			parts[i].Move = new(g.transition(c))
			probes = append(probes, history(c.ID))
		}
	}
	return call1("Commit", commit, parts).writing(probes...)
}
