package events_test

import (
	"context"
	"log"
	"time"

	"github.com/daybook/daybook/core/events"
)

func ExampleFilter() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved", "typed", "published")
	defer db.Close()

	lastDay := &events.Filter{
		AssetTypes: []string{"document"},
		Types:      []string{"saved", "published"},
		Since:      time.Now().Add(-24 * time.Hour),
	}
	for e, err := range store.Scan(ctx, events.ListOptions{Filter: lastDay}) {
		if err != nil {
			log.Panic(err)
		}
		show(e)
	}
	// Output:
	// #2 readme v2 saved
	// #4 readme v4 published
}
