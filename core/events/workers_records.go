package events

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/internal/transfer"
	"github.com/daybook/daybook/core/internal/worklog"
)

func init() {
	workerRecords.View = viewWorkers
	exportLayout.Add(transfer.Addition{Migration: workersMigration, Tables: []*transfer.Table{workerRecords, backlogRecords}, Rules: workerRules})
}

func zero(transfer.Row, int64) int64 { return 0 }

// A lease is not exported: the copy's is free.
var workerRecords = &transfer.Table{
	Record: "worker", From: "{event_workers}", KeyWidth: 1, Pinned: true,
	Columns: []transfer.Column{
		transfer.Name("name", "name"),
		transfer.Count("through_id", "throughId", 0),
		transfer.Local("generation", importedGeneration),
		transfer.Local("revision", zero), transfer.Local("holder", zero), transfer.Local("beat", zero), transfer.Local("lease_ms", zero),
	},
}

// importedGeneration is the same for a cursor and its worker, which ties the two together again.
func importedGeneration(transfer.Row, int64) int64 { return 0 }

var backlogRecords = &transfer.Table{
	Record: "backlog", From: "{event_backlog}", KeyWidth: 2, Pinned: true,
	Columns: []transfer.Column{
		transfer.Name("worker", "worker"),
		transfer.Name("asset_id", "assetId"),
		transfer.Count("version", "eventVersion", 1),
		transfer.Count("event_id", "eventId", 1),
		transfer.Count("attempts", "attempts", 0),
		transfer.Text("error", "error", func(field, value string) error { return check.Text(field, value, worklog.MaxErrorBytes) }).Optional(),
	},
	Label: func(r transfer.Row) string { return backlogLabel(r.Text("asset_id"), r.Text("worker")) },
	Check: func(r transfer.Row) error {
		if r.Has("error") && r.Text("error") == "" {
			return errors.New("error is empty")
		}
		return nil
	},
}

func backlogLabel(assetID, worker string) string {
	return assetLabel("backlog of worker", assetID, worker)
}

// viewWorkers gives the views of both tables, while the workers run on.
//
// It reads how far each worker has come, and then the backlog. Every event up to
// there was done or in the backlog at the first reading, so it is at the second.
// That holds unless a cursor is reset meanwhile, which is looked for last.
func viewWorkers(ctx context.Context, s transfer.Store, views map[*transfer.Table]transfer.View) (transfer.View, error) {
	cursors := byName(views[consumerRecords].Rows)
	if len(cursors) == 0 {
		return transfer.View{}, nil
	}
	var lastID int64
	if head := views[headRecords].Rows; len(head) > 0 {
		lastID = head[0].Int("last_id")
	}
	values, err := s.Query(ctx, `
		SELECT `+workerRecords.Selection()+` FROM (
			SELECT name, generation, revision, holder, beat, lease_ms,
				CASE WHEN through_id < CAST(:last_id AS BIGINT) THEN through_id ELSE CAST(:last_id AS BIGINT) END AS through_id
			FROM {event_workers}
		) AS t ORDER BY t.name`, sqltext.Args{"last_id": lastID})
	if err != nil {
		return transfer.View{}, err
	}
	workers, err := row.All(values, workerRecords.Read)
	if err != nil {
		return transfer.View{}, err
	}
	workers = slices.DeleteFunc(workers, func(w transfer.Row) bool { return !sameGeneration(w, cursors) })

	backlog, err := s.All(ctx, backlogRecords)
	if err != nil {
		return transfer.View{}, err
	}
	current, hasBacklog := byName(workers), map[string]bool{}
	backlog = slices.DeleteFunc(backlog, func(entry transfer.Row) bool {
		_, isCurrent := current[entry.Text("worker")]
		return !isCurrent || entry.Int("event_id") > lastID
	})
	for _, entry := range backlog {
		hasBacklog[entry.Text("worker")] = true
	}
	views[backlogRecords] = transfer.View{Rows: backlog}

	// A worker of which its cursor says everything needs no record, so the export can stay of version 1.
	workers = slices.DeleteFunc(workers, func(w transfer.Row) bool {
		return !hasBacklog[w.Text("name")] && w.Int("through_id") <= cursors[w.Text("name")].Int("after_id")
	})
	return transfer.View{Rows: workers}, checkCursorsKept(ctx, s, cursors)
}

func byName(rows []transfer.Row) map[string]transfer.Row {
	named := map[string]transfer.Row{}
	for _, r := range rows {
		named[r.Text("name")] = r
	}
	return named
}

func sameGeneration(r transfer.Row, cursors map[string]transfer.Row) bool {
	cursor, found := cursors[r.Text("name")]
	return found && cursor.Int("generation") == r.Int("generation")
}

func checkCursorsKept(ctx context.Context, s transfer.Store, pinned map[string]transfer.Row) error {
	rows, err := s.All(ctx, consumerRecords)
	if err != nil {
		return err
	}
	now := byName(rows)
	for name, cursor := range pinned {
		if !sameGeneration(cursor, now) {
			return fmt.Errorf("%w: consumer %.1024q was reset or deleted", transfer.ErrSourceChanged, name)
		}
	}
	return nil
}

var workerRules = []transfer.Rule{
	{
		Over: workerRecords,
		SQL: `
			SELECT w.name, CAST(w.through_id AS TEXT) AS passed, CAST(h.last_id AS TEXT) AS head
			FROM {stretch} AS w CROSS JOIN {event_log} AS h WHERE w.through_id > h.last_id ORDER BY w.name`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(fmt.Sprintf("worker %.1024q", r.Text()), "its place, %d, is beyond the head, %d", r.Int(), r.Int())
		},
	},
	{
		// Code that knows only format 1 may have erased the event or deleted the cursor of an entry that is not parked.
		Over: backlogRecords,
		SQL: `
			SELECT asset_id, worker, problem FROM (
				SELECT b.asset_id, b.worker, CASE
					WHEN (SELECT w.name FROM {event_workers} AS w WHERE w.name = b.worker) IS NULL THEN 'its worker is missing'
					WHEN b.event_id > (SELECT last_id + 1 FROM {event_log}) THEN 'its event is beyond the head'
					WHEN b.error IS NULL THEN NULL
					WHEN (SELECT c.name FROM {event_consumers} AS c WHERE c.name = b.worker) IS NULL THEN 'its worker has no cursor'
					WHEN (SELECT e.id FROM {events} AS e WHERE e.id = b.event_id AND e.asset_id = b.asset_id AND e.version = b.version) IS NULL
						THEN 'its parked event is missing'
					WHEN (SELECT version FROM {event_format}) < 2 THEN 'it is parked, but the log has format 1'
				END AS problem
				FROM {stretch} AS b
			) AS judged WHERE problem IS NOT NULL ORDER BY worker, asset_id`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(backlogLabel(r.Text(), r.Text()), "%s", r.Text())
		},
	},
}
