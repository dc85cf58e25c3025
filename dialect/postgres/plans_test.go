package postgres_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

// A prepared statement keeps the plan that it got while the tables were nearly empty.
func TestWritesScanNoTableThatGrows(t *testing.T) {
	ctx, db := t.Context(), openDB(t, newSchema(t)+"&pool_max_conns=1", core.Options{})
	store, storeErr := events.Open(ctx, db, events.Options{})
	books, booksErr := ledger.Open(ctx, db, ledger.Options{})
	ok(t, errors.Join(storeErr, booksErr))
	ok(t, openBudget(ctx, books, 1e9))

	for _, table := range []string{"events", "event_keys", "charges", "charge_transitions"} {
		// An analysis halfway would rightly find them small enough to scan.
		_, err := db.Transact(ctx, batch("ALTER TABLE daybook_"+table+" SET (autovacuum_enabled = false)"))
		ok(t, err)
	}
	scanned := func() any {
		value(t, db, "SELECT pg_stat_force_next_flush()")
		return value(t, db, `SELECT string_agg(relname || ' ' || seq_tup_read, ', ' ORDER BY relname) FROM pg_stat_user_tables
			WHERE schemaname = current_schema() AND n_tup_ins > 10`)
	}
	var settled any
	for round := range int64(20) {
		// The first five runs of a statement are each planned anew.
		if round == 12 {
			settled = scanned()
		}
		var writers errgroup.Group
		for i := range 40 {
			writers.Go(func() error {
				id := fmt.Sprint(round, "/", i)
				in := events.Input{AssetType: "t", AssetID: fmt.Sprint(i), Type: "x", Data: 1, Actor: events.User("u")}
				if i%2 == 0 {
					in.IdempotencyKey, in.ExpectedVersion = id, &round
				}
				_, appendErr := store.Append(ctx, in)
				held, holdErr := books.CreateCharge(ctx, charge(id, 1))
				_, moveErr := books.TransitionCharge(ctx, ledger.Transition{
					ChargeID: id, From: held.Charge.State, To: ledger.State{Payment: ledger.PaymentSettling, Fulfillment: ledger.FulfillmentCompleted},
				})
				return errors.Join(appendErr, holdErr, moveErr)
			})
		}
		ok(t, writers.Wait())

		// A lone write, and a pair, have statements or row counts of their own.
		for _, assets := range [][]string{{"lone"}, {"left", "right"}} {
			var in []events.Input
			for _, asset := range assets {
				in = append(in, events.Input{
					AssetType: "t", AssetID: asset, Type: "x", Data: 1, Actor: events.User("u"), IdempotencyKey: fmt.Sprint(round), ExpectedVersion: &round,
				})
			}
			_, err := store.AppendAll(ctx, in)
			ok(t, err)
		}
	}
	if text, _ := settled.(string); strings.Count(text, "daybook_") != 4 {
		t.Fatalf("got the statistics %q, want those of four tables", text)
	}
	want(t, "rows read by scanning", scanned(), settled)
}
