package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/core/events"
)

// rawScanSQL reads Daybook's own table in one statement, through the driver alone.
const rawScanSQL = `SELECT id, version, created_at, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data
	FROM {}events ORDER BY id`

// Replay reads a whole log in order, into values that the reader may keep.
func Replay(h History) Workload {
	scanning := func(open func(context.Context, *Scratch, *FilledLog) (scanFunc, error)) Trial {
		return InScratch(func(ctx context.Context, s *Scratch, b Budget) (Sample, error) {
			log, err := s.SharedLog(ctx, h, ForReading)
			if err != nil {
				return Sample{}, err
			}
			scan, err := open(ctx, s, log)
			if err != nil {
				return Sample{}, err
			}
			l := Load{Workers: 1, Items: log.Size(), Do: func(ctx context.Context, _, _ int) error {
				var read int
				var last events.Event
				visit := func(e events.Event) {
					read++
					last = e
				}
				if err := scan(ctx, visit); err != nil {
					return err
				}
				if read != log.Size() || len(last.Data) != SmallPayload {
					return fmt.Errorf("read %d events, the last with %d bytes; want %d with %d", read, len(last.Data), log.Size(), SmallPayload)
				}
				return nil
			}}
			return l.Measure(ctx, b)
		})
	}
	return Workload{Name: "replay", Title: "Replay", Contenders: []Contender{
		{Name: "raw scan", On: []Family{SQLiteFile}, Trial: scanning(rawScanSQLite)},
		{Name: "raw scan", On: []Family{Postgres}, Trial: scanning(rawScanPostgres)},
		{Name: Daybook.Name, Trial: scanning(scanLog)},
	}}
}

type scanFunc func(ctx context.Context, visit func(events.Event)) error

func scanLog(_ context.Context, _ *Scratch, log *FilledLog) (scanFunc, error) {
	return func(ctx context.Context, visit func(events.Event)) error {
		for e, err := range log.Store.Scan(ctx, events.ListOptions{}) {
			if err != nil {
				return err
			}
			visit(e)
		}
		return nil
	}, nil
}

func rawScanSQLite(ctx context.Context, s *Scratch, log *FilledLog) (scanFunc, error) {
	conn, err := s.OpenEngine(ctx)
	if err != nil {
		return nil, err
	}
	rows, _, err := conn.Prepare(log.Expand(rawScanSQL))
	if err != nil {
		return nil, err
	}
	s.AtClose(rows.Close)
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

func rawScanPostgres(ctx context.Context, s *Scratch, log *FilledLog) (scanFunc, error) {
	pool, err := s.OpenPool(ctx)
	return func(ctx context.Context, visit func(events.Event)) error {
		var e events.Event
		var millis int64
		var metadata, data []byte
		rows, _ := pool.Query(ctx, log.Expand(rawScanSQL)) // ForEachRow reports its error.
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
