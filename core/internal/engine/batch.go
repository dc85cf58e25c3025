package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// batch is a group of writes as one transaction: all their locks, then their statements.
type batch struct {
	statements []driver.Statement
	sections   []section
	sectionOf  []int // for each write
}

// section is the statements of one write, or of all that one Merger planned together.
type section struct {
	write *Write
	items []Item
	start int
}

func (e *Engine) assemble(writes []*Write, mayAssume bool) *batch {
	b := &batch{sectionOf: make([]int, len(writes))}
	merged := map[Merger]int{}
	for i, w := range writes {
		n, found := merged[w.merger]
		switch {
		case w.merger == nil:
			n = len(b.sections)
			b.sections = append(b.sections, section{write: w})
		case !found:
			n = len(b.sections)
			merged[w.merger] = n
			b.sections = append(b.sections, section{write: &Write{engine: e, mayAssume: mayAssume}, items: make([]Item, 0, len(writes)-i)})
			fallthrough
		default:
			b.sections[n].items = append(b.sections[n].items, w.item)
		}
		b.sectionOf[i] = n
	}
	for merger, n := range merged {
		merger.Merge(b.sections[n].write, b.sections[n].items)
	}

	b.statements = e.locks(writes, b.sections[0].write.startsWithLock)
	for i := range b.sections {
		s := &b.sections[i]
		s.start = len(b.statements)
		if s.start == 0 {
			b.statements = slices.Clip(s.write.statements)
		} else {
			b.statements = append(b.statements, s.write.statements...)
		}
	}
	return b
}

var lockColumns = sqltext.Columns{sqltext.IntColumn("name")}

// locks returns the statements that take the writes' locks. Every process takes
// them in one order, logs before names and each sorted, so batches cannot deadlock.
func (e *Engine) locks(writes []*Write, firstTakesLog bool) []driver.Statement {
	if e.dialect.Lock == "" {
		return nil
	}
	var logs []string
	var keys []int64
	for _, w := range writes {
		logs = append(logs, w.logs...)
		for _, name := range w.names {
			keys = append(keys, lockKey(name))
		}
	}
	slices.Sort(logs)
	logs = slices.Compact(logs)
	if firstTakesLog && len(logs) == 1 && len(keys) == 0 {
		return nil
	}

	var statements []driver.Statement
	for _, table := range logs {
		// Unlike FOR UPDATE, this makes a transaction with an older snapshot fail rather than decide on it.
		statements = append(statements, Statement("UPDATE "+table+" SET last_id = last_id"))
	}
	if len(keys) > 0 {
		slices.Sort(keys)
		list := lockColumns.NewList(e.dialect.Lists)
		for _, key := range slices.Compact(keys) {
			list.Add(key)
		}
		statements = append(statements, Statement(e.dialect.Lock, list.Args()...))
	}
	return statements
}

// lockKey must never change: processes of different releases exclude each other by it.
func lockKey(name string) int64 {
	digest := sha256.Sum256([]byte(name))
	return int64(binary.BigEndian.Uint64(digest[:]))
}

// classify adds what the batch knows about its failure: a tripped guard is a
// rollback, whether or not the Conn said so.
func (b *batch) classify(err error) error {
	for _, s := range b.sections {
		if g, _ := s.write.trippedGuard(err); g != nil {
			return notWritten(err)
		}
	}
	return err
}

// assumedWrongly reports whether err is the verdict of a [Write.Assume].
func (b *batch) assumedWrongly(err error) bool {
	return err != nil && slices.ContainsFunc(b.sections, func(s section) bool {
		g, _ := s.write.trippedGuard(err)
		return g != nil && s.write.mayAssume
	})
}

// decode hands each write its rows, and returns an error or nil for each.
func (b *batch) decode(results []driver.Rows) []error {
	bySection := make([]error, len(b.sections))
	for i, s := range b.sections {
		bySection[i] = s.write.decode(results[s.start:])
	}
	errs := make([]error, len(b.sectionOf))
	for i, n := range b.sectionOf {
		errs[i] = bySection[n]
	}
	return errs
}
