package main

import (
	"context"
	"errors"
	"net/url"

	"github.com/daybook/daybook/internal/workload"
)

// appendingWithinQuota runs on D1 at the default pacing, whatever the target's URL says.
func appendingWithinQuota() workload.Workload {
	return workload.Workload{Name: "append/200/paced", Title: "Plain, 200 goroutines, within D1's quota", MaxRounds: 3, Contenders: []workload.Contender{
		// Each plain INSERT is a request, so more writers would only wait.
		paced(workload.PlainInsert.Under(workload.Traffic{Workers: 2})),
		paced(workload.Daybook.Under(workload.Traffic{Workers: 200})),
	}}
}

func paced(c workload.Contender) workload.Contender {
	trial := func(ctx context.Context, t *workload.Target, b workload.Budget) (workload.Sample, error) {
		u, err := url.Parse(t.URL)
		if err != nil {
			return workload.Sample{}, errors.New("the database's URL is malformed")
		}
		query := u.Query()
		query.Del("rate")
		u.RawQuery = query.Encode()
		// Long enough that the warm-up spends the burst that a lull allows.
		b.Duration *= 20
		return c.Trial(ctx, &workload.Target{Name: t.Name, URL: u.String()}, b)
	}
	return workload.Contender{Name: c.Name, On: []workload.Family{workload.D1}, Trial: trial}
}
