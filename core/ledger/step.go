package ledger

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// stepKind is what differs between creations and transitions.
type stepKind struct {
	// columns are those of the list "input", starting with the charge's id and the token.
	columns []string
	// decide writes and stamps the charges that are accepted.
	decide *sqltext.Template
	// report gives rows for readReport, and guard the verdict of one step that has no stamp.
	report, guard *sqltext.Template
}

// step is one creation or transition on its way to the database.
type step struct {
	kind     *stepKind
	chargeID string
	values   []any // for kind.columns; planList fills in the token

	eventType string

	// authorizationID is "" for a transition that does not know it.
	authorizationID string
	// created is the charge that a creation stores. It is not read back.
	created *Charge
	// holdsAgain marks a transition that may go from consumed back to reserved.
	holdsAgain bool
	// sameShare marks a transition that cannot change what its charge counts toward the totals.
	sameShare bool
	// newData, if set, replaces the data of a transition's authorization.
	newData string

	attempt *attempt
	result  *Result
}

// add makes s the whole of an attempt, which already has its locks.
func (s *step) add(a *attempt, result *Result) {
	s.attempt = a
	s.result = result
	if a.staged {
		a.ledger.planList(a.Write, []*step{s})
	} else {
		a.MergeWith((*stepMerger)(a.ledger), s)
	}
}

// Bytes implements engine.Item.
func (s *step) Bytes() int {
	// The list of events has the ID twice.
	size := len(s.newData) + len(s.chargeID)
	for _, value := range s.values {
		text, _ := value.(string)
		size += len(text) + 8
	}
	return size
}

// alone reports whether the step needs a list of its own. Other transitions
// neither read their authorization nor change more than its totals, so their
// order makes no difference.
func (s *step) alone() bool { return s.holdsAgain || s.newData != "" || s.attempt.retried }

func (s *step) subject() subject {
	return subject{kind: "charge", id: s.chargeID, chargeID: s.chargeID, authorizationID: s.authorizationID}
}

// stepMerger plans all of a ledger's steps in a group together. They are
// concurrent, so any order among them is as good as another.
type stepMerger Ledger

// Merge implements engine.Merger.
func (m *stepMerger) Merge(w *engine.Write, items []engine.Item) {
	// Encoding can make a list six times as large as its values.
	const preferredBytes, worstEscaping = 4 << 20, 6
	l := (*Ledger)(m)
	valueLimit := cmp.Or(l.engine.Dialect().Limits.ValueBytes, preferredBytes)
	maxBytes := min(preferredBytes, valueLimit) / worstEscaping

	steps := make([]*step, len(items))
	for i, item := range items {
		steps[i], _ = item.(*step)
	}
	for len(steps) > 0 {
		var list []*step
		list, steps = nextList(steps, maxBytes)
		l.planList(w, list)
	}
}

// nextList picks the first step, and each later one that the same statement can
// decide: of its kind, on another charge, and with a hold that can be added to
// the others on its authorization. The rest keep their order.
func nextList(steps []*step, maxBytes int) (list, rest []*step) {
	first := steps[0]
	if len(steps) == 1 || first.alone() {
		return steps[:1], steps[1:]
	}
	charges := make(map[string]bool, len(steps))
	holds := holdSums{}
	for _, s := range steps {
		size := s.Bytes()
		fits := s.kind == first.kind && !s.alone() && size <= maxBytes && !charges[s.chargeID] && holds.canAdd(s.created)
		if s != first && !fits {
			rest = append(rest, s)
			continue
		}
		list = append(list, s)
		maxBytes -= size
		charges[s.chargeID] = true
		holds.add(s.created)
	}
	return list, rest
}

// holdSums adds up the new charges of a list by authorization, as its SQL will. A nil charge adds nothing.
type holdSums map[string]Money

func (sums holdSums) canAdd(c *Charge) bool {
	if c == nil {
		return true
	}
	sum, seen := sums[c.AuthorizationID]
	return !seen || sum.Currency == c.Amount.Currency && c.Amount.Micros <= math.MaxInt64-sum.Micros
}

func (sums holdSums) add(c *Charge) {
	if c != nil {
		// A negative amount is refused before the sum is taken.
		sums[c.AuthorizationID] = Money{c.Amount.Currency, sums[c.AuthorizationID].Micros + max(c.Amount.Micros, 0)}
	}
}

// planList adds the statements for steps that nextList picked, or for one that is staged.
func (l *Ledger) planList(w *engine.Write, steps []*step) {
	first := steps[0]
	input := sqltext.NewList(first.kind.columns...)
	input.Grow(len(steps))
	var token any = newToken()
	mayHaveTerms, sameShare := false, true
	for _, s := range steps {
		s.values[1] = token
		input.Add(s.values...)
		sameShare = sameShare && s.sameShare
		mayHaveTerms = mayHaveTerms || s.attempt.retried || l.hints.mayHaveTerms(s.authorizationID)
	}
	migrated := l.hasFormat2Tables()
	args := sqltext.Args{
		"input": input, "token": token, "several": len(steps) > 1,
		"migrated": migrated, "terms": migrated && mayHaveTerms,
		"drawing": first.created != nil, "same_share": sameShare, "holds_again": first.holdsAgain, "data": first.newData,
	}

	w.Add(nil, l.bind(first.kind.decide, args))
	if first.attempt.staged {
		// The guard looks for the stamp. If it judged by itself, before the
		// decision, another process could raise the format between the two.
		first.attempt.guard(l.bind(first.kind.guard, args), first.subject())
	}
	if first.newData != "" {
		w.Add(nil, l.bind(replaceDataIfMovedSQL, args))
	}
	if l.log != nil {
		changes := make([]chargeChange, len(steps))
		for i, s := range steps {
			changes[i] = chargeChange{s.chargeID, s.eventType, s.attempt.Write}
		}
		l.emitForCharges(w, token, changes...)
	}
	statements := append(l.effects(args), l.bind(first.kind.report, args))
	w.Add(func(results []driver.Rows) error {
		totals, reports := results[len(results)-2], results[len(results)-1]
		return l.decodeList(steps, totals.Values, reports.Values)
	}, statements...)
}

// report is what became of one step.
type report struct {
	chargeID, verdict              string
	charge                         *Charge // nil if there is none of that ID
	reservedChange, consumedChange int64
}

// reportColumns follows a step's ID and verdict.
const reportColumns = `CAST(c.reserved_change AS TEXT) AS reserved_change, CAST(c.consumed_change AS TEXT) AS consumed_change`

func readReport(r *row.Reader) report {
	got := report{chargeID: r.Text(), verdict: r.Text()}
	if !r.Null() {
		got.reservedChange = r.Int()
		got.consumedChange = r.Int()
		got.charge = new(readCharge(r))
	}
	return got
}

// writtenStep is a step that was accepted.
type writtenStep struct {
	report
	result *Result
}

// decodeList gives each step its result or its refusal.
func (l *Ledger) decodeList(steps []*step, totalRows, reportRows [][]any) error {
	reports, err := row.All(reportRows, readReport)
	if err != nil {
		return err
	}
	byCharge := make(map[string]report, len(reports))
	for _, r := range reports {
		byCharge[r.chargeID] = r
	}

	written := make([]writtenStep, 0, len(steps))
	for _, s := range steps {
		r, reported := byCharge[s.chargeID]
		if !reported && s.created != nil {
			r = report{verdict: verdictWritten, charge: s.created, reservedChange: s.created.Amount.Micros}
		}
		if r.charge != nil {
			l.noteCharge(r.charge)
		}
		switch {
		case r.verdict == verdictWritten && r.charge != nil:
			written = append(written, writtenStep{r, s.result})
		case r.verdict == "" || s.attempt.staged:
			return fmt.Errorf("%w: charge %q was neither written nor refused in time", row.ErrUndecodable, s.chargeID)
		default:
			s.attempt.refusal = l.refuse(r.verdict, s.subject(), r.charge)
		}
	}

	authorizations, err := row.All(totalRows, l.readTotals)
	if err != nil {
		return err
	}
	return fillResults(written, authorizations)
}

// fillResults gives each step its authorization as it would have stood had the
// steps run one by one, by time and then by ID, which is also the order in which
// they drew on grants. It starts from the totals as the last left them, and works back.
func fillResults(written []writtenStep, authorizations []Authorization) error {
	byID := make(map[string]*Authorization, len(authorizations))
	for i := range authorizations {
		byID[authorizations[i].ID] = &authorizations[i]
	}
	slices.SortFunc(written, func(a, b writtenStep) int {
		return cmp.Or(a.charge.UpdatedAt.Compare(b.charge.UpdatedAt), cmp.Compare(a.charge.ID, b.charge.ID))
	})
	for _, s := range slices.Backward(written) {
		a := byID[s.charge.AuthorizationID]
		if a == nil {
			return fmt.Errorf("%w: charge %q has no authorization", row.ErrUndecodable, s.charge.ID)
		}
		a.UpdatedAt = s.charge.UpdatedAt
		*s.result = Result{Charge: *s.charge, Authorization: a.clone()}
		a.Reserved.Micros -= s.reservedChange
		a.Consumed.Micros -= s.consumedChange
	}
	return nil
}
