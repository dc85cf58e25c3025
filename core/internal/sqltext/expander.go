package sqltext

import (
	"slices"
	"strings"
	"sync"

	"github.com/daybook/daybook/driver"
)

// Args holds a template's arguments by name. Each is a string, an int64, an int,
// a bool (bound as 1 or 0), a [*List] or nil. Those that it does not use are ignored.
type Args map[string]any

// Expander makes statements for one dialect and prefix. It is safe for concurrent use.
type Expander struct {
	dialect *driver.Dialect
	prefix  Prefix

	mu         sync.RWMutex
	expansions map[variant]*expansion
}

// variant is a template with an answer to each of its choices, one bit each.
type variant struct {
	template *Template
	answers  uint64
}

// expansion is the SQL of a variant, and the parameters and lists that fill its placeholders, in order.
type expansion struct {
	sql    string
	inputs []node
}

// NewExpander returns an Expander. The dialect must not change afterwards.
func NewExpander(dialect *driver.Dialect, prefix Prefix) *Expander {
	return &Expander{dialect: dialect, prefix: prefix, expansions: map[variant]*expansion{}}
}

// Bind returns the statement that t stands for. It keeps no reference to args.
// A missing argument, or one of another type, is a mistake in Daybook, and panics.
func (x *Expander) Bind(t *Template, args Args) driver.Statement {
	e := x.expand(variant{t, t.answer(args)})
	values := make([]any, 0, len(e.inputs))
	for i := range e.inputs {
		input := &e.inputs[i]
		arg, given := args[input.text]
		if !given {
			t.fail("no argument for :%s", input.text)
		}
		if input.kind == listNode {
			values = t.asList(input.text, arg).appendValues(values, input.columns, x.dialect.Lists)
		} else {
			values = append(values, driverValue(arg))
		}
	}
	return driver.Statement{SQL: e.sql, Args: values}
}

// BindEach returns a statement for each row of a list, whose columns fill the parameters
// of their names. It is quicker than Bind for each. t must have no list, and no {if} on an argument.
func (x *Expander) BindEach(t *Template, rows *List) []driver.Statement {
	if len(t.choices) > 0 {
		t.fail("its text depends on its arguments")
	}
	e := x.expand(variant{template: t})
	positions := make([]int, len(e.inputs))
	for i, input := range e.inputs {
		positions[i] = rows.position(input.text)
	}

	statements := make([]driver.Statement, 0, rows.Len())
	values := make([]any, 0, rows.Len()*len(positions))
	for row := range slices.Chunk(rows.values, len(rows.names)) {
		start := len(values)
		for _, position := range positions {
			values = append(values, row[position])
		}
		statements = append(statements, driver.Statement{SQL: e.sql, Args: slices.Clip(values[start:])})
	}
	return statements
}

// answer settles each of the template's choices.
func (t *Template) answer(args Args) (answers uint64) {
	for i, c := range t.choices {
		arg := args[c.name]
		yes := isSet(arg)
		if yes && c.oneRow {
			yes = t.asList(c.name, arg).Len() == 1
		}
		if yes {
			answers |= 1 << i
		}
	}
	return answers
}

func (t *Template) asList(name string, arg any) *List {
	list, ok := arg.(*List)
	if !ok {
		t.fail(":%s needs a list, and got a %T", name, arg)
	}
	return list
}

func isSet(arg any) bool {
	if list, ok := arg.(*List); ok {
		return list != nil && list.Len() > 0
	}
	value := driverValue(arg)
	return value != nil && value != "" && value != int64(0)
}

// expand returns a variant's SQL, which it writes only once.
func (x *Expander) expand(v variant) *expansion {
	x.mu.RLock()
	e := x.expansions[v]
	x.mu.RUnlock()
	if e != nil {
		return e
	}

	w := writer{dialect: x.dialect, prefix: x.prefix, variant: v}
	w.write(v.template.nodes)
	e = &expansion{sql: tidy(w.sql.String()), inputs: w.inputs}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.expansions[v] = e
	return e
}

// writer writes the SQL of one variant.
type writer struct {
	dialect *driver.Dialect
	prefix  Prefix
	variant variant

	// forReview names the parameters, and shows both sides of each choice.
	forReview bool

	sql    strings.Builder
	inputs []node
}

func (w *writer) write(nodes []node) {
	for _, n := range nodes {
		switch n.kind {
		case sqlNode:
			w.sql.WriteString(n.text)
		case tableNode:
			w.sql.WriteString(w.prefix.Name(n.text))
		case parameterNode:
			w.sql.WriteString(w.placeholder(n.text))
			w.inputs = append(w.inputs, n)
		case listNode:
			w.writeList(n)
			w.inputs = append(w.inputs, n)
		case ifNode:
			w.writeIf(n)
		}
	}
}

func (w *writer) placeholder(name string) string {
	if w.forReview {
		return ":" + name
	}
	return "?"
}

func (w *writer) chosen(c choice) bool {
	bit := slices.Index(w.variant.template.choices, c)
	return w.variant.answers&(1<<bit) != 0
}

func (w *writer) writeIf(n node) {
	var holds bool
	switch {
	case n.condition.isCapability():
		holds = n.condition.holdsFor(w.dialect)
	case w.forReview:
		w.writeBothBranches(n)
		return
	default:
		holds = w.chosen(choice{name: n.condition.name}) != n.condition.negated
	}
	if holds {
		w.write(n.then)
	} else {
		w.write(n.otherwise)
	}
}

// tidy drops blank lines, trailing spaces, and the indentation that the SQL has from its place in Go.
func tidy(sql string) string {
	var lines []string
	indent := len(sql)
	for line := range strings.Lines(sql) {
		line = strings.TrimRight(line, " \t\r\n")
		if line != "" {
			lines = append(lines, line)
			indent = min(indent, len(line)-len(strings.TrimLeft(line, "\t")))
		}
	}
	for i := range lines {
		lines[i] = lines[i][indent:]
	}
	return strings.Join(lines, "\n")
}
