package sqltext

import (
	"slices"
	"strings"

	"github.com/daybook/daybook/driver"
)

// Review returns all the SQL that the catalog runs in a dialect, for a person to
// read. Parameters keep their names, and clauses that depend on arguments are marked.
func (c *Catalog) Review(dialect *driver.Dialect) string {
	byName := func(a, b *Template) int { return strings.Compare(a.name, b.name) }
	var statements []string
	for _, t := range slices.SortedFunc(slices.Values(c.templates), byName) {
		unmet := func(c condition) bool { return !c.holdsFor(dialect) }
		if slices.ContainsFunc(t.requires, unmet) {
			continue
		}
		w := writer{dialect: dialect, prefix: defaultPrefix, variant: variant{template: t}, forReview: true}
		w.write(t.nodes)
		statements = append(statements, "-- "+t.name+"\n"+tidy(w.sql.String())+";\n")
	}
	return strings.Join(statements, "\n")
}

func (w *writer) writeBothBranches(n node) {
	keyword := "if"
	if n.condition.negated {
		keyword = "if not"
	}
	w.sql.WriteString("/* " + keyword + " " + n.condition.name + " */")
	w.write(n.then)
	if len(n.otherwise) > 0 {
		w.sql.WriteString("/* else */")
		w.write(n.otherwise)
	}
	w.sql.WriteString("/* end */")
}
