package fault_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/daybook/daybook/conformance/fault"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

// A lost reply leaves an append in doubt, unless it has an idempotency key.
func Example() {
	ctx := context.Background()
	conn, err := sqlite.Open(ctx, "", sqlite.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()

	next := fault.None
	faulty := fault.New(conn, func([]driver.Statement) fault.Kind {
		kind := next
		next = fault.None
		return kind
	})
	db := core.New(faulty, sqlite.Dialect(), core.Options{})
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		log.Panic(err)
	}
	in := events.Input{AssetType: "order", AssetID: "o1", Type: "placed", Data: 1, Actor: events.User("u1")}

	next = fault.LoseReply
	_, err = store.Append(ctx, in)
	fmt.Println("unknown:", errors.Is(err, core.ErrOutcomeUnknown))

	next, in.IdempotencyKey = fault.LoseReply, "k1"
	stored, err := store.Append(ctx, in)
	fmt.Println("with a key:", stored.ID, err)
	// Output:
	// unknown: true
	// with a key: 2 <nil>
}
