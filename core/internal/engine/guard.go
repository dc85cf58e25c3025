package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/daybook/daybook/driver"
)

// carefulPeriod is how long groups stop before each user's statements; see batch.stepEnds.
const carefulPeriod = time.Minute

// guard is a statement that can refuse the whole of its write.
type guard struct {
	position int // among its write's statements
	query    driver.Statement
	explain  func(ctx context.Context, verdict string) error
}

// Guard appends a statement that aborts the batch if query gives a verdict: one
// text made of a-z, 0-9, '_', ':' and '-'. No row, or NULL, lets it go on.
//
// The verdict describes the very state that caused the refusal, the write's own
// earlier statements included, which reading again after the rollback could not.
// explain turns it into the write's error, after the rollback; it may read.
//
// Daybook's own statements after a guard may still run before the rollback, and
// should not fail because of the refusal. A user's statements run only in a group,
// which is then split, so their failure is never what the write's caller hears.
func (w *Write) Guard(query driver.Statement, explain func(ctx context.Context, verdict string) error) {
	w.guards = append(w.guards, &guard{position: len(w.statements), query: query, explain: explain})
	w.Add(nil, query)
}

// refusedError says that a guard aborted a batch.
type refusedError struct {
	guard   *guard
	verdict string
}

func (e *refusedError) Error() string { return "the write was refused: " + e.verdict }

// explainRefusal returns the write's own error if one of its guards caused err, and otherwise err.
func (w *Write) explainRefusal(ctx context.Context, err error) error {
	var refused *refusedError
	if errors.As(err, &refused) && slices.Contains(w.guards, refused.guard) {
		// The explanation may be that the record is stored already.
		return refused.guard.explain(WithConfirmedReads(ctx), refused.verdict)
	}
	return err
}

// A guard can abort its batch in two ways. On any Conn, it can raise an error
// that quotes its verdict. On a driver.Stepper, it can return the verdict as a
// row, and the engine rolls back; that leaves no error in the server's log.

var raisedVerdictPattern = regexp.MustCompile(`(daybook_refused_[A-Z2-7]+):([a-z0-9_:-]+);`)

// raising returns the statement with which a guard raises its verdict.
func (b *batch) raising(g *guard) driver.Statement {
	// The marker is random, so no other guard and no user's text can pass for it.
	marker := "daybook_refused_" + rand.Text()
	if b.guardsByMarker == nil {
		b.guardsByMarker = map[string]*guard{}
	}
	b.guardsByMarker[marker] = g

	// As a subquery, a constant verdict is not raised while PostgreSQL plans the statement.
	message := "CAST(? AS TEXT) || ':' || (" + g.query.SQL + ") || ';'"
	sql := "SELECT " + fmt.Sprintf(b.engine.dialect.Raise, message) + " AS guard"
	return Statement(sql, append([]any{marker}, g.query.Args...)...)
}

// raisedVerdict returns the guard that raised err, if one did. That proves a
// rollback, whether or not the Conn said so.
func (b *batch) raisedVerdict(err error) (g *guard, verdict string) {
	if len(b.guardsByMarker) == 0 {
		return nil, ""
	}
	match := raisedVerdictPattern.FindStringSubmatch(err.Error())
	if match == nil {
		return nil, ""
	}
	return b.guardsByMarker[match[1]], match[2]
}

// sendInSteps sends a batch whose guards return their verdicts as rows, and
// looks at those before it commits.
//
// If a statement fails before the guards ahead of it have been looked at, the
// failure may only be the effect of a refusal. inconclusive reports that.
func (b *batch) sendInSteps(ctx context.Context, stepper driver.Stepper) (results []driver.Rows, inconclusive bool, err error) {
	statements, err := b.engine.prepareToSend(b.statements)
	if err != nil {
		return nil, false, err
	}
	var steps [][]driver.Statement
	start := 0
	for _, end := range b.stepEnds() {
		steps = append(steps, statements[start:end])
		start = end
	}
	steps = append(steps, statements[start:])

	var refusal error
	checkedSteps, checkedStatements := 0, 0
	results, err = stepper.TransactInSteps(ctx, steps, func(stepResults []driver.Rows) error {
		refusal = b.firstRefusal(checkedStatements, stepResults)
		checkedSteps++
		checkedStatements += len(stepResults)
		return refusal
	})
	if refusal != nil {
		return nil, false, notWritten(refusal)
	}
	statementFailed := wroteNothing(err) && !errors.Is(err, driver.ErrRetryable) && !errors.Is(err, driver.ErrUnavailable)
	inconclusive = statementFailed && checkedSteps < len(steps)-1 && ctx.Err() == nil
	if inconclusive && len(b.writes) > 1 && !b.raisedLockBusy(err) {
		b.engine.lastInconclusive.Store(new(time.Now()))
	}
	return results, inconclusive, err
}

// stepEnds returns the positions at which the batch stops for its guards to be
// looked at: before a user's statements, and before the commit.
//
// Each stop costs a round trip, and a group would need one for each write. So a
// group stops only before the commit, unless one has lately failed for want of a stop.
func (b *batch) stepEnds() []int {
	lastFailure := b.engine.lastInconclusive.Load()
	careful := len(b.writes) == 1 || lastFailure != nil && time.Since(*lastFailure) < carefulPeriod
	callersStarts := map[int]bool{}
	for _, s := range b.sections {
		for _, start := range s.write.callersStarts {
			callersStarts[s.start+start] = true
		}
	}

	var ends []int
	unchecked := false
	for position := range b.statements {
		if unchecked && careful && callersStarts[position] {
			ends = append(ends, position)
			unchecked = false
		}
		unchecked = unchecked || b.guardsByPosition[position] != nil
	}
	if unchecked {
		ends = append(ends, len(b.statements))
	}
	return ends
}

// firstRefusal looks for a verdict in the results of the statements from position start on.
func (b *batch) firstRefusal(start int, results []driver.Rows) error {
	for i, rows := range results {
		g := b.guardsByPosition[start+i]
		if g == nil || len(rows.Values) == 0 || rows.Values[0][0] == nil {
			continue
		}
		verdict, err := driver.Text(rows.Values[0][0])
		if err != nil {
			return fmt.Errorf("reading a guard's verdict: %w", err)
		}
		return &refusedError{g, verdict}
	}
	return nil
}
