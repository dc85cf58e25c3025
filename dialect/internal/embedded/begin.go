package embedded

import (
	"context"
	"errors"

	"github.com/daybook/daybook/driver"
)

// InTransaction implements driver.Beginner.
func (p *Pool) InTransaction(ctx context.Context, work func(driver.Executor) error) error {
	_, err := Use(ctx, p, func(c *Connection) (struct{}, error) { return struct{}{}, c.inTransaction(ctx, work) })
	return err
}

func (c *Connection) inTransaction(ctx context.Context, work func(driver.Executor) error) error {
	if err := c.startCall(true); err != nil {
		return classify(ctx, err, true)
	}
	defer c.endCall()
	c.counters.disown()

	defer c.rollBack()
	if _, err := c.runUncommitted(ctx, nil); err != nil {
		return classify(ctx, err, true)
	}
	if err := errors.Join(work(openTransaction{c}), ctx.Err()); err != nil {
		return driver.Mark(err, driver.ErrRolledBack)
	}
	return c.commit(ctx)
}

type openTransaction struct{ c *Connection }

func (t openTransaction) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	defer t.c.raw.SetInterrupt(t.c.raw.SetInterrupt(ctx))
	rows, err := t.c.runInBatch(s)
	if err != nil {
		return driver.Rows{}, classify(ctx, err, true)
	}
	return rows, nil
}
