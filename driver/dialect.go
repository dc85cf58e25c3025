package driver

import (
	"context"
	"time"
)

// Dialect describes a database's SQL and its limits. Start from [SQLite] or
// [Postgres] and adjust the result, so that fields added later get a value.
type Dialect struct {
	// Name is for messages. No behaviour depends on it.
	Name string

	// Placeholders is the style in which the Conn receives statements.
	Placeholders Placeholders

	// Lists is how many rows are bound to one statement.
	Lists Lists

	// BindsNumbers says that a parameter has the type of its argument, as in SQLite.
	// The Conn then gets a user's float as a float64, and a bool as an int64. Otherwise
	// it gets both as text, which the database reads as the type that it expects.
	BindsNumbers bool

	// BindsBytes says that the Conn takes a []byte. Otherwise a user's is refused.
	BindsBytes bool

	// Types spells the parts of CREATE TABLE that differ.
	Types Types

	// Tables is a query with one column, name: the tables that an unqualified name can refer to.
	Tables string

	// Migrations is what adding tables and indexes to a store needs.
	Migrations Migrations

	// Lock is a statement that takes, in order and until the transaction ends,
	// a lock for each 64-bit integer in the list bound to its one parameter.
	// It is empty where a write transaction already excludes all others.
	Lock string

	// TryLock is a query that takes the same locks as Lock, but waits only briefly
	// for each. It gives the first that it could not take, as text, or no row. A
	// write that needs that lock then waits apart from its group. It may be empty.
	TryLock string

	// Confirm is a statement, without parameters, after which a transaction's commit
	// waits for the synchronous standbys even if it has written nothing. It is
	// empty where nothing can be read before it is safe from a failover.
	Confirm string

	// Raise is an expression in which %s stands for some text. It yields NULL
	// for NULL, and otherwise fails with a message that quotes the text. It is
	// how a refusal aborts a batch and still gives its reason.
	Raise string

	// SetBasedInserts says that one statement for many rows is cheaper than one for each.
	SetBasedInserts bool

	// WritableCTEs says that a WITH clause may hold INSERT and UPDATE, all working from one snapshot.
	WritableCTEs bool

	// Changes says that, within a batch, changes() counts the rows that the last INSERT, UPDATE or DELETE changed.
	Changes bool

	// TypedJSON says that text is read as JSON by a cast to the type json. Otherwise json_each reads it.
	TypedJSON bool

	// Standbys says that a server may be a copy that lags, and that pg_is_in_recovery() tells.
	Standbys bool

	// Sizes is how to ask for the room that things take.
	Sizes Sizes

	// Warnings is a query with one column: a sentence for each setting under which
	// an acknowledged write can be lost. It is empty where there is nothing to ask.
	Warnings string

	// Limits are checked before anything is sent.
	Limits Limits

	// StepRows is how many rows one step of long work, such as compaction,
	// changes. Small steps let other writers in; large ones save requests.
	StepRows int

	// PollInterval is how often a follower looks for other processes' events by default.
	PollInterval time.Duration

	// Reclaim hands back the space that deleting from tables has freed, without
	// stalling writers. It is nil where nothing needs doing.
	Reclaim func(ctx context.Context, db Executor, tables []string) error

	// Scrub removes the bytes of rows deleted from tables, as far as the
	// database allows. It is nil where it allows nothing.
	Scrub func(ctx context.Context, db Executor, tables []string) error
}

// Placeholders is a style of parameter. It also selects how literals and comments are recognised.
type Placeholders int

// The styles of parameter.
const (
	QuestionPlaceholders Placeholders = iota // ?, with SQLite's quoting
	DollarPlaceholders                       // $1, with PostgreSQL's quoting
)

// Lists is a way to bind many rows as a few text parameters.
type Lists int

// The ways to bind a list.
const (
	JSONLists  Lists = iota // one JSON array, read by json_each and ->>
	ArrayLists              // an array literal for each column, read by unnest
)

// Types holds the words that table definitions are made of.
type Types struct {
	Text      string // text that compares by bytes
	Integer   string // 64 bits
	ValidJSON string // a condition that the text column %s holds JSON; empty for no check

	TableOptions      string // follows a table whose primary key is one integer
	KeyedTableOptions string // follows a table of small rows with any other primary key
}

// Sizes holds SQL that gives a number of bytes. Each field may be empty.
type Sizes struct {
	Database string // a query for the whole database
	Table    string // an expression for the table named %s, with its indexes
}

// Limits bounds what may be sent. Zero means no limit.
type Limits struct {
	Parameters      int // in one statement
	SQLBytes        int // of one statement's text
	ValueBytes      int // of one bound value, and of one stored row
	BatchStatements int // in one batch
	BatchBytes      int // of one batch's text and values
	Locks           int // that one write takes with Dialect.Lock
}
