package transfer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

const (
	// stretchRows bounds the work of one statement of a Rule, and the faults that it can return.
	stretchRows = 10000
	// faultsInError is how many faults an error's message lists.
	faultsInError = 10
)

// Fault is one thing that is wrong with one record.
type Fault struct{ Record, Problem string }

func (f Fault) String() string { return f.Record + ": " + f.Problem }

// Faultf returns a list of one fault.
func Faultf(record, format string, args ...any) []Fault {
	return []Fault{{record, fmt.Sprintf(format, args...)}}
}

// Rule is something that must hold between rows. Each verdict comes from one
// statement, and so from one snapshot: no writer can cause a false alarm.
type Rule struct {
	// Over is the table that it goes through in stretches, or nil if SQL runs once.
	Over *Table
	// SQL selects what may be at fault. In it, {stretch} stands once for some rows of Over.
	SQL string
	// Judge reads one of its rows.
	Judge func(r *row.Reader) []Fault

	// Run, if set, stands in for all of the above.
	Run func(ctx context.Context, s Store, report func(Fault)) error

	// Warn, if set, is the whole rule. It finds what is allowed but seldom meant, and only Verify asks it.
	Warn func(ctx context.Context, s Store) ([]string, error)

	// Harmless says that the store decides nothing by it, so an export may carry its faults along.
	Harmless bool
}

// Verify checks every row and rule of the stores, and gives each fault to found. If there is any, the error matches ErrDamaged.
func Verify(ctx context.Context, e *engine.Engine, sources []Source, progress func(done, total int64), found func(Fault)) (Report, error) {
	stores, err := existing(ctx, e, sources)
	if err != nil {
		return Report{}, err
	}
	v := &verification{tally: newTally(progress), found: found, thorough: true}
	for _, s := range stores {
		for _, t := range slices.Concat(s.Tables, s.Joins) {
			if err := v.checkRows(ctx, s, t); err != nil {
				return Report{}, err
			}
		}
		if err := v.checkRules(ctx, s); err != nil {
			return Report{}, err
		}
	}
	return v.Report, v.verdict(ErrDamaged)
}

type verification struct {
	*tally
	thorough bool // it checks harmless rules too
	found    func(Fault)
	faults   int64
	first    []string
}

func (v *verification) report(f Fault) {
	v.faults++
	if v.faults <= faultsInError {
		v.first = append(v.first, f.String())
	}
	if v.found != nil {
		v.found(f)
	}
}

// verdict returns an error of a class that lists the first faults, or nil if there is none.
func (v *verification) verdict(class error) error {
	if v.faults == 0 {
		return nil
	}
	list := strings.Join(v.first, "; ")
	if v.faults > faultsInError {
		list += fmt.Sprintf("; and %d more", v.faults-faultsInError)
	}
	return fmt.Errorf("%w: %s", class, list)
}

func (v *verification) checkRows(ctx context.Context, s Store, t *Table) error {
	counted := slices.Contains(s.Tables, t)
	for page, err := range s.pages(ctx, t) {
		if err != nil {
			return err
		}
		for _, r := range page {
			var problems []error
			if counted {
				problems = r.problems()
				v.add(t)
			}
			if t.Audit != nil {
				problems = append(problems, t.Audit(r))
			}
			for _, problem := range problems {
				if problem != nil {
					v.report(Fault{r.String(), problem.Error()})
				}
			}
		}
		v.show()
	}
	return nil
}

func (v *verification) checkRules(ctx context.Context, s Store) error {
	for _, rule := range s.Rules {
		if (rule.Harmless || rule.Warn != nil) && !v.thorough {
			continue
		}
		if err := v.checkRule(ctx, s, rule); err != nil {
			return fmt.Errorf("checking the %s: %w", s.Title, err)
		}
	}
	return nil
}

func (v *verification) checkRule(ctx context.Context, s Store, rule Rule) error {
	if rule.Warn != nil {
		warnings, err := rule.Warn(ctx, s)
		v.Warnings = append(v.Warnings, warnings...)
		return err
	}
	if rule.Run != nil {
		return rule.Run(ctx, s, v.report)
	}
	t := rule.Over
	if t == nil {
		return v.judge(ctx, s, rule, rule.SQL, nil)
	}
	sql := strings.Replace(rule.SQL, "{stretch}", t.stretchSQL(), 1)
	var after []any
	for {
		until, err := s.stretchEnd(ctx, t, after)
		if err != nil {
			return err
		}
		args := keyArgs(sqltext.Args{}, "after", after)
		err = v.judge(ctx, s, rule, sql, keyArgs(args, "until", until))
		if err != nil || until == nil {
			return err
		}
		after = until
	}
}

// stretchEnd returns the last key of the stretch after a key, or nil if that stretch is the last.
func (s Store) stretchEnd(ctx context.Context, t *Table, after []any) ([]any, error) {
	values, err := s.Query(ctx, t.stretchEndSQL(), keyArgs(sqltext.Args{}, "after", after))
	if err != nil {
		return nil, err
	}
	key := Table{Columns: t.keyColumns(), KeyWidth: t.KeyWidth}
	ends, err := row.All(values, key.Read)
	if len(ends) == 0 {
		return nil, err
	}
	return ends[0].key(), nil
}

func (v *verification) judge(ctx context.Context, s Store, rule Rule, sql string, args sqltext.Args) error {
	values, err := s.Query(ctx, sql, args)
	if err != nil {
		return err
	}
	faults, err := row.All(values, rule.Judge)
	for _, f := range slices.Concat(faults...) {
		v.report(f)
	}
	v.show()
	return err
}
