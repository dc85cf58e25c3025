package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// apply handles a page, and moves the cursor to throughID. The page is empty if the filter left nothing.
//
// If events that failed in an earlier run fail again, the cause is likely one of
// them. The page is then halved until that event is alone, and those before it commit.
func (c *consumption) apply(ctx context.Context, page []Event, throughID int64) error {
	err := c.tryPage(ctx, page, throughID)
	if err == nil {
		c.cursor.afterID = throughID
		c.handled += int64(len(page))
		return c.forgetPassedFailure(ctx)
	}
	byHandler := errors.As(err, new(handlerError))
	if len(page) == 0 || ctx.Err() != nil || !byHandler && !isStatementFailure(ctx, err) {
		c.handlerFailed = byHandler
		return c.pageError(page, throughID, err)
	}

	if len(page) > 1 && page[0].ID <= c.failedToID {
		half := len(page) / 2
		if err := c.apply(ctx, page[:half], page[half-1].ID); err != nil {
			return err
		}
		return c.apply(ctx, page[half:], throughID)
	}
	if failed, ok := errors.AsType[statementsError](err); ok {
		err = c.nameFailedStatement(ctx, failed.statements, throughID, failed.error)
	}
	c.handlerFailed = true
	c.storeFailure(ctx, page, err.Error())
	return c.pageError(page, throughID, err)
}

// handlerError came from the handler. It ends the run, whatever it says of itself.
type handlerError struct{ error }

func (e handlerError) Unwrap() error { return e.error }

// statementsError came from the commit of a handler's statements.
type statementsError struct {
	error
	statements []driver.Statement
}

func (e statementsError) Unwrap() error { return e.error }

// tryPage commits the handler's statements together with the cursor's move.
func (c *consumption) tryPage(ctx context.Context, page []Event, throughID int64) error {
	if len(page) == 0 {
		return c.commit(ctx, nil, throughID)
	}
	// A panic goes on its way, but whoever lists the consumers should learn of it.
	defer func() {
		if cause := recover(); cause != nil {
			c.storeFailure(ctx, page, fmt.Sprint("panic: ", cause))
			panic(cause)
		}
	}()

	if c.handler.inTx != nil {
		return c.tryPageInTx(ctx, page, throughID)
	}
	statements, err := c.handler.returningSQL(ctx, c.handlersCopy(page))
	if err == nil {
		statements, err = c.store.engine.CheckCallers(statements)
	}
	if err != nil {
		return handlerError{err}
	}
	if err := c.commit(ctx, statements, throughID); err != nil {
		return statementsError{err, statements}
	}
	return nil
}

// handlersCopy keeps what a handler does to its page from changing which
// events a failure names, or what they hold if they are handed over again.
func (c *consumption) handlersCopy(page []Event) []Event {
	if c.failedToID > 0 {
		return cloneEvents(page)
	}
	return slices.Clone(page)
}

func cloneEvents(page []Event) []Event {
	events := make([]Event, len(page))
	for i := range page {
		events[i] = page[i].clone()
	}
	return events
}

func (c *consumption) cursorArgs() sqltext.Args {
	return sqltext.Args{
		"name": c.name, "after_id": c.cursor.afterID, "generation": c.cursor.generation,
		"marks": markList(c.tail.marks), "now": c.store.now().UnixMilli(),
	}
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
	args := c.cursorArgs()
	args["through_id"] = throughID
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
	for _, other := range []error{driver.ErrRetryable, driver.ErrUnavailable, errCursorMoved, ErrClosed} {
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
	if errors.Is(failure, engine.ErrTooLarge) {
		return failure
	}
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
	return fmt.Errorf("statement %d of %d (%s): %w", failing, len(statements), sqltext.Excerpt(statements[failing-1].SQL), failure)
}

func (c *consumption) pageError(page []Event, throughID int64, err error) error {
	firstID, lastID := c.cursor.afterID+1, throughID
	if len(page) > 0 {
		firstID, lastID = page[0].ID, page[len(page)-1].ID
	}
	return fmt.Errorf("events: consumer %q, handling events %d to %d: %w", c.name, firstID, lastID, err)
}
