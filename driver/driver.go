// Package driver is the contract between Daybook and a database: run one
// statement, and run a batch atomically. It is for those who add a backend;
// programs that only use one start from package core.
//
// A backend is a [Conn] and a [Dialect]. It knows no table and no rule.
package driver

import "context"

// Statement is one SQL statement. It is written with anonymous ? placeholders,
// and ?? for a literal question mark; a [Conn] receives it in its Dialect's style.
type Statement struct {
	SQL string

	// Args, from a user, are strings, integers, bools (bound as 1 or 0), finite floats,
	// times (as RFC 3339 text in UTC, to the microsecond), []byte or nil. A Conn receives
	// only string, int64 and nil, and what [Dialect.BindsNumbers] and [Dialect.BindsBytes] add.
	Args []any

	ReadOnly bool // may go to a reader connection, and may be repeated

	// RestoreSession is set by Daybook on the last statement of a write or read
	// that holds a user's own SQL. Whatever that SQL has done to the connection
	// (settings, role, temporary tables) must not reach a later call, even if
	// this one fails. A Conn that keeps nothing between calls can ignore it,
	// and one inside a caller's transaction leaves the session to that caller.
	RestoreSession bool

	// SharesTransaction is set beside RestoreSession if the batch also holds
	// other callers' writes, before or after this one. Only an [Isolator] sees it.
	SharesTransaction bool
}

// Rows is the whole result of a statement. It may hold integers as any Go
// integer, float64, json.Number or decimal text, and text as string or []byte;
// [Int64] and [Text] read each form. The receiver owns it.
type Rows struct {
	Columns []string
	Values  [][]any
}

// Executor runs one statement outside any batch. A read sees one snapshot,
// which includes every batch acknowledged before the call.
type Executor interface {
	Execute(ctx context.Context, s Statement) (Rows, error)
}

// Transactor runs the statements in order in one write transaction: all take
// effect or none. It returns one Rows for each, and only once the commit is durable.
//
// Where write transactions can overlap, each statement must see what was
// committed before it began (READ COMMITTED), whatever the server's default.
type Transactor interface {
	Transact(ctx context.Context, batch []Statement) ([]Rows, error)
}

// Conn is a database. It must be safe for concurrent use, return soon after a
// context ends, leave its arguments unchanged, and keep the database's own
// message in the errors it returns. See [ErrRolledBack] for what else they say.
type Conn interface {
	Executor
	Transactor
}

// Pacer is an optional interface for a Conn that spaces out its requests.
// Daybook waits for a turn before it forms a batch, so that the writes that
// arrive during the wait share the request.
type Pacer interface {
	// AwaitTurn blocks until a request may be sent, and keeps that turn for the next Transact.
	AwaitTurn(ctx context.Context) error
}

// Notifier is an optional interface for a Conn that can wake other processes.
// A notification only shortens a follower's wait, so it may be lost or merged.
type Notifier interface {
	// Notify says that topic has news. It does not block.
	Notify(topic string)
	// Listen calls wake when topic may have news, until stop is called. Neither Listen nor wake blocks.
	Listen(topic string, wake func()) (stop func())
}

// Isolator is an optional interface for a Conn that can also restore its session
// in the middle of a batch, after each statement marked RestoreSession. Without
// it, a write that holds a user's SQL gets a transaction to itself.
type Isolator interface {
	// Isolates reports whether a write with this SQL of a user's can share a
	// transaction without any effect on the other writes in it. It does not block.
	//
	// A Conn that finds out only while the batch runs fails it with
	// [ErrRolledBack]. Daybook then splits the batch.
	Isolates(usersSQL []Statement) bool
}

// Stepper is an optional interface for a Conn that can show results before it
// commits. Daybook then rolls a refused commit back quietly. Without it, the
// refusal has to raise an error, which a server writes to its log.
type Stepper interface {
	// TransactInSteps is Transact for the statements of all the steps, of which
	// the last may be empty. After each step but the last, it calls check with
	// that step's results. If check returns an error, it rolls back, and returns
	// that error marked with [ErrRolledBack].
	TransactInSteps(ctx context.Context, steps [][]Statement, check func([]Rows) error) ([]Rows, error)
}

// Meter is an optional interface for a Conn to a database that bills by use.
type Meter interface {
	// Metered returns the totals since the Conn was made. It does not block.
	Metered() Usage
}

// Usage is what a Conn has used of a service's quota, and of what it bills for.
type Usage struct {
	// Requests counts every attempt, failed ones too.
	Requests int64

	// RowsRead and RowsWritten are the service's own counts, from the replies that arrived.
	RowsRead, RowsWritten int64
}

// Snapshotter is an optional interface for a Conn that can read one state of its
// database with many statements. An export then succeeds whatever is written meanwhile.
type Snapshotter interface {
	// Snapshot calls read with an Executor for read-only statements, given one at a
	// time, which all see what was committed when the first began. It returns read's error.
	//
	// It must hold up no writer. If it would, it returns an error that matches
	// errors.ErrUnsupported, without calling read.
	Snapshot(ctx context.Context, read func(Executor) error) error
}

// Beginner is an optional interface for a Conn that can keep a write transaction
// open while Go code decides what to run next. Consumers' handlers can then read and write in it.
type Beginner interface {
	// InTransaction calls work once, on the caller's goroutine, in a transaction
	// like one of Transact. It commits if work returns nil. Otherwise it rolls
	// back, and returns that error marked with [ErrRolledBack]; after a panic too it rolls back.
	//
	// work gives its statements one at a time, gives none after one has failed, and then
	// fails itself. They include a user's own SQL, so the session must be restored afterwards.
	InTransaction(ctx context.Context, work func(Executor) error) error
}
