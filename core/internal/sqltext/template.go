package sqltext

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/daybook/daybook/driver"
)

// capabilities are the questions that a template can ask about its dialect.
var capabilities = map[string]func(*driver.Dialect) bool{
	"ArrayLists":      func(d *driver.Dialect) bool { return d.Lists == driver.ArrayLists },
	"Changes":         func(d *driver.Dialect) bool { return d.Changes },
	"WritableCTEs":    func(d *driver.Dialect) bool { return d.WritableCTEs },
	"Locks":           func(d *driver.Dialect) bool { return d.Lock != "" },
	"SetBasedInserts": func(d *driver.Dialect) bool { return d.SetBasedInserts },
	"Standbys":        func(d *driver.Dialect) bool { return d.Standbys },
	"TypedJSON":       func(d *driver.Dialect) bool { return d.TypedJSON },
}

// Catalog holds all the templates of a package. The zero value is empty.
type Catalog struct{ templates []*Template }

// Template is one statement, parsed but not yet tied to a dialect or a prefix.
type Template struct {
	name  string
	nodes []node

	// choices are what its text depends on, besides the dialect and the prefix.
	choices []choice
	// requires is asked of a dialect to learn whether it ever runs the template.
	requires []condition
}

// node is one piece of a template. Only the fields of its kind are set.
type node struct {
	kind    nodeKind
	text    string   // SQL, or the name of a table, parameter or list
	columns []column // of a list

	condition       condition
	then, otherwise []node
}

type nodeKind int

const (
	sqlNode nodeKind = iota
	tableNode
	parameterNode
	listNode
	ifNode
)

// condition is the "x" or "not x" of an {if}.
type condition struct {
	name    string
	negated bool
}

// choice is a question about one argument: whether it is set or, if oneRow is
// true, whether it is a list of exactly one row.
type choice struct {
	name   string
	oneRow bool
}

// maxChoices lets all the answers fit one integer.
const maxChoices = 64

// Add parses a template and adds it to the catalog. It is for package-level
// variables, and panics on a mistake as regexp.MustCompile does.
func (c *Catalog) Add(name, sql string) *Template {
	t := &Template{name: name}
	if slices.ContainsFunc(c.templates, func(other *Template) bool { return other.name == name }) {
		t.fail("the name is taken")
	}
	p := parser{template: t, rest: sql}
	nodes, closer := p.parseBranch()
	if closer != "" {
		t.fail("%s has no {if}", closer)
	}
	if len(t.choices) > maxChoices {
		t.fail("it depends on more than %d arguments", maxChoices)
	}
	t.nodes = nodes
	c.templates = append(c.templates, t)
	return t
}

// Only says that the template is for dialects that meet each condition, such as
// "Locks" or "not Locks". Other dialects' golden files leave it out.
func (t *Template) Only(conditions ...string) *Template {
	for _, text := range conditions {
		c := t.parseCondition(text)
		if !c.isCapability() {
			t.fail("%s is no capability", c.name)
		}
		t.requires = append(t.requires, c)
	}
	return t
}

func (t *Template) fail(format string, args ...any) {
	panic(fmt.Sprintf("sqltext: %s: %s", t.name, fmt.Sprintf(format, args...)))
}

func (t *Template) parseCondition(text string) condition {
	name, negated := strings.CutPrefix(text, "not ")
	c := condition{name, negated}
	if c.isCapability() && capabilities[name] == nil {
		t.fail("there is no capability %s", name)
	}
	return c
}

func (t *Template) addChoice(c choice) {
	if !slices.Contains(t.choices, c) {
		t.choices = append(t.choices, c)
	}
}

func (c condition) isCapability() bool { return 'A' <= c.name[0] && c.name[0] <= 'Z' }

func (c condition) holdsFor(dialect *driver.Dialect) bool {
	return capabilities[c.name](dialect) != c.negated
}

var (
	directivePattern = regexp.MustCompile(`^\{(?:if ((?:not )?\w+)|([a-z][a-z0-9_]*))\}`)
	parameterPattern = regexp.MustCompile(`^:([a-z]\w*)(?:\(([^)]*)\))?`)
	columnPattern    = regexp.MustCompile(`^\s*([a-z]\w*)\s+(TEXT|BIGINT)\s*$`)
)

// parser consumes a template from left to right.
type parser struct {
	template *Template
	rest     string
}

// parseBranch reads up to the next {else} or {end} of this level, and returns
// that too. At the end of the template, closer is empty.
func (p *parser) parseBranch() (nodes []node, closer string) {
	for p.rest != "" {
		switch {
		case strings.HasPrefix(p.rest, "{else}"):
			return nodes, p.take(len("{else}"))
		case strings.HasPrefix(p.rest, "{end}"):
			return nodes, p.take(len("{end}"))
		case p.rest[0] == '{':
			nodes = append(nodes, p.parseDirective())
		case p.rest[0] == ':':
			nodes = append(nodes, p.parseParameter())
		default:
			nodes = append(nodes, p.parseSQL())
		}
	}
	return nodes, ""
}

func (p *parser) take(n int) string {
	taken := p.rest[:n]
	p.rest = p.rest[n:]
	return taken
}

// match consumes what pattern matches, and returns its groups.
func (p *parser) match(pattern *regexp.Regexp) []string {
	groups := pattern.FindStringSubmatch(p.rest)
	if groups == nil {
		p.template.fail("cannot read %.20q", p.rest)
	}
	p.take(len(groups[0]))
	return groups[1:]
}

func (p *parser) parseDirective() node {
	groups := p.match(directivePattern)
	conditionText, table := groups[0], groups[1]
	if table != "" {
		return node{kind: tableNode, text: table}
	}

	n := node{kind: ifNode, condition: p.template.parseCondition(conditionText)}
	if !n.condition.isCapability() {
		p.template.addChoice(choice{name: n.condition.name})
	}
	var closer string
	n.then, closer = p.parseBranch()
	if closer == "{else}" {
		n.otherwise, closer = p.parseBranch()
	}
	if closer != "{end}" {
		p.template.fail("{if %s} has no {end}", conditionText)
	}
	return n
}

func (p *parser) parseParameter() node {
	groups := p.match(parameterPattern)
	name, declarations := groups[0], groups[1]
	if declarations == "" {
		return node{kind: parameterNode, text: name}
	}

	n := node{kind: listNode, text: name}
	for declaration := range strings.SplitSeq(declarations, ",") {
		parts := columnPattern.FindStringSubmatch(declaration)
		if parts == nil {
			p.template.fail("the column %q of :%s needs a name, and TEXT or BIGINT", declaration, name)
		}
		n.columns = append(n.columns, column{name: parts[1], sqlType: parts[2]})
	}
	p.template.addChoice(choice{name: name, oneRow: true})
	return n
}

// parseSQL reads up to the next brace or colon that is outside a literal, and drops comments.
func (p *parser) parseSQL() node {
	var sql strings.Builder
	for p.rest != "" && p.rest[0] != '{' && p.rest[0] != ':' {
		token := p.take(tokenLength(p.rest, true))
		switch {
		case token == "?":
			p.template.fail("a parameter needs a name")
		case !strings.HasPrefix(token, "--"):
			sql.WriteString(token)
		}
	}
	return node{kind: sqlNode, text: sql.String()}
}
