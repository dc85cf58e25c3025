package engine

import (
	"fmt"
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
	// OnlyDDL says that the write creates tables, and answers nothing about records.
	OnlyDDL bool

	engine     *Engine
	statements []driver.Statement
	decoders   []decoder
	guards     []*guard
	merger     Merger
	item       Item
	bytes      int // about how much it binds

	logs           []string  // sorted
	names          []string  // in the order given
	keys           []lockKey // of the names, sorted; set by Run
	startsWithLock bool
	mayBlock       bool
	waitsForLocks  bool // however long that takes; see queues.run

	callersSQL    []driver.Statement
	callersStarts []int // where each stretch of it begins in statements
	runsAlone     bool  // its transaction is shared with no other write; set by Run

	doubted   atomic.Bool
	abandoned atomic.Bool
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
	position, found := slices.BinarySearch(w.logs, table)
	if !found {
		w.logs = slices.Insert(w.logs, position, table)
	}
}

// StartsWithLock says that the write's first statement always updates the head
// of its log, so that a batch that needs no other lock can do without a statement for it.
func (w *Write) StartsWithLock() { w.startsWithLock = true }

// LockNames makes the write exclusive of all others that lock one of the names.
// A name need not stand for a row that exists.
func (w *Write) LockNames(names ...string) { w.names = append(w.names, names...) }

// MayBlock says that the write can take long, or wait for a lock that it has not
// declared, as DDL can. It then queues apart from writes that lock other names.
func (w *Write) MayBlock() { w.mayBlock = true }

// RunAlone gives the write a transaction that it shares with no other.
func (w *Write) RunAlone() { w.runsAlone = true }

// Locks reports whether the write locks name.
func (w *Write) Locks(name string) bool { return slices.Contains(w.names, name) }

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

// AddCallers is Add for statements that a user wrote, and that CheckCallers has
// passed. What they do to their session reaches no other write.
func (w *Write) AddCallers(decode func([]driver.Rows) error, statements ...driver.Statement) {
	if len(statements) > 0 {
		w.MayBlock()
		w.callersStarts = append(w.callersStarts, len(w.statements))
		w.callersSQL = append(w.callersSQL, statements...)
	}
	w.Add(decode, statements...)
}

// A Merger plans many writes of one kind together, in fewer statements than they would need apart.
type Merger interface {
	// Merge adds to w the statements for items, in any order, and no guard.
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
// since the earlier attempt may have committed, or may yet.
func (w *Write) InDoubt(err error) error {
	if w.Repeated() {
		return unknown(err)
	}
	return err
}

func (w *Write) decode(results []driver.Rows) error {
	for _, d := range w.decoders {
		if err := d.decode(results[d.from:d.to]); err != nil {
			return unknown(fmt.Errorf("reading the database's reply: %w", err))
		}
	}
	return nil
}
