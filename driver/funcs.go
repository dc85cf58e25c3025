package driver

import (
	"context"
	"fmt"
)

// NewConn returns the [Conn] that two functions make. They have the duties of
// [Executor] and [Transactor], and of a Conn: both must be safe for concurrent use.
//
// execute may be nil. A lone statement then runs as a batch of one, so a read waits
// as a write does, and the Dialect must do without Reclaim, Scrub and
// Migrations.Concurrently, which no transaction can hold. NewConn panics if transact is nil.
func NewConn(
	execute func(ctx context.Context, s Statement) (Rows, error),
	transact func(ctx context.Context, batch []Statement) ([]Rows, error),
) Conn {
	if transact == nil {
		panic("driver: NewConn needs a transact function")
	}
	return &funcConn{execute, transact}
}

type funcConn struct {
	execute  func(context.Context, Statement) (Rows, error)
	transact func(context.Context, []Statement) ([]Rows, error)
}

func (c *funcConn) Execute(ctx context.Context, s Statement) (Rows, error) {
	if c.execute != nil {
		return c.execute(ctx, s)
	}
	results, err := c.transact(ctx, []Statement{s})
	if err != nil {
		return Rows{}, err
	}
	if len(results) != 1 {
		return Rows{}, fmt.Errorf("driver: transact gave %d results for 1 statement", len(results))
	}
	return results[0], nil
}

func (c *funcConn) Transact(ctx context.Context, batch []Statement) ([]Rows, error) {
	return c.transact(ctx, batch)
}
