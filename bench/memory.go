package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/daybook/daybook/internal/workload"
)

// holdingLargeAppends starts 64 appends at once in a new process, and takes the most memory that it
// ever had resident. That counts the Go heap with its garbage, SQLite's engine and the program itself,
// but no PostgreSQL server. The callers share one payload, so every other copy is Daybook's or its driver's.
func holdingLargeAppends(payloadBytes int) workload.Workload {
	w := workload.Workload{
		Name: "memory/64", Title: "Peak memory, 64 appends of " + formatMiB(payloadBytes) + " at once", Metric: workload.Memory, MaxRounds: 1,
	}
	if runtime.GOOS != "linux" {
		return w
	}
	inFlight := func(name string, workers int) workload.Contender {
		trial := workload.InScratch(func(ctx context.Context, s *workload.Scratch, b workload.Budget) (workload.Sample, error) {
			c, err := startChild(ctx, s, assignment{
				URL: s.URL, Prefix: s.Prefix, Appender: workload.Daybook.Name, ForMemory: true,
				Traffic: workload.Traffic{Workers: workers, PayloadBytes: payloadBytes},
			})
			if err != nil {
				return workload.Sample{}, err
			}
			return runChildren([]*child{c}, b)
		})
		return workload.Contender{Name: name, On: []workload.Family{workload.SQLiteFile, workload.Postgres}, Trial: trial}
	}
	w.Contenders = []workload.Contender{inFlight("one append", 1), inFlight(workload.Daybook.Name, 64)}
	return w
}

func formatMiB(bytes int) string { return fmt.Sprintf("%.3g MiB", float64(bytes)/(1<<20)) }

// peakResidentBytes asks Linux. The figure from getrusage would not do: a child inherits it from its parent.
func peakResidentBytes() (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, figure, found := strings.Cut(string(status), "VmHWM:")
	if !found {
		return 0, errors.New("/proc/self/status has no VmHWM")
	}
	var kibibytes int64
	_, err = fmt.Sscan(figure, &kibibytes)
	return kibibytes << 10, err
}
