package sqldb

import (
	"cmp"
	"context"

	"github.com/daybook/daybook/driver"
)

// InTransaction implements driver.Beginner. Its connection is not watched for silence.
func (c *Conn) InTransaction(ctx context.Context, work func(driver.Executor) error) error {
	db, err := c.identify(ctx)
	if err != nil {
		return notWritten(ctx, err)
	}
	if !db.sqlite {
		if err := c.learnSettings(ctx); err != nil {
			return err
		}
	}
	_, err = (&call{Conn: c, db: db, work: work}).transact(ctx)
	return err
}

// Execute runs a statement of the call's work.
func (t *transaction) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	rows, err := t.query(ctx, t.tx, s)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return driver.Rows{}, notWritten(ctx, err)
	}
	return rows, nil
}
