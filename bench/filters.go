package main

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/workload"
)

func init() {
	register(upkeep, onRequest, func(s scale) []workload.Workload {
		size := max(s.of(1_000_000), 10*rareEvents)
		return []workload.Workload{
			findingAtScale("scale/filter/type", "100 events of one type, by its index", size, events.Filter{Types: []string{rareType}}),
			findingAtScale("scale/filter/time", "100 events of one day, by its index", size, events.Filter{Since: rareDay, Until: rareDay.AddDate(0, 0, 1)}),
		}
	})
	register(moreAppends, onRequest, func(scale) []workload.Workload {
		var all []workload.Workload
		for _, workers := range []int{1, 64} {
			all = append(all, workload.Appending(fmt.Sprint("indexes/", workers), "With the optional indexes, "+workload.Goroutines(workers),
				workload.Traffic{Workers: workers},
				workload.Daybook.Named("neither"), indexed("type", "type"), indexed("time", "time"), indexed("both", "type", "time")))
		}
		return all
	})
}

// A log to search has rareEvents of rareType, spread evenly, and as many of rareDay in a row.
const (
	rareEvents = 100
	rareType   = "order.disputed"
)

var rareDay = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func buildIndexes(ctx context.Context, s *workload.Scratch, indexes ...string) error {
	return s.DB.Migrate(ctx, core.MigrateOptions{Indexes: indexes}, events.Tables(events.Options{TablePrefix: s.Prefix}))
}

func indexed(name string, indexes ...string) workload.Appender {
	return workload.Appender{Name: name, Open: func(ctx context.Context, s *workload.Scratch) (workload.StoreFunc, error) {
		if err := buildIndexes(ctx, s, indexes...); err != nil {
			return nil, err
		}
		return workload.Daybook.Open(ctx, s)
	}}
}

// findingAtScale compares a search of a long log with the same on a tenth of it.
func findingAtScale(name, title string, size int, filter events.Filter) workload.Workload {
	finding := func(ctx context.Context, l *workload.FilledLog, b workload.Budget) (workload.Sample, error) {
		store, err := prepareSearch(ctx, l)
		if err != nil {
			return workload.Sample{}, err
		}
		load := workload.Load{Workers: 1, Do: func(ctx context.Context, _, _ int) error {
			found, err := store.ListAll(ctx, events.ListOptions{Filter: &filter})
			if err == nil && len(found) != rareEvents {
				return fmt.Errorf("found %d events, want %d", len(found), rareEvents)
			}
			return err
		}}
		return load.Measure(ctx, b)
	}
	among := func(size int) workload.Contender {
		return workload.Contender{Name: sizeName(size), Trial: workload.OnSharedLog(workload.HistoryOf(size, rareEvents), workload.ForReading, finding)}
	}
	return workload.Workload{Name: name, Title: title, Metric: workload.Latency, Contenders: []workload.Contender{among(size / 10), among(size)}}
}

// prepareSearch marks the rare events and builds the indexes, and returns a store that knows of them.
// The log has rareEvents streams, a shape that no other workload shares. Doing it again changes nothing.
func prepareSearch(ctx context.Context, l *workload.FilledLog) (*events.Store, error) {
	middle := l.Size() / 2
	for _, sql := range []string{
		fmt.Sprintf("UPDATE {}events SET event_type = '%s' WHERE id %% %d = 0", rareType, l.Versions),
		fmt.Sprintf("UPDATE {}events SET created_at = %d WHERE id > %d AND id <= %d", rareDay.UnixMilli(), middle, middle+rareEvents),
	} {
		if err := l.Execute(ctx, sql); err != nil {
			return nil, err
		}
	}
	if err := buildIndexes(ctx, l.Scratch, "type", "time"); err != nil {
		return nil, err
	}
	return l.OpenLog(ctx, l.DB)
}
