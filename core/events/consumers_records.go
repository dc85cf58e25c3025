package events

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/transfer"
)

func init() {
	filterRecords.View, failureRecords.View = viewOfConsumers(filterRecords), viewOfConsumers(failureRecords)
	exportLayout.Add(transfer.Addition{Migration: consumerStateMigration, Tables: []*transfer.Table{filterRecords, failureRecords}})
}

func checkStoredText(field, value string) error { return check.Text(field, value, check.MaxTextBytes) }

var filterRecords = &transfer.Table{
	Record: "consumerFilter", From: "{event_consumer_filters}", KeyWidth: 1, Pinned: true,
	Columns: []transfer.Column{
		transfer.Name("name", "name"),
		transfer.Text("conditions", "conditions", checkStoredText),
	},
	Check: func(r transfer.Row) error {
		if r.Text("conditions") == "" {
			return errors.New("its conditions are empty")
		}
		return nil
	},
}

var failureRecords = &transfer.Table{
	Record: "consumerFailure", From: "{event_consumer_failures}", KeyWidth: 1, Pinned: true,
	Columns: []transfer.Column{
		transfer.Name("name", "name"),
		transfer.Count("first_id", "fromId", 1),
		transfer.Count("last_id", "toId", 1),
		transfer.Time("failed_at", "failedAt"),
		transfer.Text("message", "error", checkStoredText),
	},
	Check: func(r transfer.Row) error {
		if r.Int("first_id") > r.Int("last_id") {
			return fmt.Errorf("its first event, %d, is after its last, %d", r.Int("first_id"), r.Int("last_id"))
		}
		return nil
	},
}

// viewOfConsumers reads a table with one statement, so that consumers may run during
// an export. It keeps the rows of the consumers and the events that the export has.
func viewOfConsumers(t *transfer.Table) func(context.Context, transfer.Store, map[*transfer.Table]transfer.View) (transfer.View, error) {
	return func(ctx context.Context, s transfer.Store, views map[*transfer.Table]transfer.View) (transfer.View, error) {
		values, err := s.Query(ctx, "SELECT "+t.Selection()+" FROM "+t.From+" AS t ORDER BY t.name", nil)
		if err != nil {
			return transfer.View{}, err
		}
		rows, err := row.All(values, t.Read)
		exported := map[string]bool{}
		for _, consumer := range views[consumerRecords].Rows {
			exported[consumer.Text("name")] = true
		}
		var lastID int64
		for _, head := range views[headRecords].Rows {
			lastID = head.Int("last_id")
		}
		return transfer.View{Rows: slices.DeleteFunc(rows, func(r transfer.Row) bool {
			return !exported[r.Text("name")] || t == failureRecords && r.Int("last_id") > lastID
		})}, err
	}
}
