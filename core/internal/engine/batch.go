package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/daybook/daybook/driver"
)

// batch is a group of writes as one transaction: all their locks, then their statements.
type batch struct {
	engine     *Engine
	writes     []*Write
	sections   []section
	sectionOf  []int // for each write
	statements []driver.Statement

	lockGuard        *guard            // or nil; see addLocks
	guardsByMarker   map[string]*guard // those that raise their verdicts
	guardsByPosition map[int]*guard    // those that return them as rows
}

// section is the statements of one write, or of all that one Merger planned together.
type section struct {
	write *Write
	items []Item // for the Merger
	start int    // in batch.statements
}

// runBatch makes one attempt at committing writes together. If that succeeds,
// it decodes their results, and returns an error or nil for each.
func (e *Engine) runBatch(ctx context.Context, writes []*Write) ([]error, error) {
	b := &batch{engine: e, writes: writes}
	b.planSections()
	results, err := b.send(ctx)
	if err != nil {
		return nil, b.explainFailure(err)
	}
	if len(results) != len(b.statements) {
		return nil, wrongResultCount(results, b.statements)
	}
	return b.decode(results), nil
}

// planSections gives each write a section, which those with the same Merger share.
func (b *batch) planSections() {
	b.sectionOf = make([]int, len(b.writes))
	merged := map[Merger]int{}
	for i, w := range b.writes {
		if w.merger == nil {
			b.sectionOf[i] = len(b.sections)
			b.sections = append(b.sections, section{write: w})
			continue
		}
		n, found := merged[w.merger]
		if !found {
			n = len(b.sections)
			merged[w.merger] = n
			b.sections = append(b.sections, section{write: b.engine.NewWrite(), items: make([]Item, 0, len(b.writes)-i)})
		}
		b.sectionOf[i] = n
		b.sections[n].items = append(b.sections[n].items, w.item)
	}
	for merger, n := range merged {
		merger.Merge(b.sections[n].write, b.sections[n].items)
	}
}

// send runs the batch, with guards that raise no error if the Conn allows that.
func (b *batch) send(ctx context.Context) ([]driver.Rows, error) {
	stepper, canStep := b.engine.conn.(driver.Stepper)
	hasGuards := slices.ContainsFunc(b.writes, func(w *Write) bool { return len(w.guards) > 0 })
	if canStep && hasGuards {
		b.assemble(false)
		results, inconclusive, err := b.sendInSteps(ctx, stepper)
		if !inconclusive || len(b.writes) > 1 || b.raisedLockBusy(err) {
			return results, err
		}
	}
	b.assemble(true)
	return b.engine.send(ctx, b.statements)
}

// assemble lays out the batch's statements. It leaves the writes as they are, since they may be sent again.
func (b *batch) assemble(raiseVerdicts bool) {
	count := 0
	for _, s := range b.sections {
		count += len(s.write.statements)
	}
	b.statements = make([]driver.Statement, 0, count+3)
	b.guardsByPosition = nil
	if !raiseVerdicts {
		b.guardsByPosition = map[int]*guard{}
	}

	b.addLocks(b.writes)
	b.addConfirm(false)
	for i := range b.sections {
		s := &b.sections[i]
		s.start = len(b.statements)
		b.statements = append(b.statements, s.write.statements...)
		for _, g := range s.write.guards {
			if raiseVerdicts {
				b.statements[s.start+g.position] = b.raising(g)
			} else {
				b.guardsByPosition[s.start+g.position] = g
			}
		}
		if len(s.write.callersSQL) > 0 {
			last := &b.statements[len(b.statements)-1]
			last.RestoreSession = true
			last.SharesTransaction = len(b.writes) > 1
		}
	}
	b.addConfirm(true)
}

// explainFailure recognizes the errors that the batch's own guards have raised.
func (b *batch) explainFailure(err error) error {
	g, verdict := b.raisedVerdict(err)
	switch g {
	case nil:
		return err
	case b.lockGuard:
		return lockBusy(verdict, b.writes)
	}
	return notWritten(&refusedError{g, verdict})
}

func (b *batch) raisedLockBusy(err error) bool {
	g, _ := b.raisedVerdict(err)
	return g != nil && g == b.lockGuard
}

// decode hands each write its rows, and returns an error or nil for each.
func (b *batch) decode(results []driver.Rows) []error {
	bySection := make([]error, len(b.sections))
	for i, s := range b.sections {
		bySection[i] = s.write.decode(results[s.start:])
	}
	errs := make([]error, len(b.writes))
	for i, n := range b.sectionOf {
		errs[i] = bySection[n]
	}
	return errs
}

func wrongResultCount(results []driver.Rows, statements []driver.Statement) error {
	return fmt.Errorf("the driver gave %d results for %d statements", len(results), len(statements))
}
