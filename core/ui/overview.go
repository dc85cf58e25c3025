package ui

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/query"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/stats"
)

type overviewPage struct {
	Log    *stats.Log    // or nil
	Ledger *stats.Ledger // or nil
	Chart  chart
	Stuck  int // consumers with a failure or parked events
}

func (h *handler) readStats(ctx context.Context) (stats.Report, error) {
	return stats.Read(ctx, h.db, stats.Options{TablePrefix: string(h.prefix), Quick: true})
}

func (h *handler) overview(ctx context.Context, _ url.Values) (string, any, error) {
	report, err := h.readStats(ctx)
	if err != nil {
		return "", nil, err
	}
	if len(report.Logs)+len(report.Ledgers) == 0 {
		return "", nil, h.missing("event log or ledger", "Start with 'daybook append', or open a store in your program.", core.ErrNoSchema)
	}
	var p overviewPage
	if len(report.Ledgers) > 0 {
		p.Ledger = &report.Ledgers[0]
	}
	if len(report.Logs) > 0 {
		p.Log = &report.Logs[0]
		for _, c := range p.Log.Consumers {
			if c.FailedToID > 0 || c.Parked > 0 {
				p.Stuck++
			}
		}
		p.Chart, err = h.readChart(ctx, p.Log.LastID)
	}
	return "Overview", p, err
}

const (
	// maxSamples is how many events the chart is drawn from. A shorter log is read whole.
	maxSamples = 10_000
	maxBars    = 90
	barHeight  = 100
)

// chart is the stored events by their own times.
type chart struct {
	Bars       []bar
	Period     string // of one bar
	From, To   time.Time
	Most       int64 // events in a bar
	SampledOne int64 // in so many
}

type bar struct {
	Start       time.Time
	Events      int64
	Top, Height int64
}

var sampleSQL = catalog.Add("the times of a sample of events", `
	SELECT created_at FROM (
		SELECT (SELECT e.created_at FROM {events} AS e WHERE e.id = sample.id) AS created_at FROM :sample(id BIGINT) AS sample
	) AS times`)

// readChart looks events up at even distances through the log, and lets each stand for those between.
func (h *handler) readChart(ctx context.Context, lastID int64) (chart, error) {
	if lastID == 0 {
		return chart{}, nil
	}
	stride := (lastID + maxSamples - 1) / maxSamples
	ids := sqltext.NewList("id")
	for id := lastID; id > 0; id -= stride {
		ids.Add(id)
	}
	var times []int64
	_, err := query.All(ctx, h.source, sampleSQL, sqltext.Args{"sample": ids}, func(r *row.Reader) struct{} {
		if !r.Null() { // An event that has been removed has none.
			times = append(times, r.Int())
		}
		return struct{}{}
	})
	if err != nil || len(times) == 0 {
		return chart{}, err
	}
	return drawChart(times, stride), nil
}

const day = 24 * time.Hour

var periods = []struct {
	name   string
	length time.Duration
}{
	{"a second", time.Second}, {"10 seconds", 10 * time.Second}, {"a minute", time.Minute}, {"10 minutes", 10 * time.Minute},
	{"an hour", time.Hour}, {"6 hours", 6 * time.Hour}, {"a day", day}, {"a week", 7 * day}, {"30 days", 30 * day},
	{"a year", 8766 * time.Hour}, {"10 years", 87_660 * time.Hour}, {"200 years", 1_753_200 * time.Hour},
}

// drawChart takes times in Unix milliseconds, each of which stands for weight events.
func drawChart(times []int64, weight int64) chart {
	first, last := slices.Min(times), slices.Max(times)
	c := chart{SampledOne: weight}
	var width int64
	for _, period := range periods {
		c.Period, width = period.name, period.length.Milliseconds()
		if (last-first)/width < maxBars-1 {
			break
		}
	}
	start := first - (first%width+width)%width
	c.Bars = make([]bar, min(max((last-start)/width+1, 1), maxBars))
	for _, t := range times {
		b := &c.Bars[min(max((t-start)/width, 0), int64(len(c.Bars)-1))]
		b.Events += weight
		c.Most = max(c.Most, b.Events)
	}
	for i := range c.Bars {
		b := &c.Bars[i]
		b.Start = time.UnixMilli(start + int64(i)*width)
		b.Height = (b.Events*barHeight + c.Most - 1) / c.Most
		b.Top = barHeight - b.Height
	}
	c.From, c.To = time.UnixMilli(first), time.UnixMilli(last)
	return c
}

// maxParked is how many parked events the consumers' view lists.
const maxParked = 100

type consumersPage struct {
	Consumers  []stats.Consumer
	Parked     []parkedRow
	MoreParked bool
}

type parkedRow struct {
	Worker, AssetID, Error string
	EventID, Attempts      int64
}

var parkedSQL = catalog.Add("the oldest parked events", `
	SELECT worker, asset_id, error, event_id, attempts FROM {event_backlog} WHERE error IS NOT NULL
	ORDER BY event_id, worker LIMIT CAST(:limit AS BIGINT)`)

func (h *handler) consumers(ctx context.Context, _ url.Values) (string, any, error) {
	if _, err := h.openLog(ctx); err != nil {
		return "", nil, err
	}
	report, err := h.readStats(ctx)
	if err != nil {
		return "", nil, err
	}
	if len(report.Logs) == 0 {
		return "", nil, &problem{http.StatusServiceUnavailable, "The event log is gone", "Its tables have been dropped. Restore them, then reload this page."}
	}
	p := consumersPage{Consumers: report.Logs[0].Consumers}
	if slices.ContainsFunc(p.Consumers, func(c stats.Consumer) bool { return c.Parked > 0 }) {
		p.Parked, err = query.All(ctx, h.source, parkedSQL, sqltext.Args{"limit": maxParked + 1}, func(r *row.Reader) parkedRow {
			return parkedRow{r.Text(), r.Text(), r.Text(), r.Int(), r.Int()}
		})
	}
	if len(p.Parked) > maxParked {
		p.Parked, p.MoreParked = p.Parked[:maxParked], true
	}
	return "Consumers", p, err
}
