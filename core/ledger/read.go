package ledger

import (
	"context"
	"fmt"
	"iter"
	"math/big"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
)

const (
	getChargeSQL = `SELECT ` + chargeColumns + ` FROM {charges} AS c WHERE c.id = ?`

	// A charge whose history was pruned gives one row of NULLs.
	historySQL = `
		SELECT t.version, t.payment, t.fulfillment, t.pending, c.currency, CAST(t.amount_micros AS TEXT) AS amount_text, t.at
		FROM {charges} AS c LEFT JOIN {charge_transitions} AS t ON t.charge_id = c.id
		WHERE c.id = ? ORDER BY t.version`

	pendingSQL = `
		SELECT ` + chargeColumns + ` FROM {charges} AS c
		WHERE <not terminal> AND (c.updated_at, c.id) < (CAST(? AS BIGINT), ?)
		ORDER BY c.updated_at DESC, c.id DESC LIMIT CAST(? AS BIGINT)`
	pendingPageRows = 200
)

var spendSQL = `
	SELECT currency, count(*) AS charges, ` + wideSumSQL("amount_micros", "amount") + ` FROM {charges}
	WHERE payer = ? AND created_at >= CAST(? AS BIGINT) AND NOT <counts toward neither>
	GROUP BY currency ORDER BY currency`

// wideSumSQL is two columns for readWideSum. Summing the high and low 32 bits apart cannot overflow, as SQLite's sum can.
func wideSumSQL(micros, name string) string {
	return fmt.Sprintf(`CAST(coalesce(sum((%[1]s) >> 32), 0) AS TEXT) AS %[2]s_high,
		CAST(coalesce(sum((%[1]s) & 4294967295), 0) AS TEXT) AS %[2]s_low`, micros, name)
}

func readWideSum(r *row.Reader) *big.Int {
	sum := big.NewInt(r.Int())
	return sum.Lsh(sum, 32).Add(sum, big.NewInt(r.Int()))
}

// HistoryEntry is a charge as one write left it.
type HistoryEntry struct {
	Version int64     `json:"version"`
	State   State     `json:"state"`
	Pending Operation `json:"pending,omitempty"`
	Amount  Money     `json:"amount"`
	At      time.Time `json:"at"`
}

// Spend is what a payer has been charged.
type Spend struct {
	Count  int64   `json:"count"`  // of charges, in all currencies
	Totals []Money `json:"totals"` // one for each currency, in order of its code
}

// GetCharge returns a charge, or [ErrNotFound].
func (l *Ledger) GetCharge(ctx context.Context, id string) (Charge, error) {
	return getByID(ctx, l, "charge", readCharge, l.sql.getCharge, id)
}

func getByID[T any](ctx context.Context, l *Ledger, what string, decode func(*row.Reader) T, sql, id string) (T, error) {
	found, err := selectByID(ctx, l, what, decode, sql, id)
	if err != nil {
		var none T
		return none, err
	}
	return found[0], nil
}

// selectByID returns at least one row, or an error.
func selectByID[T any](ctx context.Context, l *Ledger, what string, decode func(*row.Reader) T, sql, id string) ([]T, error) {
	if err := invalid(check.Name("the "+what+" ID", id)); err != nil {
		return nil, err
	}
	found, err := selectAll(ctx, l, decode, sql, id)
	if err == nil && len(found) == 0 {
		return nil, fmt.Errorf("%w: %s %q", ErrNotFound, what, id)
	}
	return found, err
}

// History returns a charge's creation and each of its transitions, in order,
// or [ErrNotFound] if there is no such charge.
func (l *Ledger) History(ctx context.Context, chargeID string) ([]HistoryEntry, error) {
	entries, err := selectByID(ctx, l, "charge", readHistoryEntry, l.sql.history, chargeID)
	if err == nil && entries[0].Version == 0 {
		return []HistoryEntry{}, nil
	}
	return entries, err
}

func readHistoryEntry(r *row.Reader) (e HistoryEntry) {
	if !r.Null() {
		e.Version = r.Int()
		e.State, e.Pending = readState(r)
		e.Amount, e.At = Money{r.Text(), r.Int()}, r.Time()
	}
	return e
}

// PendingCharges yields the charges that are not terminal and were last updated
// strictly before a time: the latest first, then by descending ID. It reads in
// pages, so the loop may write to the ledger. An error is yielded last.
func (l *Ledger) PendingCharges(ctx context.Context, before time.Time) iter.Seq2[Charge, error] {
	return func(yield func(Charge, error) bool) {
		// No ID sorts before the empty one, so the first page starts a millisecond earlier.
		for at, id := boundMillis(before), ""; ; {
			page, err := selectAll(ctx, l, readCharge, l.sql.pending, at, id, int64(pendingPageRows))
			if err != nil {
				yield(Charge{}, err)
				return
			}
			for _, c := range page {
				at, id = c.UpdatedAt.UnixMilli(), c.ID
				l.rememberLink(c.ID, c.AuthorizationID)
				if !yield(c, nil) {
					return
				}
			}
			if len(page) < pendingPageRows {
				return
			}
		}
	}
}

// SpendSince sums the current amounts of a payer's charges created at or after
// a time, across authorizations. Charges in flight count; failed, released and
// refunded ones do not. A sum above 2^63-1 micros is [ErrInvalidAmount].
func (l *Ledger) SpendSince(ctx context.Context, payer string, since time.Time) (Spend, error) {
	if err := invalid(check.Name("payer", payer)); err != nil {
		return Spend{}, err
	}
	var count int64
	var overflow error
	totals, err := selectAll(ctx, l, func(r *row.Reader) Money {
		currency := r.Text()
		count += r.Int()
		sum := readWideSum(r)
		if !sum.IsInt64() {
			overflow = fmt.Errorf("%w: the spend in %q is %d micros, above 2^63-1", ErrInvalidAmount, currency, sum)
		}
		return Money{currency, sum.Int64()}
	}, l.sql.spend, payer, boundMillis(since))
	switch {
	case err != nil:
		return Spend{}, err
	case overflow != nil:
		return Spend{}, overflow
	}
	return Spend{count, totals}, nil
}

// boundMillis takes any time as the bound of a search, even one whose milliseconds would overflow.
func boundMillis(t time.Time) int64 {
	switch {
	case t.Before(firstTime):
		t = firstTime
	case t.After(endOfTime):
		t = endOfTime
	}
	return t.UnixMilli()
}
