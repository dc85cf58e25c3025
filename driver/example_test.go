package driver_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
)

// A Conn that takes only batches. This one prints what it would send to its database.
func ExampleNewConn() {
	transact := func(_ context.Context, batch []driver.Statement) ([]driver.Rows, error) {
		for _, s := range batch {
			fmt.Println(s.SQL, s.Args)
		}
		return make([]driver.Rows, len(batch)), nil
	}
	db := core.New(driver.NewConn(nil, transact), driver.Postgres(), core.Options{})
	defer db.Close()

	_, err := db.Execute(context.Background(), driver.Statement{SQL: "DELETE FROM seats WHERE seat = ?", Args: []any{"1A"}})
	fmt.Println(err)
	// Output:
	// DELETE FROM seats WHERE seat = $1 [1A]
	// <nil>
}

// A Conn keeps the database's message, and adds what it knows about the failure.
func ExampleMark() {
	err := driver.Mark(errors.New("deadlock detected"), driver.ErrRolledBack, driver.ErrRetryable)
	fmt.Println(err)
	fmt.Println(errors.Is(err, driver.ErrRolledBack), errors.Is(err, driver.ErrUnavailable))
	// Output:
	// deadlock detected
	// true false
}

// Backends give an integer in different Go types.
func ExampleInt64() {
	for _, value := range []any{int64(42), "42", json.Number("42")} {
		fmt.Println(driver.Int64(value))
	}
	// Output:
	// 42 <nil>
	// 42 <nil>
	// 42 <nil>
}
