package model

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

// at returns a caller's time, or for a zero one the clock's, as it is stored.
func (s *State) at(given time.Time) time.Time {
	if given.IsZero() {
		return stored(s.Now)
	}
	return stored(given)
}

func isPayload(value any) bool {
	_, ok := encode(value)
	return ok
}

// OpenAuthorization is ledger.Ledger.OpenAuthorization.
func (s *State) OpenAuthorization(_ context.Context, in ledger.AuthorizationInput) (_ ledger.Authorization, created bool, _ error) {
	data, encodes := encode(in.Data)
	nothing := ledger.Money{Currency: "USD"}
	if in.Limit != nil {
		nothing.Currency = in.Limit.Currency
	}
	switch {
	case !encodes || !areNames(in.ID, in.Rail, in.Payer, nothing.Currency) || !areOptionalNames(in.QuoteID) ||
		!isOneOf(in.Kind, "single", "reusable") || in.Uncapped != (in.Limit == nil):
		return ledger.Authorization{}, false, ledger.ErrInvalidInput
	case in.Limit != nil && in.Limit.Micros < 0:
		return ledger.Authorization{}, false, ledger.ErrInvalidAmount
	case s.authorizations[in.ID] != nil:
		return *s.authorizations[in.ID], false, nil
	}
	a := ledger.Authorization{
		ID: in.ID, Rail: in.Rail, Payer: in.Payer, QuoteID: in.QuoteID, Kind: in.Kind, Limit: in.Limit, Data: data,
		Reserved: nothing, Consumed: nothing, ExpiresAt: stored(in.ExpiresAt), CreatedAt: s.at(in.At), UpdatedAt: s.at(in.At),
	}
	s.authorizations[in.ID] = &a
	return a, true, nil
}

func lookUp[T any](records map[string]*T, id string) (none T, _ error) {
	switch {
	case !areNames(id):
		return none, ledger.ErrInvalidInput
	case records[id] == nil:
		return none, ledger.ErrNotFound
	}
	return *records[id], nil
}

// GetAuthorization is ledger.Ledger.GetAuthorization.
func (s *State) GetAuthorization(_ context.Context, id string) (ledger.Authorization, error) {
	return lookUp(s.authorizations, id)
}

// ReplaceAuthorizationData is ledger.Ledger.ReplaceAuthorizationData.
func (s *State) ReplaceAuthorizationData(_ context.Context, id string, data any) error {
	text, encodes := encode(data)
	if !encodes || !areNames(id) {
		return ledger.ErrInvalidInput
	}
	if old := s.authorizations[id]; old != nil {
		a := *old
		a.Data, a.UpdatedAt = text, stored(s.Now)
		s.authorizations[id] = &a
	}
	return nil
}

// GetCharge is ledger.Ledger.GetCharge.
func (s *State) GetCharge(_ context.Context, id string) (ledger.Charge, error) {
	c, err := lookUp(s.charges, id)
	return c.Charge, err
}

// History is ledger.Ledger.History.
func (s *State) History(_ context.Context, id string) ([]ledger.HistoryEntry, error) {
	c, err := lookUp(s.charges, id)
	return c.history, err
}

// PendingCharges is ledger.Ledger.PendingCharges.
func (s *State) PendingCharges(_ context.Context, before time.Time) iter.Seq2[ledger.Charge, error] {
	var pending []*charge
	for _, c := range s.charges {
		terminal := c.isVoid() || c.State == ledger.State{Payment: "settled", Fulfillment: "completed"}
		if !terminal && c.UpdatedAt.Before(stored(before)) {
			pending = append(pending, c)
		}
	}
	slices.SortFunc(pending, func(a, b *charge) int { return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(b.ID, a.ID)) })
	return func(yield func(ledger.Charge, error) bool) {
		for _, c := range pending {
			if !yield(c.Charge, nil) {
				return
			}
		}
	}
}

// SpendSince is ledger.Ledger.SpendSince.
func (s *State) SpendSince(_ context.Context, payer string, since time.Time) (spend ledger.Spend, _ error) {
	if !areNames(payer) {
		return ledger.Spend{}, ledger.ErrInvalidInput
	}
	sums := map[string]int64{}
	for _, c := range s.charges {
		if c.Payer != payer || c.isVoid() || c.CreatedAt.Before(stored(since)) {
			continue
		}
		if c.Amount.Micros > math.MaxInt64-sums[c.Amount.Currency] {
			return ledger.Spend{}, ledger.ErrInvalidAmount
		}
		spend.Count++
		sums[c.Amount.Currency] += c.Amount.Micros
	}
	for _, currency := range slices.Sorted(maps.Keys(sums)) {
		spend.Totals = append(spend.Totals, ledger.Money{Currency: currency, Micros: sums[currency]})
	}
	return spend, nil
}

// Claim is ledger.Ledger.Claim.
func (s *State) Claim(_ context.Context, scope, key string, expiresAt time.Time) (bool, error) {
	if !areNames(scope, key) || expiresAt.IsZero() {
		return false, ledger.ErrInvalidInput
	}
	if s.claims[pair{scope, key}].After(stored(s.Now)) {
		return false, nil
	}
	s.claims[pair{scope, key}] = stored(expiresAt)
	return true, nil
}

// PurgeClaims is ledger.Ledger.PurgeClaims.
func (s *State) PurgeClaims(context.Context) (int64, error) {
	had := len(s.claims)
	maps.DeleteFunc(s.claims, func(_ pair, expiresAt time.Time) bool { return !expiresAt.After(stored(s.Now)) })
	return int64(had - len(s.claims)), nil
}

// Audit is ledger.Ledger.Audit. It never finds anything.
func (s *State) Audit(context.Context) (ledger.AuditReport, error) {
	return ledger.AuditReport{Authorizations: int64(len(s.authorizations)), Discrepancies: []ledger.Discrepancy{}}, nil
}
