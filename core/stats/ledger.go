package stats

import (
	"context"
	"time"

	"github.com/daybook/daybook/core/internal/query"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/ledger"
)

// Ledger is the figures of a payment ledger.
type Ledger struct {
	Store
	Totals     *Totals    `json:"totals,omitempty"` // nil in a quick report
	Unfinished Unfinished `json:"unfinished"`
}

// Totals counts a ledger's records.
type Totals struct {
	Authorizations int64 `json:"authorizations"`
	Charges        int64 `json:"charges"`
	ChargesPerHour int64 `json:"chargesPerHour"` // those created in the last hour
}

// Unfinished counts the charges that have not reached a final state, by how long
// ago they last changed. Each is in one field only. Old ones need reconciling.
type Unfinished struct {
	UnderMinute int64 `json:"underMinute"`
	UnderHour   int64 `json:"underHour"`
	UnderDay    int64 `json:"underDay"`
	Older       int64 `json:"older"`

	OldestAt time.Time `json:"oldestAt,omitzero"` // the earliest of those changes
}

var (
	// The condition is that of format 1's index of pending charges, word for word, so that the index is used.
	unfinishedSQL = catalog.Add("unfinished charges by age", `
		SELECT count(CASE WHEN updated_at > CAST(:minute_ago AS BIGINT) THEN 1 END) AS within_minute,
			count(CASE WHEN updated_at > CAST(:hour_ago AS BIGINT) THEN 1 END) AS within_hour,
			count(CASE WHEN updated_at > CAST(:day_ago AS BIGINT) THEN 1 END) AS within_day,
			count(*) AS unfinished, min(updated_at) AS oldest_at
		FROM {charges}
		WHERE NOT ((payment = 'failed' OR payment = 'refunded' OR payment = 'released') OR payment = 'settled' AND fulfillment = 'completed')`)

	totalsSQL = catalog.Add("the ledger's totals", `
		SELECT (SELECT count(*) FROM {authorizations}) AS authorizations, count(*) AS charges,
			count(CASE WHEN created_at > CAST(:hour_ago AS BIGINT) AND created_at <= CAST(:now AS BIGINT) THEN 1 END) AS of_the_hour
		FROM {charges}`)
)

func (s *survey) readLedger(ctx context.Context, prefix sqltext.Prefix) (Ledger, error) {
	opts := ledger.Options{TablePrefix: string(prefix), NoCreate: true}
	_, openErr := ledger.Open(ctx, s.db, opts)
	common, err := s.readStore(ctx, ledger.Tables(opts), openErr)
	l := Ledger{Store: common}
	if err != nil || common.Problem != "" {
		return l, err
	}

	ago := func(d time.Duration) int64 { return s.now.Add(-d).UnixMilli() }
	args := sqltext.Args{"now": ago(0), "minute_ago": ago(time.Minute), "hour_ago": ago(time.Hour), "day_ago": ago(24 * time.Hour)}
	source := s.source(prefix)
	err = query.One(ctx, source, unfinishedSQL, args, func(r *row.Reader) {
		minute, hour, day, all := r.Int(), r.Int(), r.Int(), r.Int()
		l.Unfinished = Unfinished{UnderMinute: minute, UnderHour: hour - minute, UnderDay: day - hour, Older: all - day}
		if !r.Null() {
			l.Unfinished.OldestAt = r.Time()
		}
	})
	if err == nil && !s.opts.Quick {
		err = query.One(ctx, source, totalsSQL, args, func(r *row.Reader) { l.Totals = &Totals{r.Int(), r.Int(), r.Int()} })
	}
	return l, err
}
