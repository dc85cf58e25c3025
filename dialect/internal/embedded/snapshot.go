package embedded

import (
	"context"
	"errors"

	"github.com/daybook/daybook/driver"
)

// Snapshot implements driver.Snapshotter for a pool of readers of a file in WAL
// mode. A snapshot may last long, so it gets a connection beside the pool's own.
func (p *Pool) Snapshot(ctx context.Context, read func(driver.Executor) error) error {
	if p.open == nil {
		// The one connection is the writer's too.
		return errors.ErrUnsupported
	}
	c, err := p.open(ctx)
	if err != nil {
		return classify(ctx, err, true)
	}
	defer c.Close() // This ends the transaction.
	if _, err := c.run("BEGIN DEFERRED"); err != nil {
		return classify(ctx, err, true)
	}
	return read(snapshot{c})
}

type snapshot struct{ c *Connection }

func (s snapshot) Execute(ctx context.Context, statement driver.Statement) (driver.Rows, error) {
	// After some errors SQLite rolls back by itself, and a later statement would see a newer state.
	if s.c.raw.GetAutocommit() {
		return driver.Rows{}, errors.New("the snapshot has ended")
	}
	statement.ReadOnly = true
	return s.c.Execute(ctx, statement)
}
