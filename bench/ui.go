package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/daybook/daybook/core/ui"
	"github.com/daybook/daybook/internal/workload"
)

func init() {
	register(upkeep, onRequest, func(s scale) []workload.Workload {
		size := s.of(1_000_000)
		return []workload.Workload{
			viewAtScale("overview", "", size),
			viewAtScale("log", "events", size),
			viewAtScale("search", "events?type=none", size),
			viewAtScale("event", "event?id=1", size),
			viewAtScale("timeline", "asset?id="+workload.AssetIDs[0], size),
			viewAtScale("consumers", "consumers", size),
		}
	})
}

// viewAtScale compares one view of the web page on a long log with the same on a tenth of it.
func viewAtScale(name, view string, size int) workload.Workload {
	viewing := func(ctx context.Context, l *workload.FilledLog, b workload.Budget) (workload.Sample, error) {
		page, err := ui.New(l.DB, ui.Options{TablePrefix: l.Prefix})
		if err != nil {
			return workload.Sample{}, err
		}
		load := workload.Load{Workers: 1, Do: func(ctx context.Context, _, _ int) error {
			response := httptest.NewRecorder()
			page.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/"+view, nil))
			if response.Code != http.StatusOK {
				return fmt.Errorf("the status is %d: %s", response.Code, response.Body)
			}
			return nil
		}}
		return load.Measure(ctx, b)
	}
	among := func(size int) workload.Contender {
		return workload.Contender{Name: sizeName(size), Trial: workload.OnSharedLog(workload.HistoryOf(size, workload.Streams), workload.ForReading, viewing)}
	}
	return workload.Workload{Name: "scale/ui/" + name, Title: "The web page's " + name, Contenders: []workload.Contender{among(size / 10), among(size)}}
}
