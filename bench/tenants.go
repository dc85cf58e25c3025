package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/workload"
)

// secondServerVariable has the URL of a second PostgreSQL server. Without it, a temporary local one is started.
const secondServerVariable = "DAYBOOK_BENCH_SECOND_DB"

// tenantTraffic is the same however many logs share it, so more logs mean smaller groups.
var tenantTraffic = workload.Traffic{Workers: 512, Versions: true, Keys: true}

func init() {
	register(moreAppends, onRequest, func(s scale) []workload.Workload {
		// A test needs only a few logs, each of which takes a while to create.
		few, many := max(s.of(8), 2), max(s.of(64), 4)
		const title = "Version and key, 512 goroutines"
		return []workload.Workload{
			{Name: "tenants/logs", Title: title + ", one server", Contenders: []workload.Contender{
				s.onServers("1 log", 1, onOneServer),
				s.onServers(fmt.Sprint(few, " logs"), few, onOneServer),
				s.onServers(fmt.Sprint(many, " logs"), many, onOneServer),
			}},
			{Name: "tenants/servers", Title: fmt.Sprint(title, ", ", few, " logs"), Contenders: []workload.Contender{
				s.onServers("one server", few, onOneServer),
				s.onServers("two servers", few, onTwoServers),
			}},
		}
	})
}

// serversFunc returns a place on each server, given the one on the target.
type serversFunc func(context.Context, *workload.Scratch) ([]*workload.Scratch, error)

func onOneServer(_ context.Context, first *workload.Scratch) ([]*workload.Scratch, error) {
	return []*workload.Scratch{first}, nil
}

func onTwoServers(ctx context.Context, first *workload.Scratch) ([]*workload.Scratch, error) {
	target, remove, err := openTarget(ctx, cmp.Or(os.Getenv(secondServerVariable), "postgres"))
	if err != nil {
		return nil, err
	}
	first.AtClose(func() error { return errors.Join(target.Close(ctx), remove()) })
	second, err := target.NewScratch(ctx)
	if err != nil {
		return nil, err
	}
	first.AtClose(func() error { return second.Close(ctx) })
	return []*workload.Scratch{first, second}, nil
}

// onServers deals logs out to servers, with one DB for each server, and the goroutines out to the logs.
func (s scale) onServers(name string, logCount int, findServers serversFunc) workload.Contender {
	trial := func(ctx context.Context, first *workload.Scratch, b workload.Budget) (workload.Sample, error) {
		servers, err := findServers(ctx, first)
		if err != nil {
			return workload.Sample{}, err
		}
		logs := make([]*events.Store, logCount)
		for i := range logs {
			tenant := *servers[i%len(servers)]
			tenant.Prefix += fmt.Sprint(i, "_")
			logs[i], err = tenant.OpenLog(ctx, tenant.DB)
			if err != nil {
				return workload.Sample{}, err
			}
		}
		input := tenantTraffic.Inputs()
		load := workload.Load{Workers: tenantTraffic.Workers, Do: func(ctx context.Context, worker, n int) error {
			_, err := logs[worker%logCount].Append(ctx, input(worker, n))
			return err
		}}
		// Every connection prepares and plans every log's statements, which outlasts the usual warm-up.
		if _, err := load.Spend(ctx, workload.Budget{Operations: int64(s.of(300 * logCount))}); err != nil {
			return workload.Sample{}, err
		}
		return load.Measure(ctx, b)
	}
	return workload.Contender{Name: name, On: []workload.Family{workload.Postgres}, Trial: workload.InScratch(trial)}
}
