package model

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

// refunded returns the sum of the charge's partial refunds in one state.
func (c *charge) refunded(state ledger.RefundState) (micros int64) {
	for _, r := range c.refunds {
		if r.State == state {
			micros += r.Amount.Micros
		}
	}
	return micros
}

func (c *charge) findRefund(key string) int {
	return slices.IndexFunc(c.refunds, func(r ledger.Refund) bool { return r.Key == key })
}

// BeginRefund is ledger.Ledger.BeginRefund.
func (s *State) BeginRefund(_ context.Context, in ledger.RefundInput) (ledger.RefundResult, error) {
	var none ledger.RefundResult
	old := s.charges[in.ChargeID]
	switch {
	case !areNames(in.ChargeID, in.Key, in.Amount.Currency):
		return none, ledger.ErrInvalidInput
	case in.Amount.Micros <= 0:
		return none, ledger.ErrInvalidAmount
	case old == nil:
		return none, refusal("conflict", nil)
	case in.Amount.Currency != old.Amount.Currency:
		return none, ledger.ErrCurrencyMismatch
	}
	known := old.findRefund(in.Key)
	switch {
	case known >= 0 && old.refunds[known].Amount == in.Amount:
		return ledger.RefundResult{Refund: old.refunds[known], Charge: old.Charge}, nil
	case known >= 0:
		return none, refusal("exists", old)
	case old.State.Payment != "settled":
		return none, refusal("conflict", old)
	case in.Amount.Micros > old.Amount.Micros-old.refunded("pending"):
		return none, ledger.ErrInvalidAmount
	}

	at := s.at(in.At)
	refund := ledger.Refund{ChargeID: in.ChargeID, Key: in.Key, Amount: in.Amount, State: "pending", CreatedAt: at, UpdatedAt: at}
	c := *old
	c.refunds = append(slices.Clone(c.refunds), refund)
	slices.SortFunc(c.refunds, func(a, b ledger.Refund) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Key, b.Key))
	})
	s.charges[c.ID] = &c
	s.touch(c.AuthorizationID, at)
	return ledger.RefundResult{Refund: refund, Charge: c.Charge, Changed: true}, nil
}

// FinishRefund is ledger.Ledger.FinishRefund.
func (s *State) FinishRefund(_ context.Context, in ledger.RefundOutcome) (ledger.RefundResult, error) {
	old := s.charges[in.ChargeID]
	switch {
	case !areNames(in.ChargeID, in.Key) || !areOptionalNames(in.Reference) || !isOneOf(in.State, "pending", "succeeded", "rejected"):
		return ledger.RefundResult{}, ledger.ErrInvalidInput
	case old == nil || old.findRefund(in.Key) < 0:
		return ledger.RefundResult{}, ledger.ErrNotFound
	}
	c := *old
	c.refunds = slices.Clone(c.refunds)
	refund := &c.refunds[c.findRefund(in.Key)]
	reference := cmp.Or(in.Reference, refund.Reference)
	ended := refund.State != "pending"
	switch {
	case ended && !isOneOf(in.State, "pending", refund.State):
		return ledger.RefundResult{}, refusal("conflict", old)
	case ended, in.State == "pending" && reference == refund.Reference:
		return ledger.RefundResult{Refund: *refund, Charge: c.Charge}, nil
	}

	refund.State, refund.Reference, refund.UpdatedAt = in.State, reference, s.at(in.At)
	s.charges[c.ID] = &c
	s.touch(c.AuthorizationID, refund.UpdatedAt)
	if in.State == "succeeded" {
		c.Amount.Micros -= refund.Amount.Micros
		c.UpdatedAt = refund.UpdatedAt
		if c.Amount.Micros == 0 {
			c.State.Payment = "refunded"
		}
		s.store(&c, s.usageBeside(&c).with(&c), c.Amount.Currency)
	}
	return ledger.RefundResult{Refund: *refund, Charge: c.Charge, Changed: true}, nil
}

// Refunds is ledger.Ledger.Refunds.
func (s *State) Refunds(_ context.Context, chargeID string) ([]ledger.Refund, error) {
	if !areNames(chargeID) {
		return nil, ledger.ErrInvalidInput
	}
	c, _ := lookUp(s.charges, chargeID)
	return c.refunds, nil
}

// PendingRefunds is ledger.Ledger.PendingRefunds.
func (s *State) PendingRefunds(_ context.Context, before time.Time) iter.Seq2[ledger.Refund, error] {
	var pending []ledger.Refund
	for _, c := range s.charges {
		for _, r := range c.refunds {
			if r.State == "pending" && r.UpdatedAt.Before(stored(before)) {
				pending = append(pending, r)
			}
		}
	}
	slices.SortFunc(pending, func(a, b ledger.Refund) int {
		return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(b.ChargeID, a.ChargeID), cmp.Compare(b.Key, a.Key))
	})
	return yielding(pending, nil)
}
