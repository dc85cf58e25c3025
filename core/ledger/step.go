package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// Creations and transitions are both steps, and any number of one sort take four statements.
//
// The first decides. On each charge that it writes it stamps a random token,
// and what the write changes in the totals. The next two act on stamped charges
// only, so a refused step does nothing, even beside an equal one that
// succeeded. The last reports each charge, and for one without the stamp, why.
const (
	stampedSQL = `(<stamps>) AS input CROSS JOIN {charges} AS c WHERE c.id = input.id AND c.write_token = input.token`

	recordSQL = `
		INSERT INTO {charge_transitions} (charge_id, version, payment, fulfillment, pending, amount_micros, at)
		SELECT c.id, c.version, c.payment, c.fulfillment, c.pending, c.amount_micros, c.updated_at FROM <stamped>`

	// The totals take the currency of a new charge, and of one that holds money again.
	accountSQL = `
		UPDATE {authorizations} SET
			reserved_micros = reserved_micros + more_reserved,
			consumed_micros = consumed_micros + more_consumed,
			unreleased = unreleased + more_unreleased,
			reserved_currency = coalesce(adopted, reserved_currency),
			consumed_currency = coalesce(adopted, consumed_currency),
			updated_at = latest
		FROM (
			SELECT c.authorization_id, max(c.updated_at) AS latest,
				CAST(sum(c.reserved_change) AS BIGINT) AS more_reserved,
				CAST(sum(c.consumed_change) AS BIGINT) AS more_consumed,
				CAST(sum(c.unreleased_change) AS BIGINT) AS more_unreleased,
				max(CASE WHEN c.version = 1 OR c.reserved_change > 0 THEN c.currency END) AS adopted
			FROM <stamped> GROUP BY c.authorization_id
		) AS changes
		WHERE id = changes.authorization_id
		RETURNING ` + authorizationColumns

	reportSQL = `
		SELECT input.id AS input_id, CASE WHEN c.write_token = input.token THEN 'written' ELSE <verdict> END AS verdict,
			CAST(c.reserved_change AS TEXT) AS reserved_change, CAST(c.consumed_change AS TEXT) AS consumed_change, ` + chargeColumns + `
		FROM (<conditions>) AS input <joins>`

	// In a Commit, this guard goes first.
	refusalSQL = `SELECT <verdict> FROM (<conditions>) AS input <joins>`

	written = "written"
)

var stampColumns = sqltext.Columns{sqltext.TextColumn("id"), sqltext.IntColumn("token")}

// stepTemplate is what differs between creations and transitions.
type stepTemplate struct {
	// A step binds its stamp, what it is judged by, and what else it stores.
	conditions, contents sqltext.Columns
	// decide has a form for one step and a form for a list.
	decideOne, decideMany string
	// fragments include <verdict>, which is NULL if nothing refuses the step, and the <joins> that it reads.
	fragments []string
}

type stepSQL struct {
	conditions, inputs sqltext.Columns // each begins with the one before, and conditions with the stamp

	// One step is bound as it is, so a value of any allowed size fits.
	one, many stepStatements
	refusal   string
}

type stepStatements struct{ decide, record, account, report string }

func (b builder) step(t stepTemplate) stepSQL {
	s := stepSQL{conditions: slices.Concat(stampColumns, t.conditions), inputs: slices.Concat(stampColumns, t.conditions, t.contents)}
	fragments := func(bind func(sqltext.Columns) string) []string {
		return slices.Concat(t.fragments, []string{
			"<stamped>", stampedSQL, "<stamps>", bind(stampColumns), "<conditions>", bind(s.conditions), "<inputs>", bind(s.inputs),
		})
	}
	form := func(decide string, f []string) stepStatements {
		return stepStatements{b.build(decide, f...), b.build(recordSQL, f...), b.build(accountSQL, f...), b.build(reportSQL, f...)}
	}
	one := fragments(sqltext.Columns.SelectOne)
	s.one, s.refusal = form(t.decideOne, one), b.build(refusalSQL, one...)
	s.many = form(t.decideMany, fragments(func(c sqltext.Columns) string { return c.SelectForLookup(b.lists, "id") }))
	return s
}

// step is one creation or transition on its way to the database.
type step struct {
	sql      *stepSQL
	chargeID string
	values   []any // for sql.inputs; the token is filled in for each attempt
	bytes    int

	authorizationID string // of a creation
	hold            Money  // of a creation
	locked          string // of a transition: the authorization whose lock it takes, if any
	alone           bool   // it shares its statements with no other step
	newData         string // replaces the authorization's, if set

	// Set when the commit is decoded.
	verdict                        string
	found                          bool // result.Charge is set
	result                         Result
	reservedChange, consumedChange int64
}

func newStep(sql *stepSQL, chargeID string, values ...any) *step {
	s := &step{sql: sql, chargeID: chargeID, values: slices.Concat([]any{chargeID, nil}, values)}
	for _, value := range s.values {
		text, _ := value.(string)
		s.bytes += len(text) + 8
	}
	return s
}

// Bytes implements engine.Item.
func (s *step) Bytes() int { return s.bytes + len(s.newData) }

// stepMerger plans all of a ledger's steps in a group together. They are
// concurrent, so any order among them is as good as another.
type stepMerger Ledger

// Merge implements engine.Merger.
func (m *stepMerger) Merge(w *engine.Write, items []engine.Item) {
	l := (*Ledger)(m)
	steps := make([]*step, len(items))
	for i, item := range items {
		steps[i], _ = item.(*step)
	}
	for len(steps) > 0 {
		var together []*step
		together, steps = l.nextTogether(steps)
		l.planSteps(w, together)
	}
}

// nextTogether picks steps that one statement can decide: of one sort, on
// different charges, and with new holds that can be added up. The rest keep their order.
func (l *Ledger) nextTogether(steps []*step) (together, rest []*step) {
	if len(steps) == 1 || steps[0].alone {
		return steps[:1], steps[1:]
	}
	const preferredBytes, worstEscaping = 4 << 20, 6
	room := min(preferredBytes, cmp.Or(l.engine.Dialect().Limits.ValueBytes, preferredBytes)) / worstEscaping
	charges, holds := make(map[string]bool, len(steps)), map[string]Money{}
	for _, s := range steps {
		sum, seen := holds[s.authorizationID]
		micros := max(s.hold.Micros, 0)
		if len(together) > 0 && (s.sql != together[0].sql || s.alone || s.bytes > room || charges[s.chargeID] ||
			seen && (sum.Currency != s.hold.Currency || micros > math.MaxInt64-sum.Micros)) {
			rest = append(rest, s)
			continue
		}
		together, room = append(together, s), room-s.bytes
		charges[s.chargeID], holds[s.authorizationID] = true, Money{s.hold.Currency, sum.Micros + micros}
	}
	return together, rest
}

// planSteps adds the statements for steps that nextTogether picked.
func (l *Ledger) planSteps(w *engine.Write, steps []*step) {
	first, token := steps[0], 1+rand.Int64N(math.MaxInt64)
	sql := &first.sql.one
	if len(steps) > 1 {
		sql = &first.sql.many
	}
	stamps := l.bindSteps(stampColumns, steps, token)
	w.Add(nil, engine.Statement(sql.decide, l.bindSteps(first.sql.inputs, steps, token)...), engine.Statement(sql.record, stamps...))
	if first.newData != "" {
		w.Add(nil, engine.Statement(l.sql.replaceDataIfMoved, first.newData, first.chargeID, token))
	}
	w.Add(func(results []driver.Rows) error { return decodeSteps(steps, results[0].Values, results[1].Values) },
		engine.Statement(sql.account, stamps...), engine.Statement(sql.report, l.bindSteps(first.sql.conditions, steps, token)...))
}

// bindSteps returns the parameters for the steps' leading columns.
func (l *Ledger) bindSteps(columns sqltext.Columns, steps []*step, token int64) []any {
	var stamp any = token
	if len(steps) == 1 {
		args := slices.Clone(steps[0].values[:len(columns)])
		args[1] = stamp
		return args
	}
	list := columns.NewList(l.engine.Dialect().Lists)
	for _, s := range steps {
		list.Add(s.values[0], stamp)
		list.Add(s.values[len(stampColumns):len(columns)]...)
	}
	return list.Args()
}

func decodeSteps(steps []*step, accounted, reported [][]any) error {
	if len(reported) != len(steps) {
		return fmt.Errorf("%w: got %d rows for %d charges", row.ErrUndecodable, len(reported), len(steps))
	}
	byCharge := make(map[string]*step, len(steps))
	for _, s := range steps {
		byCharge[s.chargeID] = s
	}
	done := make([]*step, 0, len(steps))
	for _, values := range reported {
		r := row.Read(values)
		s := byCharge[r.Text()]
		if s == nil {
			return fmt.Errorf("%w: got a row for another charge", row.ErrUndecodable)
		}
		s.verdict = r.Text()
		if s.found = !r.Null(); s.found {
			s.reservedChange, s.consumedChange, s.result.Charge = r.Int(), r.Int(), readCharge(&r)
		}
		if r.Err() != nil {
			return r.Err()
		}
		if s.verdict == written {
			done = append(done, s)
		}
	}
	return shareAuthorizations(done, accounted)
}

// shareAuthorizations gives each step its authorization as it would have stood
// had the steps run one by one, in order of time. The rows are as the last left them.
func shareAuthorizations(done []*step, accounted [][]any) error {
	authorizations, err := row.All(accounted, readAuthorization)
	if err != nil {
		return err
	}
	byID := make(map[string]*Authorization, len(authorizations))
	for i := range authorizations {
		byID[authorizations[i].ID] = &authorizations[i]
	}
	slices.SortStableFunc(done, func(a, b *step) int { return a.result.Charge.UpdatedAt.Compare(b.result.Charge.UpdatedAt) })
	for _, s := range slices.Backward(done) {
		a := byID[s.result.Charge.AuthorizationID]
		if a == nil {
			return fmt.Errorf("%w: charge %q has no authorization", row.ErrUndecodable, s.chargeID)
		}
		a.UpdatedAt = s.result.Charge.UpdatedAt
		s.result.Authorization = a.clone()
		a.Reserved.Micros -= s.reservedChange
		a.Consumed.Micros -= s.consumedChange
	}
	return nil
}

// runStep commits s, with whatever other steps are waiting.
func (l *Ledger) runStep(ctx context.Context, s *step, locks ...string) (Result, error) {
	w := l.engine.NewWrite()
	w.LockNames(locks...)
	w.MergeWith((*stepMerger)(l), s)
	if err := l.engine.Run(ctx, w); err != nil {
		return Result{}, ownError(err)
	}
	if !s.found {
		return Result{}, refusal(s.verdict, s.chargeID, nil)
	}
	l.rememberLink(s.chargeID, s.result.Charge.AuthorizationID)
	if s.verdict != written {
		return Result{}, refusal(s.verdict, s.chargeID, &s.result.Charge)
	}
	return s.result, nil
}

// planGuarded adds s to a Commit, which its refusal aborts.
func (l *Ledger) planGuarded(w *engine.Write, s *step, result *Result) {
	steps := []*step{s}
	w.Guard(engine.Statement(s.sql.refusal, l.bindSteps(s.sql.conditions, steps, 0)...), func(ctx context.Context, verdict string) error {
		if status := Status(verdict); status != StatusExists && status != StatusConflict {
			return refusal(verdict, s.chargeID, nil)
		}
		charge, err := l.GetCharge(ctx, s.chargeID)
		switch {
		case err == nil && s.locked != "" && s.locked != charge.AuthorizationID:
			l.rememberLink(charge.ID, charge.AuthorizationID)
			return engine.ErrResolveAgain
		case err == nil:
			return refusal(verdict, s.chargeID, &charge)
		case errors.Is(err, ErrNotFound):
			return refusal(verdict, s.chargeID, nil)
		}
		return errors.Join(refusal(verdict, s.chargeID, nil), err)
	})
	l.planSteps(w, steps)
	w.Add(func([]driver.Rows) error {
		if *result = s.result; s.verdict != written {
			return fmt.Errorf("%w: charge %q passed its guard, and was then refused (%s)", ErrInconsistent, s.chargeID, s.verdict)
		}
		return nil
	})
}

// faults are the verdicts that are not a Status.
var faults = map[string]struct {
	class   error
	problem string
}{
	"negative":        {ErrInvalidAmount, "is negative"},
	"overflow":        {ErrInvalidAmount, "would take its authorization's totals above 2^63-1 micros"},
	"above_hold":      {ErrInvalidAmount, "is above its hold"},
	"above_consumed":  {ErrInvalidAmount, "cannot rise once it is consumed"},
	"held_currency":   {ErrCurrencyMismatch, "is not in the currency that its authorization holds"},
	"charge_currency": {ErrCurrencyMismatch, "is not in the currency of its hold"},
}

// refusal returns the error for a verdict. stored is the charge of that ID, if there is one.
func refusal(verdict, chargeID string, stored *Charge) error {
	if fault, ok := faults[verdict]; ok {
		return fmt.Errorf("%w: the amount of charge %q %s", fault.class, chargeID, fault.problem)
	}
	return &RefusedError{Status: Status(verdict), Charge: stored}
}
