package main

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/workload"
)

// besideOpenTransaction measures a lone appender once an unrelated transaction has been open for
// thirty times the duration, 15 s by default. Until it ends, PostgreSQL keeps every old version of the log's head.
func besideOpenTransaction() workload.Workload {
	lone := workload.Traffic{Workers: 1}
	onPostgres := []workload.Family{workload.Postgres}
	idle := workload.Daybook.Named("none open").Under(lone)
	idle.On = onPostgres

	beside := workload.InScratch(func(ctx context.Context, s *workload.Scratch, b workload.Budget) (workload.Sample, error) {
		store, err := workload.Daybook.Open(ctx, s)
		if err != nil {
			return workload.Sample{}, err
		}
		pool, err := s.OpenPool(ctx)
		if err != nil {
			return workload.Sample{}, err
		}
		tx, err := pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
		if err != nil {
			return workload.Sample{}, err
		}
		s.AtClose(func() error { return tx.Rollback(context.WithoutCancel(ctx)) })
		// The first statement takes the snapshot.
		if _, err := tx.Exec(ctx, "SELECT 1"); err != nil {
			return workload.Sample{}, err
		}
		appends := lone.Load(store)
		if _, err := appends.Spend(ctx, workload.Budget{Duration: 29 * b.Duration}); err != nil {
			return workload.Sample{}, err
		}
		return appends.Spend(ctx, b)
	})
	return workload.Workload{
		Name: "append/1/open transaction", Title: "Plain, 1 goroutine, beside a long transaction", MaxRounds: 3,
		Contenders: []workload.Contender{idle, {Name: workload.Daybook.Name, On: onPostgres, Trial: beside}},
	}
}
