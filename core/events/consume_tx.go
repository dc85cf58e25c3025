package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

// TxHandler processes a page of events inside the transaction that moves the
// consumer's cursor. Unlike a [Handler], it can read its tables, and sees its own writes.
//
// tx takes statements as [core.DB.Execute] does, until the handler returns. If one
// fails, so does the page, whatever the handler returns. The handler must use the
// database through tx alone: on SQLite, any other write would wait for it for ever.
type TxHandler func(ctx context.Context, tx driver.Executor, page []Event) error

// ConsumeInTx is [Store.Consume] for a handler with a transaction of its own. On
// SQLite all other writes wait while it runs, and on PostgreSQL only its other copies.
//
// Where a transaction cannot stay open, as on D1, the error matches [errors.ErrUnsupported].
func (s *Store) ConsumeInTx(ctx context.Context, name string, handler TxHandler, opts ConsumeOptions) error {
	return s.consume(ctx, name, pageHandler{inTx: handler}, opts)
}

// CatchUpInTx is [Store.CatchUp] for a handler of [Store.ConsumeInTx].
func (s *Store) CatchUpInTx(ctx context.Context, name string, handler TxHandler, opts ConsumeOptions) (_ int64, err error) {
	ctx, observed := s.observe(ctx, "events.CatchUpInTx")
	defer observed.End(&err)

	return s.catchUp(ctx, name, pageHandler{inTx: handler}, opts)
}

// pageHandler has one of its fields set.
type pageHandler struct {
	returningSQL Handler
	inTx         TxHandler
}

var errCannotBegin = fmt.Errorf("events: this connection cannot keep a transaction open for a handler; use Consume: %w", errors.ErrUnsupported)

// tryPageInTx moves the cursor first. That takes the consumer's lock, so a copy
// that comes second waits, finds the cursor moved, and does not call its handler.
func (c *consumption) tryPageInTx(ctx context.Context, page []Event, throughID int64) error {
	s := c.store
	_, err := untilClosed(ctx, s, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.engine.InTransaction(ctx, func(tx *engine.Transaction) error {
			w, advanced := c.newPageWrite(nil, throughID)
			if err := tx.Run(ctx, w); err != nil {
				return err
			}
			if !*advanced {
				return errCursorMoved
			}
			// The handler may be called again with the same page, so it gets a copy that it may change.
			if err := c.handler.inTx(ctx, handlersTx{tx}, cloneEvents(page)); err != nil {
				return handlerError{err}
			}
			return nil
		})
	})
	return err
}

// handlersTx hides the transaction's other methods.
type handlersTx struct{ driver.Executor }
