package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

// rawScanSQL reads Daybook's own table in one statement, through the driver alone.
const rawScanSQL = `SELECT id, version, created_at, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data
	FROM {}events ORDER BY id`

// replaying reads a whole log in order, into values that the reader may keep.
func replaying(name string, size int) workload {
	scanning := func(open func(context.Context, *scratch, *filledLog) (scanFunc, error)) trial {
		return inScratch(func(ctx context.Context, s *scratch, b budget) (sample, error) {
			log, err := s.sharedLog(ctx, size)
			if err != nil {
				return sample{}, err
			}
			scan, err := open(ctx, s, log)
			if err != nil {
				return sample{}, err
			}
			l := load{workers: 1, items: log.size(), do: func(ctx context.Context, _, _ int) error {
				var read int
				var last events.Event
				if err := scan(ctx, func(e events.Event) { read, last = read+1, e }); err != nil {
					return err
				}
				if read != log.size() || len(last.Data) != smallPayload {
					return fmt.Errorf("read %d events, the last with %d bytes; want %d with %d", read, len(last.Data), log.size(), smallPayload)
				}
				return nil
			}}
			return l.measure(ctx, b)
		})
	}
	return workload{name: name, contenders: []contender{
		{name: "raw scan", on: []family{sqliteFile}, trial: scanning(rawScanSQLite)},
		{name: "raw scan", on: []family{postgresServer}, trial: scanning(rawScanPostgres)},
		{name: daybook.name, trial: scanning(scanLog)},
	}}
}

type scanFunc func(ctx context.Context, visit func(events.Event)) error

func scanLog(_ context.Context, _ *scratch, log *filledLog) (scanFunc, error) {
	return func(ctx context.Context, visit func(events.Event)) error {
		for e, err := range log.store.Scan(ctx, events.ListOptions{}) {
			if err != nil {
				return err
			}
			visit(e)
		}
		return nil
	}, nil
}

func rawScanSQLite(_ context.Context, s *scratch, log *filledLog) (scanFunc, error) {
	conn, err := openEngine(s)
	if err != nil {
		return nil, err
	}
	rows, _, err := conn.Prepare(log.expand(rawScanSQL))
	if err != nil {
		return nil, err
	}
	s.atClose(rows.Close)
	return func(ctx context.Context, visit func(events.Event)) error {
		for rows.Step() {
			visit(events.Event{
				ID: rows.ColumnInt64(0), Version: rows.ColumnInt64(1), CreatedAt: time.UnixMilli(rows.ColumnInt64(2)),
				AssetID: rows.ColumnText(3), AssetType: rows.ColumnText(4), Type: rows.ColumnText(5),
				Actor: events.Actor{Type: rows.ColumnText(6), ID: rows.ColumnText(7)}, Data: rows.ColumnBlob(9, nil),
			})
		}
		return errors.Join(rows.Err(), rows.Reset(), ctx.Err())
	}, nil
}

func rawScanPostgres(ctx context.Context, s *scratch, log *filledLog) (scanFunc, error) {
	pool, err := openPool(ctx, s)
	return func(ctx context.Context, visit func(events.Event)) error {
		var e events.Event
		var millis int64
		var metadata, data []byte
		rows, _ := pool.Query(ctx, log.expand(rawScanSQL)) // ForEachRow reports its error.
		_, err := pgx.ForEachRow(rows,
			[]any{&e.ID, &e.Version, &millis, &e.AssetID, &e.AssetType, &e.Type, &e.Actor.Type, &e.Actor.ID, &metadata, &data},
			func() error {
				e.CreatedAt, e.Data = time.UnixMilli(millis), data
				visit(e)
				return nil
			})
		return err
	}, err
}

// following times one event from the start of its append until a follower has it.
func following(name string) workload {
	one := traffic{Workers: 1, PayloadBytes: smallPayload}
	follower := func(connect func(context.Context, *scratch) (*core.DB, error)) trial {
		return inScratch(func(ctx context.Context, s *scratch, b budget) (sample, error) {
			store, err := daybook.open(ctx, s)
			if err != nil {
				return sample{}, err
			}
			db, err := connect(ctx, s)
			if err != nil {
				return sample{}, err
			}
			log, err := s.openLog(ctx, db)
			if err != nil {
				return sample{}, err
			}
			arrived, stop := followInBackground(ctx, log)
			defer stop()
			return one.load(func(ctx context.Context, batch []events.Input) error {
				if err := store(ctx, batch); err != nil {
					return err
				}
				return <-arrived
			}).measure(ctx, b)
		})
	}
	alone := daybook.under(one)
	alone.name = "the append alone"
	return workload{name: name, contenders: []contender{
		alone,
		{name: "follower on the same DB", trial: follower(func(_ context.Context, s *scratch) (*core.DB, error) { return s.db, nil })},
		{name: "follower on another DB", on: []family{sqliteFile, postgresServer}, trial: follower(func(ctx context.Context, s *scratch) (*core.DB, error) {
			db, err := core.Open(ctx, s.url, core.Options{})
			if err == nil {
				s.atClose(db.Close)
			}
			return db, err
		})},
	}}
}

// followInBackground sends nil for each event, or the error that ended the following.
func followInBackground(ctx context.Context, log *events.Store) (arrived <-chan error, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	news := make(chan error, 1)
	go func() {
		defer close(news)
		for _, err := range log.Follow(ctx, events.FollowOptions{}) {
			news <- err
		}
	}()
	return news, func() {
		cancel()
		for range news { //nolint:revive // Draining waits for the follower to end.
		}
	}
}
