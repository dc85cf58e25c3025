package model

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

func (c *charge) belongsTo(q ledger.ChargeQuery) bool {
	return isOneOf(q.Payer, "", c.Payer) && isOneOf(q.AuthorizationID, "", c.AuthorizationID)
}

func inPeriod(q ledger.ChargeQuery, at time.Time) bool {
	return !at.Before(q.Since) && (q.Until.IsZero() || at.Before(q.Until))
}

// Charges is ledger.Ledger.Charges.
func (s *State) Charges(_ context.Context, q ledger.ChargeQuery) iter.Seq2[ledger.Charge, error] {
	if !areOptionalNames(q.Payer, q.AuthorizationID) {
		return yielding[ledger.Charge](nil, ledger.ErrInvalidInput)
	}
	var found []ledger.Charge
	for _, c := range s.charges {
		if c.belongsTo(q) && inPeriod(q, c.CreatedAt) {
			found = append(found, c.Charge)
		}
	}
	slices.SortFunc(found, func(a, b ledger.Charge) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return yielding(found, nil)
}

// movement is a payment or a refund.
type movement struct {
	at       time.Time
	amount   ledger.Money
	isRefund bool
}

func (c *charge) movements() (all []movement) {
	if c.isConsumed() || c.State.Payment == "refunded" {
		paid := ledger.Money{Currency: c.Amount.Currency, Micros: c.Amount.Micros + c.refunded("succeeded")}
		all = append(all, movement{c.CreatedAt, paid, false})
	}
	for _, r := range c.refunds {
		if r.State == "succeeded" {
			all = append(all, movement{r.UpdatedAt, r.Amount, true})
		}
	}
	first := slices.IndexFunc(c.history, func(h ledger.HistoryEntry) bool { return h.State.Payment == "refunded" })
	if first >= 0 && c.Amount.Micros > 0 {
		all = append(all, movement{c.history[first].At, c.Amount, true})
	}
	return all
}

// DailyTotals is ledger.Ledger.DailyTotals.
func (s *State) DailyTotals(_ context.Context, q ledger.ChargeQuery) ([]ledger.DayTotal, error) {
	if !areOptionalNames(q.Payer, q.AuthorizationID) {
		return nil, ledger.ErrInvalidInput
	}
	var totals []ledger.DayTotal
	for _, c := range s.charges {
		for _, m := range c.movements() {
			if !c.belongsTo(q) || !inPeriod(q, m.at) {
				continue
			}
			day, nothing := m.at.Truncate(24*time.Hour), ledger.Money{Currency: m.amount.Currency}
			i := slices.IndexFunc(totals, func(t ledger.DayTotal) bool { return t.Day.Equal(day) && t.Charged.Currency == nothing.Currency })
			if i < 0 {
				i = len(totals)
				totals = append(totals, ledger.DayTotal{Day: day, Charged: nothing, Refunded: nothing})
			}
			count, sum := &totals[i].Charges, &totals[i].Charged.Micros
			if m.isRefund {
				count, sum = &totals[i].Refunds, &totals[i].Refunded.Micros
			}
			if m.amount.Micros > math.MaxInt64-*sum {
				return nil, ledger.ErrInvalidAmount
			}
			*count++
			*sum += m.amount.Micros
		}
	}
	slices.SortFunc(totals, func(a, b ledger.DayTotal) int {
		return cmp.Or(a.Day.Compare(b.Day), cmp.Compare(a.Charged.Currency, b.Charged.Currency))
	})
	return totals, nil
}
