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
	SQL      string
	Args     []any // string, int64 or nil
	ReadOnly bool  // may go to a reader connection, and may be repeated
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
