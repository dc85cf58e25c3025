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
)

// appender is a way to store events.
type appender struct {
	name string
	on   []family // nil for all
	open func(context.Context, *scratch) (storeFunc, error)
}

var (
	plain        = appender{name: "plain INSERT", open: openPlain}
	indexedPlain = appender{name: "plain INSERT with a stream index", open: openIndexedPlain}
	daybook      = appender{name: "Daybook", open: func(ctx context.Context, s *scratch) (storeFunc, error) { return appendOn(ctx, s, s.db) }}
	watermillSQL = appender{name: "watermill-sql", on: []family{postgresServer}, open: openWatermill}

	// Each DSN asks for the durability that the others have.
	throughSQLDB = []appender{
		viaDriver("mattn", "sqlite3", sqliteFile, func(s *scratch) string { return "file:" + s.path() + "?_sync=FULL" }),
		viaDriver("modernc", "sqlite", sqliteFile, func(s *scratch) string { return "file:" + s.path() + "?_pragma=synchronous(FULL)" }),
		viaDriver("pgx stdlib", "pgx", postgresServer, func(s *scratch) string { return s.url }),
		viaDriver("pq", "postgres", postgresServer, func(s *scratch) string { return s.url }),
	}
)

// under makes a contender of the appender.
func (a appender) under(t traffic) contender {
	return contender{name: a.name, on: a.on, trial: inScratch(func(ctx context.Context, s *scratch, b budget) (sample, error) {
		store, err := a.open(ctx, s)
		if err != nil {
			return sample{}, err
		}
		return t.load(store).measure(ctx, b)
	})}
}

// appending is a workload whose first appender is its baseline.
func appending(name string, t traffic, appenders ...appender) workload {
	w := workload{name: name}
	for _, a := range appenders {
		w.contenders = append(w.contenders, a.under(t))
	}
	return w
}

// withCeiling adds the same rows and index, bulk-inserted by one goroutine in
// transactions as large as a group of the traffic's appends can be.
func (w workload) withCeiling(t traffic) workload {
	input := t.inputs()
	w.contenders = append(slices.Clip(w.contenders), contender{name: "ceiling", trial: inScratch(func(ctx context.Context, s *scratch, b budget) (sample, error) {
		store, err := openIndexedPlain(ctx, s)
		if err != nil {
			return sample{}, err
		}
		batch := make([]events.Input, t.Workers)
		bulk := load{workers: 1, items: len(batch), do: func(ctx context.Context, _, n int) error {
			for worker := range batch {
				batch[worker] = input(worker, n)
			}
			return store(ctx, batch)
		}}
		return bulk.measure(ctx, b)
	})})
	return w
}

func appendOn(ctx context.Context, s *scratch, db *core.DB) (storeFunc, error) {
	log, err := s.openLog(ctx, db)
	return appendTo(log), err
}

func appendTo(log *events.Store) storeFunc {
	return func(ctx context.Context, batch []events.Input) (err error) {
		if len(batch) == 1 {
			_, err = log.Append(ctx, batch[0])
		} else {
			_, err = log.AppendAll(ctx, batch)
		}
		return err
	}
}

func viaDriver(label, driverName string, f family, dsn func(*scratch) string) appender {
	dialect := driver.SQLite()
	if f == postgresServer {
		dialect = driver.Postgres()
	}
	return appender{name: "Daybook through " + label, on: []family{f}, open: func(ctx context.Context, s *scratch) (storeFunc, error) {
		pool, err := sql.Open(driverName, dsn(s))
		if err != nil {
			return nil, err
		}
		db := core.New(sqldb.New(pool), dialect, core.Options{})
		s.atClose(pool.Close)
		s.atClose(db.Close)
		return appendOn(ctx, s, db)
	}}
}

func openWatermill(ctx context.Context, s *scratch) (storeFunc, error) {
	pool, err := openPool(ctx, s)
	if err != nil {
		return nil, err
	}
	const topic = "orders"
	schema := watermillsql.DefaultPostgreSQLSchema{GenerateMessagesTableName: func(topic string) string { return s.prefix + topic }}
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
	s.atClose(publisher.Close)
	return func(ctx context.Context, batch []events.Input) error {
		messages := make([]*message.Message, len(batch))
		for i, in := range batch {
			messages[i] = message.NewMessageWithContext(ctx, watermill.NewUUID(), message.Payload(dataOf(&in)))
			messages[i].Metadata = message.Metadata{"asset": in.AssetID, "type": in.Type, "actor": in.Actor.ID}
		}
		return publisher.Publish(topic, messages...)
	}, nil
}
