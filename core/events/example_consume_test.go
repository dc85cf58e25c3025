package events_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// keepBalances adds each deposit to its account, and a bonus to an account's first.
func keepBalances(ctx context.Context, tx driver.Executor, page []events.Event) error {
	for _, e := range page {
		rows, err := tx.Execute(ctx, driver.Statement{SQL: "SELECT cents FROM balances WHERE account = ?", Args: []any{e.AssetID}})
		if err != nil {
			return err
		}
		var cents int64
		if err := json.Unmarshal(e.Data, &cents); err != nil {
			return err
		}
		sql := "UPDATE balances SET cents = cents + CAST(? AS BIGINT) WHERE account = ?"
		if len(rows.Values) == 0 {
			sql = "INSERT INTO balances (cents, account) VALUES (CAST(? AS BIGINT) + 100, ?)"
		}
		if _, err := tx.Execute(ctx, driver.Statement{SQL: sql, Args: []any{cents, e.AssetID}}); err != nil {
			return err
		}
	}
	return nil
}

// A handler reads what the earlier events of its page have written.
func ExampleStore_CatchUpInTx() {
	ctx := context.Background()
	db, err := core.Open(ctx, "memory:", core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	if _, err := db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE balances (account TEXT PRIMARY KEY, cents BIGINT)"}); err != nil {
		log.Panic(err)
	}
	deposit := events.Input{AssetType: "account", AssetID: "a1", Type: "deposited", Data: 250, Actor: events.User("u1")}
	if _, err := store.AppendAll(ctx, []events.Input{deposit, deposit}); err != nil {
		log.Panic(err)
	}

	if _, err := store.CatchUpInTx(ctx, "balances", keepBalances, events.ConsumeOptions{}); err != nil {
		log.Panic(err)
	}
	rows, err := db.Execute(ctx, driver.Statement{SQL: "SELECT account, cents FROM balances", ReadOnly: true})
	fmt.Println(rows.Values, err)
	// Output: [[a1 600]] <nil>
}
