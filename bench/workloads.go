package main

import (
	"context"
	"errors"
	"slices"
)

const smallPayload = 200

// workload is one job, done by each contender in turn. Ratios are against the first that can run.
type workload struct {
	name       string
	contenders []contender
	slow       bool // a trial takes as long as it takes, so it gets fewer rounds
}

type contender struct {
	name  string
	on    []family // nil for all
	trial trial
}

type trial func(context.Context, *target, budget) (sample, error)

// workloads lists them in the order in which they must run. history is the number of events in a long log.
func workloads(history int) []workload {
	small := func(workers int) traffic { return traffic{Workers: workers, PayloadBytes: smallPayload} }
	medium, large := traffic{Workers: 64, PayloadBytes: 4 << 10}, traffic{Workers: 64, PayloadBytes: 64 << 10}
	everyone := slices.Concat([]appender{plain, indexedPlain, watermillSQL, daybook}, throughSQLDB)
	bulk := indexedPlain
	bulk.name = "ceiling"
	return []workload{
		appending("append/1", small(1), everyone...),
		appending("append/8", small(8), plain, daybook).withCeiling(small(8)),
		appending("append/64", small(64), everyone...).withCeiling(small(64)),
		appending("append/512", small(512), plain, daybook).withCeiling(small(512)),
		{name: "append/4x16 processes", contenders: []contender{plain.inProcesses(4, small(16)), daybook.inProcesses(4, small(16))}},
		appending("append/64/4KB", medium, plain, daybook).withCeiling(medium),
		appending("append/64/64KB", large, plain, daybook).withCeiling(large),
		appending("append/1/versions", traffic{Workers: 1, PayloadBytes: smallPayload, Versions: true}, plain, daybook),
		appending("append/64/versions", traffic{Workers: 64, PayloadBytes: smallPayload, Versions: true}, plain, daybook),
		appending("append/64/keys", traffic{Workers: 64, PayloadBytes: smallPayload, Keys: true}, plain, daybook),
		appending("append/64/one stream", traffic{Workers: 64, PayloadBytes: smallPayload, OneStream: true}, plain, daybook),
		appending("AppendAll/100", traffic{Workers: 1, PayloadBytes: smallPayload, PerCall: 100}, bulk, daybook),
		appendingWithinQuota("append/200/paced", small(200)),
		following("follow"),
		charging("charge/64/spread", 64, streams),
		charging("charge/64/one authorization", 64, 1),
		replaying("replay", history/10),
		readingAtScale("scale/Get", history, getAnyVersion),
		readingAtScale("scale/checkpoint read", history, readFromCheckpoint),
		appendingAtScale("scale/append/64", history, small(64)),
		chargingAtScale("scale/charge/8", history/10, 8),
		appendingWhileCompacting("compaction/append/8", history, small(8)),
	}
}

// on returns the contenders that can run on t.
func (w workload) on(t *target) []contender {
	return slices.DeleteFunc(slices.Clone(w.contenders), func(c contender) bool { return c.on != nil && !slices.Contains(c.on, t.family()) })
}

// inScratch gives each run of a trial new tables and connections.
func inScratch(run func(context.Context, *scratch, budget) (sample, error)) trial {
	return func(ctx context.Context, t *target, b budget) (sample, error) {
		s, err := t.newScratch(ctx)
		if err != nil {
			return sample{}, err
		}
		measured, err := run(ctx, s, b)
		return measured, errors.Join(err, s.close(ctx))
	}
}
