package main

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/workload"
)

func init() {
	register(moreAppends, onRequest, func(scale) []workload.Workload {
		return []workload.Workload{
			comparingCheckpoints("checkpoints/checked", "Version and key", workload.Traffic{Workers: 64, Versions: true, Keys: true}),
			comparingCheckpoints("checkpoints/plain", "Plain", workload.Traffic{Workers: 64}),
		}
	})
}

// comparingCheckpoints shows what Daybook's distance between SQLite's checkpoints gains over SQLite's own.
func comparingCheckpoints(name, kind string, t workload.Traffic) workload.Workload {
	own := workload.Daybook
	own.On = []workload.Family{workload.SQLiteFile}
	return workload.Appending(name, kind+", 64 goroutines, fewer checkpoints", t, checkpointingEvery(1000), own)
}

func checkpointingEvery(pages int) workload.Appender {
	open := func(ctx context.Context, s *workload.Scratch) (workload.StoreFunc, error) {
		conn, err := sqlite.Open(ctx, s.Path, sqlite.Options{})
		if err != nil {
			return nil, err
		}
		db := core.New(conn, sqlite.Dialect(), core.Options{})
		s.AtClose(conn.Close)
		s.AtClose(db.Close)
		// Through the DB, the setting would end with its call.
		if _, err := conn.Execute(ctx, driver.Statement{SQL: fmt.Sprint("PRAGMA wal_autocheckpoint = ", pages)}); err != nil {
			return nil, err
		}
		log, err := s.OpenLog(ctx, db)
		return workload.AppendTo(log), err
	}
	name := "one every " + workload.FormatCount(float64(pages)) + " pages"
	return workload.Appender{Name: name, On: []workload.Family{workload.SQLiteFile}, Open: open}
}
