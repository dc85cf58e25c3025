package core_test

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

func ExampleDB_Migrate() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()
	defer must(events.Open(ctx, db, events.Options{})).Close()
	must(ledger.Open(ctx, db, ledger.Options{}))

	err := db.Migrate(ctx, core.MigrateOptions{
		Indexes: []string{"type"},
		Progress: func(p core.MigrateProgress) {
			if p.Finished {
				fmt.Println("applied", p.Number, p.Name)
			}
		},
	}, events.Tables(events.Options{}), ledger.Tables(ledger.Options{}))
	fmt.Println(err)
	// Output:
	// applied 4 type
	// <nil>
}
