package driver_test

import (
	"context"
	"errors"
	"testing"

	"github.com/daybook/daybook/driver"
)

func TestNewConnSendsEachCallToItsFunction(t *testing.T) {
	execute := func(context.Context, driver.Statement) (driver.Rows, error) {
		return driver.Rows{Columns: []string{"execute"}}, nil
	}
	transact := func(_ context.Context, batch []driver.Statement) ([]driver.Rows, error) {
		switch batch[0].SQL {
		case "fail":
			return nil, driver.ErrRolledBack
		case "forget the result":
			return nil, nil
		}
		return []driver.Rows{{Columns: []string{"transact"}}}, nil
	}
	both, onlyTransact := driver.NewConn(execute, transact), driver.NewConn(nil, transact)
	for conn, want := range map[driver.Conn]string{both: "execute", onlyTransact: "transact"} {
		if rows, err := conn.Execute(t.Context(), driver.Statement{}); err != nil || rows.Columns[0] != want {
			t.Errorf("Execute gave %v, %v; want %s's answer", rows, err, want)
		}
		if results, err := conn.Transact(t.Context(), []driver.Statement{{}}); err != nil || results[0].Columns[0] != "transact" {
			t.Errorf("Transact gave %v, %v", results, err)
		}
	}
	if _, err := onlyTransact.Execute(t.Context(), driver.Statement{SQL: "fail"}); !errors.Is(err, driver.ErrRolledBack) {
		t.Errorf("a failure gave %v", err)
	}
	if _, err := onlyTransact.Execute(t.Context(), driver.Statement{SQL: "forget the result"}); err == nil || errors.Is(err, driver.ErrRolledBack) {
		t.Errorf("a missing result gave %v, want an unknown outcome", err)
	}
}
