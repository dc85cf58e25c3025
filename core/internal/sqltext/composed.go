package sqltext

import "github.com/daybook/daybook/driver"

// BindText is [Expander.Bind] for a template that is composed while the program
// runs, such as from the description of a table. It parses the text on every
// call, so it is for statements that do much work each.
func BindText(dialect *driver.Dialect, prefix Prefix, template string, args Args) driver.Statement {
	var catalog Catalog
	return NewExpander(dialect, prefix).Bind(catalog.Add("composed", template), args)
}
