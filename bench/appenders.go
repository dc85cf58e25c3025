package main

import (
	"context"
	"database/sql"
	"slices"

	"github.com/ThreeDotsLabs/watermill"
	watermillsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	_ "github.com/mattn/go-sqlite3"
	_ "modernc.org/sqlite"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
	"github.com/daybook/daybook/internal/workload"
)

// Contenders that need modules which Daybook itself does not.
var (
	watermillSQL = workload.Appender{Name: "watermill-sql", On: []workload.Family{workload.Postgres}, Open: openWatermill}

	// Each DSN asks for the durability that the others have.
	throughSQLDB = []workload.Appender{
		viaDriver("mattn", "sqlite3", workload.SQLiteFile, func(s *workload.Scratch) string { return "file:" + s.Path + "?_sync=FULL" }),
		viaDriver("modernc", "sqlite", workload.SQLiteFile, func(s *workload.Scratch) string { return "file:" + s.Path + "?_pragma=synchronous(FULL)" }),
		viaDriver("pgx stdlib", "pgx", workload.Postgres, func(s *workload.Scratch) string { return s.URL }),
		viaDriver("pq", "postgres", workload.Postgres, func(s *workload.Scratch) string { return s.URL }),
	}
)

// withCeiling adds the same rows and index, bulk-inserted by one goroutine in
// transactions as large as a group of the traffic's appends can be.
func withCeiling(w workload.Workload, t workload.Traffic) workload.Workload {
	input := t.Inputs()
	w.Contenders = append(slices.Clip(w.Contenders), workload.Contender{Name: "ceiling", Trial: workload.InScratch(func(ctx context.Context, s *workload.Scratch, b workload.Budget) (workload.Sample, error) {
		store, err := workload.IndexedInsert.Open(ctx, s)
		if err != nil {
			return workload.Sample{}, err
		}
		batch := make([]events.Input, t.Workers)
		bulk := workload.Load{Workers: 1, Items: len(batch), Do: func(ctx context.Context, _, n int) error {
			for worker := range batch {
				batch[worker] = input(worker, n)
			}
			return store(ctx, batch)
		}}
		return s.MeasureWrites(ctx, &bulk, b)
	})})
	return w
}

func viaDriver(label, driverName string, f workload.Family, dsn func(*workload.Scratch) string) workload.Appender {
	dialect := driver.SQLite()
	if f == workload.Postgres {
		dialect = driver.Postgres()
	}
	return workload.Appender{Name: "Daybook through " + label, On: []workload.Family{f}, Open: func(ctx context.Context, s *workload.Scratch) (workload.StoreFunc, error) {
		pool, err := sql.Open(driverName, dsn(s))
		if err != nil {
			return nil, err
		}
		db := core.New(sqldb.New(pool), dialect, core.Options{})
		s.AtClose(pool.Close)
		s.AtClose(db.Close)
		log, err := s.OpenLog(ctx, db)
		return workload.AppendTo(log), err
	}}
}

func openWatermill(ctx context.Context, s *workload.Scratch) (workload.StoreFunc, error) {
	pool, err := s.OpenPool(ctx)
	if err != nil {
		return nil, err
	}
	const topic = "orders"
	schema := watermillsql.DefaultPostgreSQLSchema{GenerateMessagesTableName: func(topic string) string { return s.Prefix + topic }}
	queries, err := schema.SchemaInitializingQueries(watermillsql.SchemaInitializingQueriesParams{Topic: topic})
	if err != nil {
		return nil, err
	}
	for _, q := range queries {
		if _, err := pool.Exec(ctx, q.Query, q.Args...); err != nil {
			return nil, err
		}
	}
	publisher, err := watermillsql.NewPublisher(watermillsql.BeginnerFromPgx(pool), watermillsql.PublisherConfig{SchemaAdapter: schema}, nil)
	if err != nil {
		return nil, err
	}
	s.AtClose(publisher.Close)
	return func(ctx context.Context, batch []events.Input) error {
		messages := make([]*message.Message, len(batch))
		for i, in := range batch {
			messages[i] = message.NewMessageWithContext(ctx, watermill.NewUUID(), message.Payload(workload.DataOf(&in)))
			messages[i].Metadata = message.Metadata{"asset": in.AssetID, "type": in.Type, "actor": in.Actor.ID}
		}
		return publisher.Publish(topic, messages...)
	}, nil
}
