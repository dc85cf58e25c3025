package postgres

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
	"github.com/daybook/daybook/internal/pgwatch"
)

// session is what Daybook keeps with one connection. It is for one goroutine at a time.
type session struct {
	conn       *pgconn.PgConn
	socket     net.Conn
	hasInput   func() bool
	progress   *atomic.Int64 // see pgwatch.Call
	statements statementCache
	arguments  arguments
	requests   []request // of the next round trip

	used     bool
	attempts uint64

	// saved is the state that the session always returns to, if nobody but Daybook uses it.
	saved *pgsession.Saved
	// changed says that a user's SQL has run in a caller's transaction, where nothing is restored.
	changed bool

	beganWritable bool // its server took writes when Daybook first used it
	waitCancelled bool // the server has warned that a commit did not wait for the standby
}

// request is one statement of a pipeline.
type request struct {
	driver.Statement
	kind requestKind

	prepared *statement // nil if it is sent unnamed
	prepares bool
}

// requestKind says what becomes of a request's result.
type requestKind int

const (
	ownRequest        requestKind = iota // it is dropped
	batchRequest                         // it is one of the batch's results
	saveRequest                          // it is the session's state
	durabilityRequest                    // it must be as in the saved state
	shareableRequest                     // it must be true
	commitRequest                        // it says that the batch has taken effect
)

const sessionKey = "daybook/postgres"

func sessionOf(conn *pgx.Conn) *session {
	data := conn.PgConn().CustomData()
	s, ok := data[sessionKey].(*session)
	if !ok {
		s = &session{conn: conn.PgConn(), beganWritable: !isReadOnly(conn.PgConn())}
		s.socket, s.progress = unwrapSocket(s.conn.Conn())
		s.hasInput = inputProbe(s.socket)
		if config := conn.Config(); config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
			s.statements = newStatementCache(config.StatementCacheCapacity)
		}
		data[sessionKey] = s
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

// newCall describes the sending of steps on this session, for a watchdog.
func (s *session) newCall(steps ...[]driver.Statement) *pgwatch.Call {
	return &pgwatch.Call{PID: s.conn.PID(), Steps: steps, Progress: s.progress, Abort: s.abort}
}

// watch calls send, which sends statements within an open transaction. If the watchdog ends it, the error says so.
func (s *session) watch(watchdog *pgwatch.Watchdog, statements []driver.Statement, send func() error) error {
	call := s.newCall(statements)
	watchdog.Begin(call)
	err := send()
	if watchdog.End(call, false) && err != nil {
		return fmt.Errorf("%w: %w", pgwatch.ErrSilent, err)
	}
	return err
}

// abort makes whatever waits on the connection fail. Any goroutine may call it.
func (s *session) abort() { _ = s.socket.Close() }

// send puts a request into the pipeline. It is prepared in its place, since an earlier one may create its tables.
func (s *session) send(pipeline *pgconn.Pipeline, r *request, tagged bool) {
	values := s.arguments.encode(r.Args)
	defer s.arguments.release()
	// A savepoint can fail outside any savepoint, and so abort the caller's transaction; unnamed, it cannot be stale.
	if !s.statements.enabled() || r.SQL == savepoint.begin {
		pipeline.SendQueryParams(statementKey{r.SQL, tagged}.text(), values, nil, formats(r.Args), nil)
		return
	}
	r.prepared = s.statements.get(statementKey{r.SQL, tagged})
	if r.prepared.preparedIn == 0 {
		// Closing a name that is not in use is no error; preparing one that is would be.
		pipeline.SendDeallocate(r.prepared.name)
		pipeline.SendPrepare(r.prepared.name, r.prepared.key.text(), nil)
		r.prepared.preparedIn = s.attempts
		r.prepares = true
	}
	pipeline.SendQueryPrepared(r.prepared.name, values, formats(r.Args), nil)
}

// receive returns the result of the pipeline's next request.
func (s *session) receive(pipeline *pgconn.Pipeline) (driver.Rows, error) {
	for {
		reply, err := pipeline.GetResults()
		if err != nil {
			return driver.Rows{}, err
		}
		if reader, ok := reply.(*pgconn.ResultReader); ok {
			s.progress.Add(1)
			return readRows(reader, s.progress)
		}
	}
}

// forgetFrom takes back the preparing that the server skipped after an error.
func (s *session) forgetFrom(failed int) {
	for _, r := range s.requests[failed:] {
		if r.prepares {
			r.prepared.preparedIn = 0
		}
	}
}

// dropRequests lets go of the caller's strings.
func (s *session) dropRequests() {
	clear(s.requests)
	s.requests = s.requests[:0]
}

// statementKey is a statement's SQL, and whether it is sent with the watchdog's tag.
type statementKey struct {
	sql    string
	tagged bool
}

func (k statementKey) text() string {
	if k.tagged {
		return pgwatch.Tagged(k.sql)
	}
	return k.sql
}
