package main

import (
	"context"
	"slices"

	"github.com/daybook/daybook/internal/workload"
)

func init() {
	register(appends, byDefault, func(scale) []workload.Workload {
		return []workload.Workload{
			workload.CheckedAppends(64),
			workload.CheckedAppends(1),
			refusingATenth(),
			workload.PlainAppends(64),
			workload.PlainAppends(1),
			againstPlain("append/64/64KB", "Plain, 64 goroutines, 64 KB payloads", workload.Traffic{Workers: 64, PayloadBytes: 64 << 10}),
			committingWithSQL(64),
		}
	})
	register(appends, onRequest, func(s scale) []workload.Workload {
		return []workload.Workload{besideOpenTransaction(), holdingLargeAppends(s.of(16 << 20))}
	})
	register(moreAppends, onRequest, func(scale) []workload.Workload {
		medium := workload.Traffic{Workers: 64, PayloadBytes: 4 << 10}
		sixteen := workload.Traffic{Workers: 16}
		return []workload.Workload{
			workload.CheckedAppends(8),
			workload.CheckedAppends(512),
			withCeiling(workload.PlainAppends(8), workload.Traffic{Workers: 8}),
			withCeiling(workload.PlainAppends(512), workload.Traffic{Workers: 512}),
			{Name: "append/4x16 processes", Title: "Plain, 4 processes of 16 goroutines", Contenders: []workload.Contender{
				inProcesses(workload.PlainInsert, 4, sixteen), inProcesses(workload.Daybook, 4, sixteen),
			}},
			withCeiling(againstPlain("append/64/4KB", "Plain, 64 goroutines, 4 KB payloads", medium), medium),
			againstPlain("append/1/versions", "Version only, 1 goroutine", workload.Traffic{Workers: 1, Versions: true}),
			againstPlain("append/64/versions", "Version only, 64 goroutines", workload.Traffic{Workers: 64, Versions: true}),
			againstPlain("append/64/keys", "Key only, 64 goroutines", workload.Traffic{Workers: 64, Keys: true}),
			againstPlain("append/64/one stream", "Plain, 64 goroutines, one stream", workload.Traffic{Workers: 64, OneStream: true}),
			workload.Appending("AppendAll/100", "`AppendAll` of 100", workload.Traffic{Workers: 1, PerCall: 100},
				workload.IndexedInsert.Named("ceiling"), workload.Daybook),
			committingWithSQL(1),
			amongOthers("others/1", 1),
			withCeiling(amongOthers("others/64", 64), workload.Traffic{Workers: 64}),
			tuningTheBaseline(),
		}
	})
	register(moreAppends, byDefault, func(scale) []workload.Workload { return []workload.Workload{appendingWithinQuota()} })
}

func againstPlain(name, title string, t workload.Traffic) workload.Workload {
	return workload.Appending(name, title, t, workload.PlainInsert, workload.Daybook)
}

// refusingATenth counts every answer, whether it is an event or a conflict.
func refusingATenth() workload.Workload {
	none := workload.Traffic{Workers: 64, Versions: true, Keys: true}
	tenth := none
	tenth.TenthRefused = true
	return workload.Workload{Name: "checked/64/refused", Title: "Version and key, 64 goroutines, a tenth refused", Contenders: []workload.Contender{
		workload.Daybook.Named("none refused").Under(none),
		workload.Daybook.Under(tenth),
	}}
}

// amongOthers has plain appends through other drivers, and another library.
func amongOthers(name string, workers int) workload.Workload {
	everyone := slices.Concat([]workload.Appender{workload.PlainInsert, workload.IndexedInsert, watermillSQL, workload.Daybook}, throughSQLDB)
	return workload.Appending(name, "Plain, "+workload.Goroutines(workers), workload.Traffic{Workers: workers}, everyone...)
}

// tuningTheBaseline shows what SQLite's baseline gains or loses by having Daybook's settings.
func tuningTheBaseline() workload.Workload {
	onSQLite := []workload.Family{workload.SQLiteFile}
	tuned := workload.UniqueInsert
	tuned.On = onSQLite
	untuned := workload.Appender{Name: "with SQLite's defaults", On: onSQLite}
	untuned.Open = func(ctx context.Context, s *workload.Scratch) (workload.StoreFunc, error) {
		if err := workload.UniqueTable.Create(ctx, s); err != nil {
			return nil, err
		}
		conn, err := s.OpenEngine(ctx)
		if err != nil {
			return nil, err
		}
		if err := conn.Exec("PRAGMA cache_size = -2000; PRAGMA wal_autocheckpoint = 1000"); err != nil {
			return nil, err
		}
		return workload.UniqueTable.OnEngine(s, conn)
	}
	return workload.Appending("baseline/settings", "The baseline itself", workload.Traffic{Workers: 1, Versions: true, Keys: true}, tuned, untuned)
}
