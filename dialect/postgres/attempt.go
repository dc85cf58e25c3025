package postgres

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
	"github.com/daybook/daybook/internal/sqlstate"
)

// undoTimeout bounds a rollback. After it the connection is closed, which rolls back too.
const undoTimeout = 10 * time.Second

// frame is the statements that make a batch atomic.
type frame struct{ begin, end, undo string }

var (
	// Statements without a frame commit together at the end of their round trip.
	autocommit = &frame{}
	// A batch decides in later statements than it locks in, so each needs a snapshot of its own.
	transaction = &frame{begin: "BEGIN ISOLATION LEVEL READ COMMITTED", end: "COMMIT", undo: "ROLLBACK"}
	// A user's lone statement keeps the server's isolation level.
	loneStatement = &frame{begin: "BEGIN", end: "COMMIT", undo: "ROLLBACK"}
	savepoint     = &frame{begin: "SAVEPOINT daybook", end: "RELEASE daybook", undo: "ROLLBACK TO daybook; RELEASE daybook"}
)

// batch is the work of one call.
type batch struct {
	frame *frame
	steps [][]driver.Statement
	check func([]driver.Rows) error // called after each step but the last

	tagged bool // see pgwatch.Tag

	// saver is set if the session must be restored afterwards; see package pgsession.
	saver *pgsession.Saver
	// ownsPool says that nobody but Daybook changes the pool's sessions.
	ownsPool bool
}

// run sends a batch in its frame, and leaves the connection as it found it, or closed.
func (s *session) run(ctx context.Context, b batch) ([]driver.Rows, error) {
	err := ctx.Err()
	for _, step := range b.steps {
		err = errors.Join(err, checkArguments(step))
	}
	if err != nil {
		return nil, driver.Mark(err, driver.ErrRolledBack)
	}
	s.used = true

	a := s.newAttempt(b)
	err = a.run(ctx)
	if a.stale {
		s.statements.distrust()
		if a.checked || s.conn.IsClosed() {
			// Only the caller can start again.
			return nil, driver.Mark(err, driver.ErrRetryable)
		}
		a = s.newAttempt(b)
		err = a.run(ctx)
	}

	refusal := sqlstate.Of(err)
	if b.frame == loneStatement && refusal.RefusesTransaction() && errors.Is(err, driver.ErrRolledBack) && !s.conn.IsClosed() {
		saved := a.saved
		b.frame = autocommit
		a = s.newAttempt(b)
		a.saved, a.mayCommitPart = saved, refusal.MayCommitPart
		err = a.run(ctx)
	}
	if err != nil {
		return nil, err
	}
	return a.results, nil
}

// attempt is one try at a batch on one session.
type attempt struct {
	*session
	batch
	saved *pgsession.Saved // nil until the session has been saved

	// mayCommitPart, if set, tells the failures after which the statement may have committed some of its work.
	mayCommitPart func(failure sqlstate.Code) bool

	results   []driver.Rows
	began     bool // its first request has succeeded
	checked   bool // the batch's check has been called
	shared    bool // it holds a user's SQL beside other callers' writes
	unshared  bool // and that has proved unsafe
	committed bool
	stale     bool // it wrote nothing, and may succeed if its statements are prepared anew
}

func (s *session) newAttempt(b batch) attempt {
	s.attempts++
	a := attempt{session: s, batch: b}
	if b.saver != nil {
		a.saved = s.saved
	}
	return a
}

func (a *attempt) run(ctx context.Context) error {
	err := a.sendSteps(ctx)
	if err == nil {
		a.queueEnd()
		err = a.roundTrip(ctx, true)
	}
	switch {
	case err == nil:
		return nil
	case a.committed:
		// The commit stands, but the session has not been restored.
		_ = a.conn.Close(ctx)
		return nil
	}
	a.undo(ctx)
	return err
}

// sendSteps sends all that must be looked at before the commit, and queues the rest.
func (a *attempt) sendSteps(ctx context.Context) error {
	if a.frame.begin != "" {
		a.queue(ownRequest, a.frame.begin)
	}
	if a.saver != nil && a.saved == nil {
		a.requests = append(a.requests, request{Statement: a.saver.Statement(), kind: saveRequest})
		// A user's SET TRANSACTION must come before any query of its transaction. Spelled
		// as COMMIT, this would be prepared before a DEALLOCATE ALL and needed after it.
		a.queue(ownRequest, "END AND CHAIN")
		if err := a.roundTrip(ctx, false); err != nil {
			return err
		}
	}

	remaining := 0
	for _, step := range a.steps {
		remaining += len(step)
	}
	a.results = make([]driver.Rows, 0, remaining)
	for i, step := range a.steps {
		for _, statement := range step {
			remaining--
			a.queueStatement(statement, remaining == 0)
		}
		last := i == len(a.steps)-1
		if last && (!a.shared || len(step) == 0) {
			break
		}

		start := len(a.results)
		if err := a.roundTrip(ctx, false); err != nil {
			return err
		}
		if a.unshared {
			return driver.Mark(pgsession.ErrCannotShare, driver.ErrRolledBack)
		}
		if !last {
			a.checked = true
			if err := a.check(a.results[start:]); err != nil {
				return driver.Mark(err, driver.ErrRolledBack)
			}
		}
	}
	return nil
}

func (a *attempt) queue(kind requestKind, statements ...string) {
	for _, sql := range statements {
		a.requests = append(a.requests, request{Statement: driver.Statement{SQL: sql}, kind: kind})
	}
}

// queueStatement queues one of the batch's statements, and what keeps it apart from the next write.
func (a *attempt) queueStatement(statement driver.Statement, endsBatch bool) {
	a.requests = append(a.requests, request{Statement: statement, kind: batchRequest})
	if statement.SharesTransaction && a.saved != nil {
		a.shared = true
		a.queue(durabilityRequest, pgsession.DurabilitySQL)
		a.queue(ownRequest, a.saved.Reset...)
	}
	if endsBatch && a.shared {
		a.queue(shareableRequest, a.saved.Shareable)
	}
}

func (a *attempt) queueEnd() {
	switch {
	case a.saved != nil:
		if a.frame == autocommit {
			a.queue(ownRequest, "BEGIN")
		}
		a.queue(ownRequest, pgsession.RunDeferred)
		a.queue(commitRequest, pgsession.CommitAndChain)
		a.queue(ownRequest, a.saved.Restore()...)
		a.queue(ownRequest, "COMMIT")
	case a.frame == savepoint:
		a.queue(ownRequest, a.frame.end)
	case a.frame != autocommit:
		a.queue(commitRequest, a.frame.end)
	}
}

// roundTrip sends the queued requests, and takes their results. last says that they end the batch.
func (a *attempt) roundTrip(ctx context.Context, last bool) error {
	defer a.dropRequests()
	pipeline := a.conn.StartPipeline(ctx)
	for i := range a.requests {
		a.send(pipeline, &a.requests[i], a.tagged)
	}
	var evicted []*statement
	if last {
		evicted = a.statements.evict(pipeline)
	}
	// The caller commits what is done under a savepoint.
	commits := last && a.frame != savepoint
	if err := pipeline.Sync(); err != nil {
		a.forgetFrom(0)
		return classify(ctx, err, !commits || pgconn.SafeToRetry(err), a.conn.IsClosed())
	}

	done, err := a.receiveAll(pipeline)
	closeErr := pipeline.Close()
	if err == nil {
		// A lone statement commits after its result.
		err = closeErr
	}
	if err == nil {
		a.statements.drop(evicted)
		return nil
	}

	wroteNothing := !a.committed && (!commits || a.provesRollback(err))
	if wroteNothing && done < len(a.requests) && sqlstate.Of(err).MayBeStale() {
		failed := a.requests[done].prepared
		a.stale = failed != nil && failed.preparedIn != a.attempts
	}
	a.forgetFrom(done)
	return classify(ctx, err, wroteNothing, a.conn.IsClosed())
}

// receiveAll returns how many requests succeeded, and the error of the next.
func (a *attempt) receiveAll(pipeline *pgconn.Pipeline) (done int, err error) {
	for i := range a.requests {
		rows, err := a.receive(pipeline)
		if err == nil {
			err = a.take(a.requests[i].kind, rows)
		}
		if err != nil {
			return i, err
		}
		a.began = true
	}
	return len(a.requests), nil
}

func (a *attempt) take(kind requestKind, rows driver.Rows) error {
	switch kind {
	case ownRequest:
	case batchRequest:
		a.results = append(a.results, rows)
	case saveRequest:
		return a.takeSaved(rows)
	case durabilityRequest:
		// A write that asks for another durability gets it, in a commit of its own.
		a.unshared = a.unshared || !gives(rows, a.saved.Durability)
	case shareableRequest:
		a.unshared = a.unshared || !gives(rows, true)
	case commitRequest:
		a.committed = true
	}
	return nil
}

func gives(rows driver.Rows, value any) bool {
	return len(rows.Values) == 1 && len(rows.Values[0]) == 1 && rows.Values[0][0] == value
}

func (a *attempt) takeSaved(rows driver.Rows) error {
	saved, err := pgsession.Parse(rows)
	if err != nil {
		return err
	}
	a.saved = saved
	// Behind a pooler, the next transaction may run in another session.
	if a.ownsPool && saved.PID == strconv.FormatUint(uint64(a.conn.PID()), 10) {
		saved.IgnoreDeallocation()
		a.session.saved = saved
	}
	return nil
}

// provesRollback reports whether a failure shows that a commit that was sent did not happen.
//
// An error that ends the connection never does. A pooler makes one up when it
// loses the server, with any code and at any point among the replies.
func (a *attempt) provesRollback(err error) bool {
	code := sqlstate.Of(err)
	switch {
	case a.conn.IsClosed() || code == "":
		return false
	case a.mayCommitPart != nil && a.mayCommitPart(code):
		return false
	case a.conn.TxStatus() == 'E':
		// The server holds the transaction open as failed, so it has skipped the commit.
		return true
	}
	return code.RefusesCommit() || refusesArguments(err)
}

// undo ends a failed attempt's transaction. A rollback leaves advisory locks and
// prepared statements, so the session is restored after that too.
func (a *attempt) undo(ctx context.Context) {
	if a.conn.IsClosed() {
		return
	}
	open := a.conn.TxStatus() != 'I'
	var script string
	switch {
	case a.saved != nil && open:
		script = pgsession.RollbackAndChain + "; " + a.saved.RestoreScript() + "; COMMIT"
	case a.saved != nil:
		script = "BEGIN; " + a.saved.RestoreScript() + "; COMMIT"
	case a.frame == savepoint && !a.began:
		// There is no savepoint to go back to.
		return
	case open:
		script = a.frame.undo
	default:
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	if a.conn.Exec(ctx, script).Close() != nil {
		_ = a.conn.Close(ctx) // The batch's own error is the one to report.
	}
}
