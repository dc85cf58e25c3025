package ledger

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math/big"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

var getChargeSQL = catalog.Add("get a charge", `
	SELECT `+chargeColumns+`
	FROM {charges} AS c WHERE c.id = :id`)

// A charge whose history was pruned gives one row of NULLs.
var historySQL = catalog.Add("history", `
	SELECT t.version, t.payment, t.fulfillment, t.pending, c.currency, CAST(t.amount_micros AS TEXT) AS amount_text, t.at
	FROM {charges} AS c LEFT JOIN {charge_transitions} AS t ON t.charge_id = c.id
	WHERE c.id = :id ORDER BY t.version`)

var pendingChargesSQL = catalog.Add("pending charges", `
	SELECT `+chargeColumns+`
	FROM {charges} AS c
	WHERE `+notTerminalSQL+`
		AND (c.updated_at, c.id) < (CAST(:at AS BIGINT), :id)
	ORDER BY c.updated_at DESC, c.id DESC LIMIT CAST(:limit AS BIGINT)`)

var spendSQL = catalog.Add("spend", `
	SELECT currency, count(*) AS charges,
		`+wideSumSQL("amount_micros", "amount")+`
	FROM {charges}
	WHERE payer = :payer AND created_at >= CAST(:since AS BIGINT) AND NOT `+countsSQL(neither, "payment", "pending")+`
	GROUP BY currency ORDER BY currency`)

// pageRows is how many records an iterator reads at a time.
const pageRows = 200

// paged yields the rows of a query that takes a :limit. After each page,
// advance sets the arguments that make the next one start after its last row.
func paged[T any](
	ctx context.Context, l *Ledger, decode func(*row.Reader) T, query *sqltext.Template, first sqltext.Args, advance func(sqltext.Args, T),
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		args := maps.Clone(first)
		args["limit"] = pageRows
		for {
			page, err := selectAll(ctx, l, decode, query, args)
			if err != nil {
				failed[T](err)(yield)
				return
			}
			for _, record := range page {
				if !yield(record, nil) {
					return
				}
			}
			if len(page) < pageRows {
				return
			}
			advance(args, page[len(page)-1])
		}
	}
}

// failed yields nothing but an error.
func failed[T any](err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		yield(none, err)
	}
}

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
func (l *Ledger) GetCharge(ctx context.Context, id string) (_ Charge, err error) {
	ctx, observed := l.observe(ctx, "ledger.GetCharge")
	defer observed.End(&err)

	return getByID(ctx, l, "charge", readCharge, getChargeSQL, id, sqltext.Args{})
}

// getByID returns the first row of selectByID.
func getByID[T any](ctx context.Context, l *Ledger, what string, decode func(*row.Reader) T, query *sqltext.Template, id string, args sqltext.Args) (T, error) {
	found, err := selectByID(ctx, l, what, decode, query, id, args)
	if err != nil {
		var none T
		return none, err
	}
	return found[0], nil
}

// selectByID returns at least one row of a query that takes an :id and args, or an error.
func selectByID[T any](ctx context.Context, l *Ledger, what string, decode func(*row.Reader) T, query *sqltext.Template, id string, args sqltext.Args) ([]T, error) {
	if err := invalid(check.Name("the "+what+" ID", id)); err != nil {
		return nil, err
	}
	args["id"] = id
	found, err := selectAll(ctx, l, decode, query, args)
	if err == nil && len(found) == 0 {
		return nil, fmt.Errorf("%w: %s %q", ErrNotFound, what, id)
	}
	return found, err
}

// History returns a charge's creation and each of its transitions, in order,
// or [ErrNotFound] if there is no such charge.
func (l *Ledger) History(ctx context.Context, chargeID string) (_ []HistoryEntry, err error) {
	ctx, observed := l.observe(ctx, "ledger.History")
	defer observed.End(&err)

	entries, err := selectByID(ctx, l, "charge", readHistoryEntry, historySQL, chargeID, sqltext.Args{})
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
	decode := func(r *row.Reader) Charge {
		c := readCharge(r)
		l.noteCharge(&c)
		return c
	}
	// No ID sorts before the empty one, so the first page starts a millisecond earlier.
	first := sqltext.Args{"at": boundMillis(before), "id": ""}
	return paged(ctx, l, decode, pendingChargesSQL, first, func(args sqltext.Args, last Charge) {
		args["at"], args["id"] = last.UpdatedAt.UnixMilli(), last.ID
	})
}

// SpendSince sums the current amounts of a payer's charges created at or after
// a time, across authorizations. Charges in flight count; failed, released and
// refunded ones do not. A sum above 2^63-1 micros is [ErrInvalidAmount].
func (l *Ledger) SpendSince(ctx context.Context, payer string, since time.Time) (_ Spend, err error) {
	ctx, observed := l.observe(ctx, "ledger.SpendSince")
	defer observed.End(&err)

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
	}, spendSQL, sqltext.Args{"payer": payer, "since": boundMillis(since)})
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
