package engine

import (
	"context"
	"slices"

	"github.com/daybook/daybook/driver"
)

// Under synchronous replication, a commit is visible before the standby has it if
// its wait was cancelled. A failover would then lose it. So whoever answers "this is
// stored" without having written it must wait for the standby too.
//
// A transaction that writes anything waits until the standby has its commit, and
// so everything that it has seen. Dialect.Confirm makes one that wrote nothing do
// the same. It runs in the transaction that did the reading, because a later one
// might reach another server.

type confirmedReadsKey struct{}

// WithConfirmedReads returns a context whose reads wait for the standby, as writes do.
func WithConfirmedReads(ctx context.Context) context.Context {
	return context.WithValue(ctx, confirmedReadsKey{}, true)
}

// ConfirmsReads reports whether reads under ctx wait for the standby.
func (e *Engine) ConfirmsReads(ctx context.Context) bool {
	return e.dialect.Confirm != "" && !e.inTx && ctx.Value(confirmedReadsKey{}) != nil
}

// readConfirmed makes one attempt at a read that is in the Conn's style already.
func (e *Engine) readConfirmed(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	batch := []driver.Statement{s, {SQL: e.dialect.Confirm, ReadOnly: true}}
	if s.RestoreSession {
		slices.Reverse(batch) // A user's SQL ends its batch.
	}
	results, err := e.conn.Transact(ctx, batch)
	if err != nil {
		return driver.Rows{}, err
	}
	if len(results) != len(batch) {
		return driver.Rows{}, wrongResultCount(results, batch)
	}
	if s.RestoreSession {
		return results[1], nil
	}
	return results[0], nil
}

// addConfirm is called before and after the writes' own statements, and adds
// Dialect.Confirm in one of the two places.
//
// Last is better, since it then does nothing if the batch has written. But
// nothing of Daybook's may follow a user's SQL, which can change the session.
func (b *batch) addConfirm(last bool) {
	// A write to a log always updates its head.
	if b.engine.dialect.Confirm == "" || len(b.writes[0].logs) > 0 {
		return
	}
	hasUsersSQL := slices.ContainsFunc(b.writes, func(w *Write) bool { return len(w.callersSQL) > 0 })
	if last != hasUsersSQL && slices.ContainsFunc(b.writes, (*Write).mayAnswerStored) {
		b.statements = append(b.statements, Statement(b.engine.dialect.Confirm))
	}
}

// mayAnswerStored is true of a write to a store's records, and false of DDL and of a user's SQL alone.
func (w *Write) mayAnswerStored() bool { return len(w.keys) > 0 && !w.OnlyDDL }
