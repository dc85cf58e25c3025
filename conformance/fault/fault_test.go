package fault_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/conformance/fault"
	"github.com/daybook/daybook/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// recorder notes the first argument of each request that it runs. "hang" lasts until its context ends.
type recorder struct{ ran []any }

func (r *recorder) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if s.SQL == "hang" {
		<-ctx.Done()
		return driver.Rows{}, ctx.Err()
	}
	r.ran = append(r.ran, s.Args[0])
	return driver.Rows{}, nil
}

func (r *recorder) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	rows, err := r.Execute(ctx, batch[0])
	return []driver.Rows{rows}, err
}

func TestEachKindBefallsTheFirstOfThreeRequests(t *testing.T) {
	for _, c := range []struct {
		name             string
		kind             fault.Kind
		sql              string
		fails, certainly bool
		ran              []any
	}{
		{name: "none", kind: fault.None, ran: []any{"a", "b", "c"}},
		{name: "reject", kind: fault.Reject, fails: true, certainly: true, ran: []any{"b", "c"}},
		{name: "lose request", kind: fault.LoseRequest, fails: true, ran: []any{"b", "c"}},
		{name: "lose reply", kind: fault.LoseReply, fails: true, ran: []any{"a", "b", "c"}},
		{name: "deliver late", kind: fault.DeliverLate, fails: true, ran: []any{"b", "a", "c"}},
		{name: "delay", kind: fault.Delay, ran: []any{"a", "b", "c"}},
		{name: "cancel", kind: fault.Cancel, sql: "hang", fails: true, ran: []any{"b", "c"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inner := &recorder{}
			conn := fault.New(inner, func(request []driver.Statement) fault.Kind {
				if request[0].Args[0] == "a" {
					return c.kind
				}
				return fault.None
			})
			args := []any{"a"}
			_, err := conn.Transact(t.Context(), []driver.Statement{{SQL: c.sql, Args: args}})
			if errors.Is(err, fault.ErrInjected) != c.fails || errors.Is(err, driver.ErrRolledBack) != c.certainly {
				t.Errorf("got error %v; want injected %v, rolled back %v", err, c.fails, c.certainly)
			}
			// A caller may use its memory again once the call has returned.
			for _, args[0] = range []any{"b", "c"} {
				if _, err := conn.Execute(t.Context(), driver.Statement{Args: args}); err != nil {
					t.Fatal(err)
				}
			}
			if !slices.Equal(inner.ran, c.ran) {
				t.Errorf("ran %v, want %v", inner.ran, c.ran)
			}
		})
	}
}

func TestFlushDeliversALateRequestOnce(t *testing.T) {
	inner := &recorder{}
	conn := fault.New(inner, func([]driver.Statement) fault.Kind { return fault.DeliverLate })
	if _, err := conn.Execute(t.Context(), driver.Statement{Args: []any{"a"}}); err == nil || len(inner.ran) > 0 {
		t.Fatalf("got error %v and ran %v; want an error and nothing run", err, inner.ran)
	}
	conn.Flush(t.Context())
	conn.Flush(t.Context())
	if !slices.Equal(inner.ran, []any{"a"}) {
		t.Errorf("ran %v, want [a]", inner.ran)
	}
}
