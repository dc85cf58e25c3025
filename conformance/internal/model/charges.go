package model

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/ledger"
)

type charge struct {
	ledger.Charge
	history []ledger.HistoryEntry
	sources []source // of its hold, in the order in which they were drawn
	refunds []ledger.Refund
}

// The states that each may move to, besides itself.
var (
	paymentMoves = map[ledger.PaymentState]string{
		"reserved":       "settling released",
		"settling":       "settled failed unknown",
		"settled":        "refund_pending",
		"refund_pending": "refunded unknown",
		"unknown":        "settled settling failed released refund_pending refunded",
		"failed":         "",
		"released":       "",
		"refunded":       "",
	}
	fulfillmentMoves = map[ledger.FulfillmentState]string{
		"pending":   "running failed",
		"running":   "completed failed",
		"completed": "",
		"failed":    "",
	}
)

func reachable[S ~string](moves map[S]string, from S) []S {
	states := []S{from}
	for to := range strings.FieldsSeq(moves[from]) {
		states = append(states, S(to))
	}
	return states
}

// Moves returns where each axis of a charge may go in one step. Staying put comes first.
func Moves(from ledger.State) ([]ledger.PaymentState, []ledger.FulfillmentState) {
	return reachable(paymentMoves, from.Payment), reachable(fulfillmentMoves, from.Fulfillment)
}

func isState(state ledger.State) bool {
	_, isPayment := paymentMoves[state.Payment]
	_, isFulfillment := fulfillmentMoves[state.Fulfillment]
	return isPayment && isFulfillment
}

func isOneOf[S ~string](value S, allowed ...S) bool { return slices.Contains(allowed, value) }

// isVoid reports whether the payer owes nothing for the charge, and never will.
func (c *charge) isVoid() bool { return isOneOf(c.State.Payment, "failed", "released", "refunded") }

func (c *charge) isConsumed() bool {
	return isOneOf(c.State.Payment, "settled", "refund_pending") || c.State.Payment == "unknown" && c.Pending == "refund"
}

// share returns what the charge adds to its authorization's totals.
func (c *charge) share() (reserved, consumed uint64) {
	switch {
	case c.isVoid():
		return 0, 0
	case c.isConsumed():
		return 0, uint64(c.Amount.Micros)
	}
	return uint64(c.ReservedAmount.Micros), 0
}

// usage is what some charges of one authorization add up to. Unsigned sums have room for one amount too many.
type usage struct {
	reserved, consumed uint64
	unreleased         bool
}

func (u usage) with(c *charge) usage {
	reserved, consumed := c.share()
	return usage{u.reserved + reserved, u.consumed + consumed, u.unreleased || c.State.Payment != "released"}
}

func (u usage) total() uint64 { return u.reserved + u.consumed }

// usageBeside counts afresh every other charge of c's authorization, where the core keeps running totals.
func (s *State) usageBeside(c *charge) (u usage) {
	for id, other := range s.charges {
		if id != c.ID && other.AuthorizationID == c.AuthorizationID {
			u = u.with(other)
		}
	}
	return u
}

// store records a new version of a charge, and the totals that follow from it.
func (s *State) store(c *charge, totals usage, currency string) ledger.Result {
	c.Version++
	c.history = append(slices.Clip(c.history), ledger.HistoryEntry{
		Version: c.Version, State: c.State, Pending: c.Pending, Amount: c.Amount, At: c.UpdatedAt,
	})
	a := *s.authorizations[c.AuthorizationID]
	a.Reserved = ledger.Money{Currency: currency, Micros: int64(totals.reserved)}
	a.Consumed = ledger.Money{Currency: currency, Micros: int64(totals.consumed)}
	a.UpdatedAt = c.UpdatedAt
	s.charges[c.ID], s.authorizations[a.ID] = c, &a
	return ledger.Result{Charge: c.Charge, Authorization: a}
}

func refusal(status ledger.Status, c *charge) error {
	if c == nil {
		return &ledger.RefusedError{Status: status}
	}
	return &ledger.RefusedError{Status: status, Charge: new(c.Charge)}
}

func refuse(status ledger.Status, c *charge) (ledger.Result, error) {
	return ledger.Result{}, refusal(status, c)
}

// CreateCharge is ledger.Ledger.CreateCharge.
func (s *State) CreateCharge(_ context.Context, in ledger.ChargeInput) (ledger.Result, error) {
	c := &charge{Charge: ledger.Charge{
		ID: in.ID, AuthorizationID: in.AuthorizationID, RequestID: in.RequestID, Resource: in.Resource, Payer: in.Payer,
		RequestHash: in.RequestHash, Flow: in.Flow, ReservedAmount: in.Amount, Amount: in.Amount,
		State: ledger.State{Payment: "reserved", Fulfillment: in.Fulfillment}, CreatedAt: s.at(in.At), UpdatedAt: s.at(in.At),
	}}
	if !areNames(in.ID, in.AuthorizationID, in.RequestID, in.Resource, in.Payer, in.Amount.Currency) ||
		!areOptionalNames(in.RequestHash) || !isOneOf(in.Flow, "authorization", "upfront", "escrow") || !isState(c.State) {
		return ledger.Result{}, ledger.ErrInvalidInput
	}
	a, before := s.authorizations[in.AuthorizationID], s.usageBeside(c)
	switch after := before.with(c); {
	case s.charges[in.ID] != nil:
		return refuse("exists", s.charges[in.ID])
	case a == nil:
		return refuse("missing", nil)
	case s.isRevoked(a.ID):
		return refuse("revoked", nil)
	case hasExpired(a.ExpiresAt, c.CreatedAt):
		return refuse("expired", nil)
	case in.Amount.Micros < 0:
		return ledger.Result{}, ledger.ErrInvalidAmount
	case (a.Limit != nil || before.total() > 0) && in.Amount.Currency != a.Reserved.Currency:
		return ledger.Result{}, ledger.ErrCurrencyMismatch
	case a.Kind == "single" && before.unreleased:
		return refuse("busy", nil)
	case a.Limit != nil && in.Amount.Micros > s.room(a, c.CreatedAt):
		return refuse("insufficient", nil)
	case after.total() > math.MaxInt64:
		return ledger.Result{}, ledger.ErrInvalidAmount
	default:
		c.sources = s.draw(a.ID, in.Amount.Micros, c.CreatedAt)
		return s.store(c, after, in.Amount.Currency), nil
	}
}

// TransitionCharge is ledger.Ledger.TransitionCharge.
func (s *State) TransitionCharge(_ context.Context, in ledger.Transition) (ledger.Result, error) {
	payments, fulfillments := Moves(in.From)
	old := s.charges[in.ChargeID]
	switch {
	case !isTransition(in):
		return ledger.Result{}, ledger.ErrInvalidInput
	case !isOneOf(in.To.Payment, payments...) || !isOneOf(in.To.Fulfillment, fulfillments...):
		return ledger.Result{}, ledger.ErrInvalidTransition
	case old == nil || old.State != in.From || in.IfVersion != 0 && in.IfVersion != old.Version:
		return refuse("conflict", old)
	case old.refunded("pending") > 0 && (in.To.Payment != "settled" || in.Amount != nil):
		return refuse("busy", old)
	}

	c := old.patched(in)
	c.UpdatedAt = s.at(in.At)
	others := s.usageBeside(c)
	after, currency := others.with(c), s.authorizations[c.AuthorizationID].Reserved.Currency
	counts := after.total() > others.total()
	switch {
	case c.Amount.Micros < 0:
		return ledger.Result{}, ledger.ErrInvalidAmount
	case c.Amount.Currency != old.Amount.Currency:
		return ledger.Result{}, ledger.ErrCurrencyMismatch
	case c.Amount.Micros > old.ReservedAmount.Micros, (old.isConsumed() || old.refunded("succeeded") > 0) && c.Amount.Micros > old.Amount.Micros:
		return ledger.Result{}, ledger.ErrInvalidAmount
	// A charge that takes up its hold again may find that others have used the room, or changed the currency.
	case counts && others.total() > 0 && c.Amount.Currency != currency:
		return ledger.Result{}, ledger.ErrCurrencyMismatch
	case after.total() > math.MaxInt64:
		return ledger.Result{}, ledger.ErrInvalidAmount
	case counts:
		currency = c.Amount.Currency
	}
	if in.AuthorizationData != nil {
		a := *s.authorizations[c.AuthorizationID]
		a.Data, _ = encode(in.AuthorizationData)
		s.authorizations[a.ID] = &a
	}
	return s.store(c, after, currency), nil
}

func isTransition(in ledger.Transition) bool {
	return areNames(in.ChargeID) && isState(in.From) && isState(in.To) && in.IfVersion >= 0 &&
		areOptionalNames(in.RefundReference, in.ResultRef) && isPayload(in.AuthorizationData) &&
		(in.Amount == nil || areNames(in.Amount.Currency)) &&
		(in.Pending == nil || isOneOf(*in.Pending, "", "settle", "refund")) &&
		(in.Settlement == nil || areNames(in.Settlement.Reference) && isPayload(in.Settlement.Details))
}

func (c *charge) patched(in ledger.Transition) *charge {
	next := *c
	next.State = in.To
	if in.Amount != nil {
		next.Amount = *in.Amount
	}
	if in.Pending != nil {
		next.Pending = *in.Pending
	}
	if in.Settlement != nil {
		details, _ := encode(in.Settlement.Details)
		next.Settlement = &ledger.Settlement{Reference: in.Settlement.Reference, Details: details}
	}
	if in.RefundReference != "" {
		next.RefundReference = in.RefundReference
	}
	if in.ResultRef != "" {
		next.ResultRef = in.ResultRef
	}
	return &next
}
