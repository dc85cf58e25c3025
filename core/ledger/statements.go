package ledger

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// ownerSQL follows a condition on charges c. An authorization has fewer charges
// than its payer, so where both are given, "|| ”" keeps the planner on its index.
// Only where neither is given does the query name the condition of the index by time.
const ownerSQL = `
			{if authorization} AND c.authorization_id = :authorization {end}
			{if payer} AND c.payer {if authorization} || '' {end} = :payer {end}
			{if not payer}{if not authorization} AND c.id <> '' {end}{end}`

// A page starts after the charge (:at, :id).
//
// PostgreSQL sorts all of an owner's charges if it expects fewer than the limit. A
// limit that it cannot see makes it follow the index. The payer's index lacks the ID,
// though, so there the page's end is found first, and only the page is sorted.
var chargesSQL = catalog.Add("charges", `
	SELECT `+chargeColumns+`
	FROM {charges} AS c
	WHERE (c.created_at, c.id) > (CAST(:at AS BIGINT), :id) AND c.created_at < CAST(:until AS BIGINT)`+ownerSQL+`
		{if ArrayLists}{if payer}{if not authorization}
			AND c.created_at <= coalesce((
				SELECT created_at FROM {charges} WHERE payer = :payer AND created_at > CAST(:at AS BIGINT)
				ORDER BY created_at LIMIT 1 OFFSET (SELECT CAST(:limit AS BIGINT))
			), CAST(:until AS BIGINT))
		{end}{end}{end}
	ORDER BY c.created_at, c.id LIMIT (SELECT CAST(:limit AS BIGINT))`)

// Days count from the year 1, so that no division is of a negative number.
var dailyTotalsSQL = catalog.Add("daily totals", `
	SELECT (at + 62135596800000) / 86400000 AS day, currency,
		count(charged) AS charges, `+wideSumSQL("charged", "charged")+`,
		count(refunded) AS refunds, `+wideSumSQL("refunded", "refunded")+`
	FROM (
		-- What each charge paid, before any of it was refunded.
		SELECT c.created_at AS at, c.currency, c.amount_micros
			{if migrated}
				+ (SELECT CAST(coalesce(sum(r.amount_micros), 0) AS BIGINT) FROM {ledger_refunds} AS r WHERE r.charge_id = c.id AND r.state = 'succeeded')
			{end} AS charged, CAST(NULL AS BIGINT) AS refunded
		FROM {charges} AS c
		WHERE c.created_at >= CAST(:since AS BIGINT) AND c.created_at < CAST(:until AS BIGINT)
			AND (c.payment = 'refunded' OR `+isConsumedSQL+`)`+ownerSQL+`
		UNION ALL
		-- Whole refunds. The charge may have been updated since, so the history has the time.
		SELECT coalesce((
				SELECT h.at FROM {charge_transitions} AS h WHERE h.charge_id = c.id AND h.payment = 'refunded' ORDER BY h.version LIMIT 1
			), c.updated_at),
			c.currency, NULL, c.amount_micros
		FROM {charges} AS c
		WHERE c.payment = 'refunded' AND c.amount_micros > 0`+ownerSQL+`
		{if migrated}
			UNION ALL
			SELECT r.updated_at, c.currency, NULL, r.amount_micros
			FROM {ledger_refunds} AS r CROSS JOIN {charges} AS c
			WHERE r.state = 'succeeded' AND r.updated_at >= CAST(:since AS BIGINT) AND r.updated_at < CAST(:until AS BIGINT)
				AND c.id = r.charge_id`+ownerSQL+`
		{end}
	) AS entries
	WHERE at >= CAST(:since AS BIGINT) AND at < CAST(:until AS BIGINT)
	GROUP BY 1, 2 ORDER BY 1, 2`)

// ChargeQuery selects charges. All that is set must hold, and the zero value selects every charge.
type ChargeQuery struct {
	Payer, AuthorizationID string
	Since, Until           time.Time // of creation; Since is inclusive, Until exclusive
}

func (q ChargeQuery) args() (sqltext.Args, error) {
	until := q.Until
	if until.IsZero() {
		until = endOfTime
	}
	args := sqltext.Args{"payer": q.Payer, "authorization": q.AuthorizationID, "since": ceilMillis(q.Since), "until": ceilMillis(until)}
	return args, invalid(check.OptionalName("Payer", q.Payer), check.OptionalName("AuthorizationID", q.AuthorizationID))
}

// ceilMillis returns the first time that can be stored and is not before t.
func ceilMillis(t time.Time) int64 { return boundMillis(t.Add(time.Millisecond - 1)) }

// Charges yields the charges that q selects, in whatever state: the oldest first,
// then by ID. It reads in pages from an index, so the loop may write to the
// ledger. An error is yielded last.
func (l *Ledger) Charges(ctx context.Context, q ChargeQuery) iter.Seq2[Charge, error] {
	first, err := q.args()
	if err != nil {
		return failed[Charge](err)
	}
	first["at"], first["id"] = first["since"], ""
	return paged(ctx, l, readCharge, chargesSQL, first, func(args sqltext.Args, last Charge) {
		args["at"], args["id"] = last.CreatedAt.UnixMilli(), last.ID
	})
}

// DayTotal is the money that moved on one day, in one currency.
type DayTotal struct {
	Day      time.Time `json:"day"`      // its start, in UTC
	Charges  int64     `json:"charges"`  // created on that day, and paid
	Charged  Money     `json:"charged"`  // what they paid, before any refund
	Refunds  int64     `json:"refunds"`  // whole or partial, that succeeded on that day
	Refunded Money     `json:"refunded"` // what they returned
}

// DailyTotals sums the payments and refunds of the payer and authorization in q,
// by day in UTC and then by currency. A charge counts on the day of its creation,
// once it is paid. A refund counts on its own day, if that is within the period,
// however old its charge is. A sum above 2^63-1 micros is [ErrInvalidAmount].
func (l *Ledger) DailyTotals(ctx context.Context, q ChargeQuery) (_ []DayTotal, err error) {
	ctx, observed := l.observe(ctx, "ledger.DailyTotals")
	defer observed.End(&err)

	args, err := q.args()
	if err != nil {
		return nil, err
	}
	args["migrated"], err = l.findFormat2Tables(ctx)
	if err != nil {
		return nil, err
	}
	var overflow error
	totals, err := selectAll(ctx, l, func(r *row.Reader) DayTotal {
		day := firstTime.AddDate(0, 0, int(r.Int()))
		currency := r.Text()
		charges, charged := r.Int(), readWideSum(r)
		refunds, refunded := r.Int(), readWideSum(r)
		if !charged.IsInt64() || !refunded.IsInt64() {
			overflow = fmt.Errorf("%w: a total in %q on %s is above 2^63-1 micros", ErrInvalidAmount, currency, day.Format(time.DateOnly))
		}
		return DayTotal{day, charges, Money{currency, charged.Int64()}, refunds, Money{currency, refunded.Int64()}}
	}, dailyTotalsSQL, args)
	if overflow != nil {
		return nil, overflow
	}
	return totals, err
}
