package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/daybook/daybook/driver"
)

// Write is a write as a value: the locks it needs, its statements, and the
// functions that decode their rows. Every decision is in its SQL, so it can
// share a batch with others, and be sent again after a rollback.
//
// An ordinary refusal writes nothing and comes back as rows. Only where several
// things must succeed together does a refusal abort the batch, by a guard.
type Write struct {
	// Repeatable says that running the write twice is as good as running it
	// once, so it is sent again when its outcome is unknown.
	Repeatable bool

	engine     *Engine
	logs       []string
	names      []string
	statements []driver.Statement
	decoders   []decoder
	guards     []guard
	bytes      int

	startsWithLock bool
	mayAssume      bool
	merger         Merger
	item           Item
	doubted        atomic.Bool
	abandoned      atomic.Bool
}

type decoder struct {
	from, to int
	decode   func([]driver.Rows) error
}

// Statement returns a statement for a Write.
func Statement(sql string, args ...any) driver.Statement {
	return driver.Statement{SQL: sql, Args: args}
}

// NewWrite returns an empty Write.
func (e *Engine) NewWrite() *Write { return &Write{engine: e} }

// LockLog makes the write exclusive of all others on the log whose head is the
// one row of table. That row has a column last_id.
func (w *Write) LockLog(table string) {
	if !slices.Contains(w.logs, table) {
		w.logs = append(w.logs, table)
	}
}

// StartsWithLock says that the write's first statement always updates the head
// of its log, so that a batch that needs no other lock can do without a statement for it.
func (w *Write) StartsWithLock() { w.startsWithLock = true }

// LockNames makes the write exclusive of all others that lock one of the names.
// A name need not stand for a row that exists.
func (w *Write) LockNames(names ...string) { w.names = append(w.names, names...) }

// Locks reports whether the write locks name.
func (w *Write) Locks(name string) bool { return slices.Contains(w.names, name) }

// Empty reports whether no statement has been added.
func (w *Write) Empty() bool { return len(w.statements) == 0 }

// Add appends statements. After the commit, decode (which may be nil) gets one
// Rows for each, in commit order among the writes that lock a log; it must not
// block. It keeps a refusal for its caller to find, and returns an error only
// for rows that it cannot read, which makes the outcome unknown.
func (w *Write) Add(decode func([]driver.Rows) error, statements ...driver.Statement) {
	from := len(w.statements)
	if from == 0 {
		w.statements = slices.Clip(statements)
	} else {
		w.statements = append(w.statements, statements...)
	}
	if decode != nil {
		w.decoders = append(w.decoders, decoder{from, len(w.statements), decode})
	}
	for _, s := range statements {
		for _, arg := range s.Args {
			w.bytes += valueSize(arg)
		}
	}
}

// AddCallers is Add for statements that a user wrote, and that CheckCallers has passed.
func (w *Write) AddCallers(decode func([]driver.Rows) error, statements ...driver.Statement) {
	w.Add(decode, statements...)
}

// A Merger plans many writes of one kind together, in fewer statements than they would need apart.
type Merger interface {
	// Merge adds to w the statements for items, in any order, and no guard but by Assume.
	Merge(w *Write, items []Item)
}

// Item is one write in a Merger's own terms.
type Item interface {
	// Bytes returns about how much it will bind.
	Bytes() int
}

// MergeWith leaves the write's statements to merger, which gets item together
// with the others of its group. Such a write has locks, but nothing added.
func (w *Write) MergeWith(merger Merger, item Item) {
	w.merger, w.item, w.bytes = merger, item, item.Bytes()
}

// Repeated reports whether an earlier attempt at the write may have committed.
func (w *Write) Repeated() bool { return w.doubted.Load() }

// Abandoned reports whether the write's caller has given up on it.
func (w *Write) Abandoned() bool { return w.abandoned.Load() }

// InDoubt makes a refusal or failure of a repeated write an unknown outcome,
// since the earlier attempt may have landed, or may yet.
func (w *Write) InDoubt(err error) error {
	if w.Repeated() {
		return unknown(err)
	}
	return err
}

type guard struct {
	marker  string
	explain func(ctx context.Context, verdict string) error
}

var verdictPattern = regexp.MustCompile(`(daybook_refused_[A-Z2-7]+):([a-z0-9_:-]+);`)

// Guard appends a statement that aborts the batch if query gives a verdict: one
// value made of a-z, 0-9, '_', ':' and '-'. No row, or NULL, lets it go on.
//
// The verdict travels in the database's error message, so it describes the very
// state that caused the refusal, the write's own earlier statements included.
// explain turns it into the write's error, after the rollback; it may read.
func (w *Write) Guard(query driver.Statement, explain func(ctx context.Context, verdict string) error) {
	// The marker is random, so no other guard and no user's text can pass for it.
	g := guard{"daybook_refused_" + rand.Text(), explain}
	w.guards = append(w.guards, g)
	// As a subquery, a constant verdict is not raised while PostgreSQL plans the statement.
	raise := fmt.Sprintf(w.engine.dialect.Raise, "CAST(? AS TEXT) || ':' || ("+query.SQL+") || ';'")
	w.Add(nil, Statement("SELECT "+raise+" AS guard", append([]any{g.marker}, query.Args...)...))
}

// Assume is for a Merger that has a quicker plan for when query, which is as for
// Guard, gives no verdict. If it reports true, a verdict aborts the batch, and
// the group is at once planned again with an Assume that reports false and adds nothing.
func (w *Write) Assume(query driver.Statement) bool {
	if w.mayAssume {
		w.Guard(query, nil)
	}
	return w.mayAssume
}

// trippedGuard returns the guard of w that caused err, if one did.
func (w *Write) trippedGuard(err error) (*guard, string) {
	if len(w.guards) == 0 {
		return nil, ""
	}
	if match := verdictPattern.FindStringSubmatch(err.Error()); match != nil {
		for i := range w.guards {
			if w.guards[i].marker == match[1] {
				return &w.guards[i], match[2]
			}
		}
	}
	return nil, ""
}

func (w *Write) decode(results []driver.Rows) error {
	for _, d := range w.decoders {
		if err := d.decode(results[d.from:d.to]); err != nil {
			return unknown(fmt.Errorf("reading the database's reply: %w", err))
		}
	}
	return nil
}
