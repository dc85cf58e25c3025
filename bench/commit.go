package main

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/workload"
)

const (
	createTotalsSQL = `CREATE TABLE {}totals (asset_id TEXT PRIMARY KEY, changes BIGINT NOT NULL)`
	// The placeholder is filled in.
	countChangeSQL = `INSERT INTO {}totals AS t (asset_id, changes) VALUES (%s, 1) ON CONFLICT (asset_id) DO UPDATE SET changes = t.changes + 1`
)

// committingWithSQL stores an event with a version and a key, and updates a row of the caller's own, atomically.
func committingWithSQL(workers int) workload.Workload {
	conventional := workload.Appender{
		Name: "conventional transactions", On: []workload.Family{workload.SQLiteFile, workload.Postgres}, Open: openConventionalCommits,
	}
	return workload.Appending(fmt.Sprint("commit/", workers), "Version, key and the caller's SQL, "+workload.Goroutines(workers),
		workload.Traffic{Workers: workers, Versions: true, Keys: true},
		conventional, workload.Appender{Name: workload.Daybook.Name, Open: openCommits})
}

func openCommits(ctx context.Context, s *workload.Scratch) (workload.StoreFunc, error) {
	log, err := s.OpenLog(ctx, s.DB)
	if err != nil {
		return nil, err
	}
	count := s.Expand(fmt.Sprintf(countChangeSQL, "?"))
	return func(ctx context.Context, batch []events.Input) error {
		_, err := s.DB.Commit(ctx, log.StageAppend(batch[0]), core.StageSQL(driver.Statement{SQL: count, Args: []any{batch[0].AssetID}}))
		return err
	}, s.Execute(ctx, createTotalsSQL)
}

func openConventionalCommits(ctx context.Context, s *workload.Scratch) (workload.StoreFunc, error) {
	if err := workload.UniqueTable.Create(ctx, s); err != nil {
		return nil, err
	}
	transact, err := s.OpenTransactions(ctx)
	if err != nil {
		return nil, err
	}
	insert := workload.UniqueTable.InsertSQL()
	count := fmt.Sprintf(countChangeSQL, "$1")
	return func(ctx context.Context, batch []events.Input) error {
		return transact(ctx, func(run workload.RunFunc) error {
			if _, err := run(workload.Command{SQL: insert, Args: workload.UniqueTable.Values(&batch[0])}); err != nil {
				return err
			}
			_, err := run(workload.Command{SQL: count, Args: []any{batch[0].AssetID}})
			return err
		})
	}, s.Execute(ctx, createTotalsSQL)
}
