package events

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// errCursorMoved says that another copy, a reset or a deletion got there first. The page is dropped.
var errCursorMoved = errors.New("the consumer's cursor has moved")

// cursorIsUnmoved selects the consumer's row if it is still where the page was read from, and the log still has the page.
const cursorIsUnmoved = `name = :name AND after_id = CAST(:after_id AS BIGINT) AND generation = CAST(:generation AS BIGINT)
		AND NOT ` + logIsRewound

var (
	cursorMovedSQL = catalog.Add("consume: has the cursor moved", `
		SELECT 'moved' WHERE NOT EXISTS (SELECT 1 FROM {event_consumers} WHERE `+cursorIsUnmoved+`)`)

	advanceCursorSQL = catalog.Add("consume: advance the cursor", `
		UPDATE {event_consumers} SET after_id = CAST(:through_id AS BIGINT), updated_at = CAST(:now AS BIGINT)
		WHERE `+cursorIsUnmoved+`
		RETURNING after_id`)

	alwaysRefuseSQL = catalog.Add("consume: roll a trial back", `SELECT 'tried'`)
)

// apply hands a page to the handler, and commits its statements together with
// the cursor's move to throughID. The page is empty if the filter left nothing.
func (c *consumption) apply(ctx context.Context, page []Event, throughID int64) error {
	statements, err := c.statementsFor(ctx, page)
	if err != nil {
		c.handlerFailed = true
		return c.pageError(page, throughID, err)
	}
	err = c.commit(ctx, statements, throughID)
	if isStatementFailure(ctx, err) {
		err = c.nameFailedStatement(ctx, statements, throughID, err)
	}
	if err != nil {
		return c.pageError(page, throughID, err)
	}
	c.cursor.afterID = throughID
	c.handled += int64(len(page))
	return nil
}

func (c *consumption) statementsFor(ctx context.Context, page []Event) ([]driver.Statement, error) {
	if len(page) == 0 {
		return nil, nil
	}
	statements, err := c.handler(ctx, page)
	if err != nil {
		return nil, err
	}
	return c.store.engine.CheckCallers(statements)
}

func (c *consumption) commit(ctx context.Context, statements []driver.Statement, throughID int64) error {
	w, advanced := c.newPageWrite(statements, throughID)
	if err := c.store.runUnwrapped(ctx, w); err != nil {
		return err
	}
	if !*advanced {
		return errCursorMoved
	}
	return nil
}

// newPageWrite moves the cursor before it runs the handler's statements, so that
// nothing that those do to the session can misdirect the move.
func (c *consumption) newPageWrite(statements []driver.Statement, throughID int64) (w *engine.Write, advanced *bool) {
	s := c.store
	args := sqltext.Args{
		"name": c.name, "after_id": c.cursor.afterID, "generation": c.cursor.generation,
		"through_id": throughID, "marks": markList(c.tail.marks), "now": s.now().UnixMilli(),
	}
	w, advanced = s.newConsumerWrite(c.name), new(bool)
	// Without statements there is nothing to roll back, and a lost race is just an update of no row.
	if len(statements) > 0 {
		w.Guard(s.bind(cursorMovedSQL, args), func(context.Context, string) error { return errCursorMoved })
	}
	w.Add(func(results []driver.Rows) error {
		*advanced = len(results[0].Values) > 0
		return nil
	}, s.bind(advanceCursorSQL, args))
	if len(statements) > 0 {
		w.AddCallers(nil, statements...)
	}
	return w, advanced
}

// isStatementFailure reports whether the database refused a batch for what is in it.
func isStatementFailure(ctx context.Context, err error) bool {
	if ctx.Err() != nil || !errors.Is(err, driver.ErrRolledBack) {
		return false
	}
	for _, other := range []error{driver.ErrRetryable, driver.ErrUnavailable, engine.ErrTooLarge, ErrClosed} {
		if errors.Is(err, other) {
			return false
		}
	}
	return true
}

// diagnosisTimeout bounds the work that goes into explaining a failure.
const diagnosisTimeout = 10 * time.Second

// nameFailedStatement adds to a page's failure which statement caused it.
//
// D1 does not say where a batch failed. So this runs ever better guesses at the
// longest start of the page that works, and rolls each back: about eight for 256
// statements. If they do not show the culprit, the failure stays as it is.
func (c *consumption) nameFailedStatement(ctx context.Context, statements []driver.Statement, throughID int64, failure error) error {
	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	errWorked := errors.New("the statements worked")

	// So many statements are known to work, and to fail. One more than all of them stands for the commit.
	working, failing := -1, len(statements)+1
	for failing-working > 1 {
		count := (working + failing) / 2
		w, _ := c.newPageWrite(statements[:count], throughID)
		w.Guard(c.store.bind(alwaysRefuseSQL, nil), func(context.Context, string) error { return errWorked })
		err := c.store.runUnwrapped(ctx, w)
		switch {
		case errors.Is(err, errWorked):
			working = count
		case isStatementFailure(ctx, err):
			failing = count
		default:
			return failure
		}
	}
	if failing == 0 || failing > len(statements) {
		return failure
	}
	// The arguments are left out: they hold the events' data.
	sql := strings.Join(strings.Fields(statements[failing-1].SQL), " ")
	return fmt.Errorf("statement %d of %d (%.200s): %w", failing, len(statements), sql, failure)
}

func (c *consumption) pageError(page []Event, throughID int64, err error) error {
	firstID, lastID := c.cursor.afterID+1, throughID
	if len(page) > 0 {
		firstID, lastID = page[0].ID, page[len(page)-1].ID
	}
	return fmt.Errorf("events: consumer %q, handling events %d to %d: %w", c.name, firstID, lastID, err)
}
