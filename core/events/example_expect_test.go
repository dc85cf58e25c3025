package events_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/events"
)

// No two users can take one name, though each has a stream of their own.
func ExampleStore_StageExpectNone() {
	ctx := context.Background()
	db, store := openLog(ctx)
	defer db.Close()

	takeName := func(userID, name string) error {
		metadata := map[string]string{"name": name}
		taken := events.Filter{Types: []string{"name.taken"}, Metadata: metadata}

		seenUpTo, err := store.LastID(ctx)
		if err != nil {
			return err
		}
		owners, err := store.ListAll(ctx, events.ListOptions{Filter: &taken, Limit: 1})
		if err != nil {
			return err
		}
		if len(owners) > 0 {
			return errors.New("the name is taken")
		}

		_, err = db.Commit(ctx,
			store.StageExpectNone(taken, seenUpTo),
			store.StageAppend(events.Input{
				AssetType: "user", AssetID: userID, Type: "name.taken",
				Data: struct{}{}, Metadata: metadata, Actor: events.User(userID),
			}))
		return err // It matches events.ErrConflict if someone has taken the name meanwhile.
	}
	fmt.Println(takeName("user-1", "north"))
	fmt.Println(takeName("user-2", "north"))
	// Output:
	// <nil>
	// the name is taken
}

// An order is placed only if the price list that it was worked out from still stands.
func ExampleStore_StageExpect() {
	ctx := context.Background()
	db, store := openLog(ctx)
	defer db.Close()
	prices := must(store.Append(ctx, edit("prices", "published")))
	must(store.Append(ctx, edit("prices", "published")))

	_, err := db.Commit(ctx,
		store.StageExpect("prices", prices.Version),
		store.StageAppend(edit("order-1", "placed")))
	fmt.Println(errors.Is(err, events.ErrConflict), err)
	// Output:
	// true events: version conflict: asset "prices" is at version 2, expected 1
}
