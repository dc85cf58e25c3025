package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlstate"
)

// undoTimeout bounds a rollback. After it the connection is closed, which rolls back too.
const undoTimeout = 10 * time.Second

// protocolViolation is how a server that keeps the connection refuses a statement's arguments, before it runs it.
const protocolViolation = "08P01"

// frame is the statements that make a batch atomic.
type frame struct {
	begin, end, undo string
	// commits says that the last statement sent commits.
	commits bool
}

var (
	autocommit = &frame{commits: true}
	// A batch decides in later statements than it locks in, so each needs a snapshot of its own.
	transaction = &frame{begin: "BEGIN ISOLATION LEVEL READ COMMITTED", end: "COMMIT", undo: "ROLLBACK", commits: true}
	savepoint   = &frame{begin: "SAVEPOINT daybook", end: "RELEASE daybook", undo: "ROLLBACK TO daybook; RELEASE daybook"}
)

// session is what Daybook keeps with one connection. It is for one goroutine at a time.
type session struct {
	conn       *pgconn.PgConn
	hasInput   func() bool
	used       bool
	statements statementCache
	arguments  arguments
	steps      []step
}

// step is one statement of a pipeline.
type step struct {
	statement *statement // nil if it is sent unnamed
	prepares  bool
}

func sessionOf(conn *pgx.Conn) *session {
	const key = "daybook/postgres"
	data := conn.PgConn().CustomData()
	s, ok := data[key].(*session)
	if !ok {
		s = &session{conn: conn.PgConn(), hasInput: inputProbe(conn.PgConn().Conn())}
		if config := conn.Config(); config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
			s.statements = newStatementCache(config.StatementCacheCapacity)
		}
		data[key] = s
	}
	return s
}

// checkAlive finds a connection that the server has closed before a batch is
// sent on it, since afterwards its silence could not be told from a lost reply.
// An idle connection has nothing to read, so a sound one costs no round trip.
func (s *session) checkAlive(ctx context.Context) error {
	if !s.hasInput() {
		return nil
	}
	return s.conn.Ping(ctx)
}

// run sends a batch in its frame, and leaves the connection as it found it, or closed.
func (s *session) run(ctx context.Context, f *frame, batch []driver.Statement) ([]driver.Rows, error) {
	if err := errors.Join(ctx.Err(), checkArguments(batch)); err != nil {
		return nil, driver.Mark(err, driver.ErrRolledBack)
	}
	s.used = true
	results, stale, err := s.attempt(ctx, f, batch)
	if stale {
		s.statements.distrust()
		results, _, err = s.attempt(ctx, f, batch)
	}
	return results, err
}

// attempt also reports whether the batch wrote nothing, and may succeed if its statements are prepared anew.
func (s *session) attempt(ctx context.Context, f *frame, batch []driver.Statement) (_ []driver.Rows, stale bool, _ error) {
	pipeline := s.conn.StartPipeline(ctx)
	s.steps = s.steps[:0]
	framed := f.begin != ""
	if framed {
		s.send(pipeline, driver.Statement{SQL: f.begin})
	}
	for _, statement := range batch {
		s.send(pipeline, statement)
	}
	if framed {
		s.send(pipeline, driver.Statement{SQL: f.end})
	}
	evicted := s.statements.evict(pipeline)
	if err := pipeline.Sync(); err != nil {
		s.forgetFrom(0)
		return nil, false, classify(ctx, err, !f.commits || pgconn.SafeToRetry(err), s.conn.IsClosed())
	}

	results, err := s.receive(pipeline)
	done := len(results)
	closeErr := pipeline.Close()
	// An explicit COMMIT that was acknowledged stands, whatever follows it. A lone statement commits after its result.
	if err == nil && (closeErr == nil || framed && f.commits) {
		s.statements.drop(evicted)
		if framed {
			results = results[1 : done-1]
		}
		return results, false, nil
	}
	if err == nil {
		err = closeErr
	}

	code, disconnected := sqlstate.Of(err), s.conn.IsClosed()
	stale = !disconnected && done < len(s.steps) && s.steps[done].statement != nil && !s.steps[done].prepares && code.MayBeStale()
	s.forgetFrom(done)
	var wroteNothing bool
	switch {
	case !f.commits:
		wroteNothing = true // The savepoint is undone below, or its transaction ends with the connection.
	case done < len(s.steps)-1:
		// Replies come in order, so an error of the server's own shows that it never reached COMMIT.
		wroteNothing = code != "" && (!disconnected || !code.Connection())
	default:
		wroteNothing = !disconnected && (code.RefusesCommit() || code == protocolViolation)
	}
	if framed && done > 0 {
		s.undo(ctx, f)
	}
	return nil, stale && wroteNothing, classify(ctx, err, wroteNothing, disconnected)
}

// send queues a statement. It is prepared in its place, since an earlier one may create its tables.
func (s *session) send(pipeline *pgconn.Pipeline, statement driver.Statement) {
	values := s.arguments.encode(statement.Args)
	defer s.arguments.release()
	// A savepoint can fail outside any savepoint, and so abort the caller's transaction; unnamed, it cannot be stale.
	if !s.statements.enabled() || statement.SQL == savepoint.begin {
		pipeline.SendQueryParams(statement.SQL, values, nil, formats(statement.Args), nil)
		s.steps = append(s.steps, step{})
		return
	}
	cached := s.statements.get(statement.SQL)
	s.steps = append(s.steps, step{cached, !cached.prepared})
	if !cached.prepared {
		// Closing a name that is not in use is no error; preparing one that is would be.
		pipeline.SendDeallocate(cached.name)
		pipeline.SendPrepare(cached.name, statement.SQL, nil)
		cached.prepared = true
	}
	pipeline.SendQueryPrepared(cached.name, values, formats(statement.Args), nil)
}

// receive returns the results of the steps that succeeded, and the error of the next.
func (s *session) receive(pipeline *pgconn.Pipeline) ([]driver.Rows, error) {
	results := make([]driver.Rows, 0, len(s.steps))
	for len(results) < len(s.steps) {
		reply, err := pipeline.GetResults()
		if err != nil {
			return results, err
		}
		if reader, ok := reply.(*pgconn.ResultReader); ok {
			rows, err := readRows(reader)
			if err != nil {
				return results, err
			}
			results = append(results, rows)
		}
	}
	return results, nil
}

// forgetFrom takes back the preparing that the server skipped after an error.
func (s *session) forgetFrom(failed int) {
	for _, step := range s.steps[failed:] {
		if step.prepares {
			step.statement.prepared = false
		}
	}
}

func (s *session) undo(ctx context.Context, f *frame) {
	if s.conn.IsClosed() || s.conn.TxStatus() == 'I' {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	if s.conn.Exec(ctx, f.undo).Close() != nil {
		_ = s.conn.Close(ctx) // The batch's own error is the one to report.
	}
}
