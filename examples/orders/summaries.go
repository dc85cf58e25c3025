package main

import (
	"context"
	"errors"
	"strings"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// The projection is a table with a row for each order, so that a customer's orders can be listed.
const summariesConsumer = "order-summaries"

var summariesTable = []driver.Statement{
	{SQL: `CREATE TABLE IF NOT EXISTS order_summaries (id TEXT PRIMARY KEY, customer TEXT NOT NULL, status TEXT NOT NULL)`},
	{SQL: `CREATE INDEX IF NOT EXISTS order_summaries_customer ON order_summaries (customer)`},
}

// summarize returns statements that commit together with the consumer's cursor, so each runs once.
func summarize(_ context.Context, page []events.Event) ([]driver.Statement, error) {
	statements := make([]driver.Statement, len(page))
	for i, e := range page {
		payload, err := schema.Decode(e)
		if err != nil {
			return nil, err
		}
		id, status := strings.TrimPrefix(e.AssetID, "order/"), statusAfter[e.Type]
		switch p := payload.(type) {
		case Placed:
			statements[i] = driver.Statement{SQL: `INSERT INTO order_summaries VALUES (?, ?, ?)`, Args: []any{id, p.Customer, status}}
		case events.Tombstone:
			statements[i] = driver.Statement{SQL: `DELETE FROM order_summaries WHERE id = ?`, Args: []any{id}}
		default:
			statements[i] = driver.Statement{SQL: `UPDATE order_summaries SET status = ? WHERE id = ?`, Args: []any{status, id}}
		}
	}
	return statements, nil
}

// statusesOf returns the status of each of a customer's orders. It sees every command answered so far, by any replica.
func (s *service) statusesOf(ctx context.Context, customer string) (map[string]string, error) {
	lastID, err := s.store.LastID(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.store.WaitConsumer(ctx, summariesConsumer, lastID); err != nil {
		return nil, err
	}
	rows, err := s.db.Execute(ctx, driver.Statement{SQL: `SELECT id, status FROM order_summaries WHERE customer = ?`, Args: []any{customer}, ReadOnly: true})
	statuses := map[string]string{}
	for _, row := range rows.Values {
		id, idErr := driver.Text(row[0])
		status, statusErr := driver.Text(row[1])
		statuses[id], err = status, errors.Join(err, idErr, statusErr)
	}
	return statuses, err
}
