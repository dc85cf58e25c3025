package transfer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/schema"
)

// Addition is what one migration adds to a Layout. It counts only in a store
// that has the migration's tables. Its records follow format 1's, and those of
// earlier migrations. An export that holds none of them does not mention it.
type Addition struct {
	Migration *schema.Migration
	Tables    []*Table
	Joins     []*Table
	Rules     []Rule
}

// Add extends the layout while the store's package is initialised.
func (l *Layout) Add(a Addition) {
	l.additions = append(l.additions, a)
	slices.SortStableFunc(l.additions, func(a, b Addition) int { return cmp.Compare(a.Migration.Number, b.Migration.Number) })
}

// with returns the layout of a store that has some of the migrations.
func (l *Layout) with(has func(*schema.Migration) bool) *Layout {
	whole := *l
	whole.additions = nil
	for _, a := range l.additions {
		if has(a.Migration) {
			whole.additions = append(whole.additions, a)
			whole.Tables = slices.Concat(whole.Tables, a.Tables)
			whole.Joins = slices.Concat(whole.Joins, a.Joins)
			whole.Rules = slices.Concat(whole.Rules, a.Rules)
		}
	}
	return &whole
}

// Has reports whether the store has the tables of a migration that was added to its layout.
func (s Store) Has(m *schema.Migration) bool {
	return slices.ContainsFunc(s.additions, func(a Addition) bool { return a.Migration == m })
}

// as returns the store with the tables that it has in state. One that has lost
// some of a migration's tables is an error: it must not pass for one without their records.
func (s Store) as(state *schema.State) (Store, error) {
	for _, a := range s.additions {
		missing := state.Missing(a.Migration)
		if len(missing) > 0 && state.Recorded(a.Migration) {
			return Store{}, fmt.Errorf("%w: it has lost %s", ErrDamaged, strings.Join(missing, ", "))
		}
	}
	s.Layout = s.with(func(m *schema.Migration) bool { return len(state.Missing(m)) == 0 })
	s.state = state
	return s, nil
}
