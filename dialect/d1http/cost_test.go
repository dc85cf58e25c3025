package d1http_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/daybook/daybook/core/events"
)

// The counts are workerd's own, which are what D1 bills by.
func TestRowsWrittenByAnAppend(t *testing.T) {
	conn := workerd(t).REST.Connect(t)
	store := openEvents(t, conn, newPrefix())
	cost := func(appends int, key string) float64 {
		before := conn.Usage()
		must(t, errors.Join(atOnce(appends, func(i int) error {
			in := input(fmt.Sprint(i%7), i)
			in.IdempotencyKey = key
			_, err := store.Append(t.Context(), in)
			return err
		})...))
		return float64(conn.Usage().RowsWritten-before.RowsWritten) / float64(appends)
	}
	if alone, keyed, grouped := cost(1, ""), cost(1, "k"), cost(200, ""); alone != 3 || keyed != 5 || grouped <= 2 || grouped > 3 {
		t.Errorf("an append wrote %v rows alone, %v with a key and %v in a group; want 3, 5, and from 2 to 3", alone, keyed, grouped)
	}

	before := conn.Usage()
	_, err := store.ListAll(t.Context(), events.ListOptions{AssetID: "0", Limit: 1})
	must(t, err)
	if after := conn.Usage(); after.Requests != before.Requests+1 || after.RowsRead <= before.RowsRead || after.RowsRead > before.RowsRead+3 {
		t.Errorf("reading one event took the usage from %+v to %+v", before, after)
	}
}
