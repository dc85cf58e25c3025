package trial

import (
	"context"
	"iter"
	"math"
	"time"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core/ledger"
)

// amendingLedger is the part of stores that has grants, revocation, partial refunds and statements.
type amendingLedger interface {
	Grant(context.Context, ledger.GrantInput) (ledger.Grant, bool, error)
	Grants(ctx context.Context, authorizationID string) iter.Seq2[ledger.Grant, error]
	Available(ctx context.Context, authorizationID string) (ledger.Money, error)
	Revoke(ctx context.Context, authorizationID string) error
	RevokedAt(ctx context.Context, authorizationID string) (time.Time, error)
	RaiseHold(context.Context, ledger.RaiseInput) (ledger.Result, error)
	BeginRefund(context.Context, ledger.RefundInput) (ledger.RefundResult, error)
	FinishRefund(context.Context, ledger.RefundOutcome) (ledger.RefundResult, error)
	Refunds(ctx context.Context, chargeID string) ([]ledger.Refund, error)
	PendingRefunds(context.Context, time.Time) iter.Seq2[ledger.Refund, error]
	Charges(context.Context, ledger.ChargeQuery) iter.Seq2[ledger.Charge, error]
	DailyTotals(context.Context, ledger.ChargeQuery) ([]ledger.DayTotal, error)
}

var amendingActions = []action{
	{8, 8, func(g *generator) call {
		in := g.grant()
		return call1("Grant", grant, in).writing(grants(in.AuthorizationID))
	}},
	{2, 2, func(g *generator) call { return grants(g.authorizationID()) }},
	{2, 2, func(g *generator) call { return call1("Available", stores.Available, g.authorizationID()) }},
	{1, 1, func(g *generator) call {
		id := g.authorizationID()
		return call1("Revoke", revoke, id).writing(call1("RevokedAt", stores.RevokedAt, id))
	}},
	{3, 3, func(g *generator) call {
		in := g.raise()
		return call1("RaiseHold", stores.RaiseHold, in).writing(history(in.ChargeID))
	}},
	{5, 5, (*generator).payment},
	{6, 6, func(g *generator) call {
		in := g.refund()
		return call1("BeginRefund", stores.BeginRefund, in).writing(refunds(in.ChargeID))
	}},
	{5, 5, func(g *generator) call {
		in := g.refundOutcome()
		return call1("FinishRefund", stores.FinishRefund, in).writing(refunds(in.ChargeID))
	}},
	{1, 1, func(g *generator) call { return refunds(g.chargeID()) }},
	{1, 1, func(g *generator) call { return call1("PendingRefunds", collected(stores.PendingRefunds), g.moment()) }},
	{1, 1, func(g *generator) call { return call1("Charges", collected(stores.Charges), g.chargeQuery()) }},
	{2, 1, func(g *generator) call { return call1("DailyTotals", stores.DailyTotals, g.chargeQuery()) }},
}

func grants(id string) call  { return call1("Grants", collected(stores.Grants), id) }
func refunds(id string) call { return call1("Refunds", stores.Refunds, id) }

// These have the shape of method expressions.
var (
	grant = func(s stores, ctx context.Context, in ledger.GrantInput) (ledger.Granted, error) {
		g, created, err := s.Grant(ctx, in)
		return ledger.Granted{Grant: g, Created: created}, err
	}
	revoke = func(s stores, ctx context.Context, id string) (any, error) { return nil, s.Revoke(ctx, id) }
)

// collected gives a method that returns an iterator the shape of the others.
func collected[A, T any](method func(stores, context.Context, A) iter.Seq2[T, error]) func(stores, context.Context, A) ([]T, error) {
	return func(s stores, ctx context.Context, a A) (all []T, _ error) {
		for record, err := range method(s, ctx, a) {
			if err != nil {
				return nil, err
			}
			all = append(all, record)
		}
		return all, nil
	}
}

// grantable prefers a recent authorization that takes grants. Any other comes with a limit in USD.
func (g *generator) grantable() (id string, currency string) {
	for range 4 {
		id = g.authorizationID()
		a, err := g.state.GetAuthorization(context.Background(), id)
		if err == nil && a.Limit != nil && a.Kind == ledger.KindReusable {
			return id, a.Limit.Currency
		}
	}
	return id, "USD"
}

func (g *generator) grant() ledger.GrantInput {
	if !g.oneIn(4) {
		g.grants++
	}
	id, currency := g.grantable()
	micros := pick[int64](g, 0, 1, 5, 5, 10, 10, 30, 30, 100, 1<<53+1, math.MaxInt64-100)
	in := ledger.GrantInput{
		ID: g.recent(g.grants, 1), AuthorizationID: id, At: sometimes(g, 3, g.moment()),
		Amount: ledger.Money{Currency: spoilt(g, currency, "", "CHF", "CHF"), Micros: spoilt(g, micros, -1)},
	}
	if !g.oneIn(3) {
		in.ExpiresAt = g.moment()
	}
	return in
}

// chargeAt prefers a recent charge in one payment state.
func (g *generator) chargeAt(payment ledger.PaymentState) (c ledger.Charge) {
	for range 6 {
		c = g.recentCharge()
		if c.State.Payment == payment {
			break
		}
	}
	return c
}

func (g *generator) raise() ledger.RaiseInput {
	c := g.chargeAt(ledger.PaymentReserved)
	available, _ := g.state.Available(context.Background(), c.AuthorizationID)
	more := g.near(pick(g, 0, 1, 10, available.Micros))
	return ledger.RaiseInput{
		ChargeID: c.ID, IfVersion: sometimes(g, 3, g.near(c.Version)), At: sometimes(g, 3, g.moment()),
		To: ledger.Money{Currency: spoilt(g, c.Amount.Currency, "", "CHF"), Micros: c.ReservedAmount.Micros + more},
	}
}

// payment creates and settles a charge in one commit, since a random walk seldom gets that far.
func (g *generator) payment() call {
	in := g.charge()
	in.AuthorizationID, in.Amount.Currency = g.grantable()
	available, _ := g.state.Available(context.Background(), in.AuthorizationID)
	in.Amount.Micros = min(available.Micros, pick[int64](g, 4, 12, 50))

	at := func(payment ledger.PaymentState) ledger.State {
		return ledger.State{Payment: payment, Fulfillment: in.Fulfillment}
	}
	parts := []model.Part{
		{Create: &in},
		{Move: &ledger.Transition{ChargeID: in.ID, From: at("reserved"), To: at("settling")}},
		{Move: &ledger.Transition{ChargeID: in.ID, From: at("settling"), To: at("settled")}},
	}
	return call1("Commit", commit, parts).writing(history(in.ID))
}

func (g *generator) refund() ledger.RefundInput {
	c := g.chargeAt(ledger.PaymentSettled)
	micros := g.near(pick(g, 1, 2, c.Amount.Micros/2, c.Amount.Micros))
	return ledger.RefundInput{
		ChargeID: c.ID, Key: g.name(g.labels), At: sometimes(g, 3, g.moment()),
		Amount: ledger.Money{Currency: spoilt(g, c.Amount.Currency, "", "CHF"), Micros: micros},
	}
}

func (g *generator) refundOutcome() ledger.RefundOutcome {
	in := ledger.RefundOutcome{
		ChargeID: g.chargeID(), Key: g.name(g.labels), Reference: sometimes(g, 2, g.name(g.labels)), At: sometimes(g, 3, g.moment()),
		State: spoilt(g, pick[ledger.RefundState](g, "succeeded", "succeeded", "succeeded", "rejected", "pending"), "", "failed"),
	}
	pending, _ := collected(stores.PendingRefunds)(g.state, context.Background(), start.AddDate(1, 0, 0))
	if len(pending) > 0 && !g.oneIn(5) {
		r := pick(g, pending...)
		in.ChargeID, in.Key = r.ChargeID, r.Key
	}
	return in
}

func (g *generator) chargeQuery() ledger.ChargeQuery {
	return ledger.ChargeQuery{
		Payer: sometimes(g, 3, g.name(g.labels)), AuthorizationID: sometimes(g, 3, g.authorizationID()),
		Since: sometimes(g, 2, g.moment()), Until: sometimes(g, 3, g.moment()),
	}
}

// amendment returns a part of a commit, and the read that shows what it did.
func (g *generator) amendment() (model.Part, call) {
	switch g.below(3) {
	case 0:
		in := g.grant()
		return model.Part{Grant: &in}, grants(in.AuthorizationID)
	case 1:
		in := g.refund()
		return model.Part{BeginRefund: &in}, refunds(in.ChargeID)
	}
	in := g.refundOutcome()
	return model.Part{FinishRefund: &in}, refunds(in.ChargeID)
}
