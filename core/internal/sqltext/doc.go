// Package sqltext turns the stores' SQL into statements for one dialect and
// table prefix, and reads as much of users' SQL as it takes to send it safely.
//
// A package declares each of its statements once, beside the rule that it
// carries out, and binds it by name:
//
//	var statements sqltext.Catalog
//
//	var historySQL = statements.Add("history", `
//		SELECT id FROM {events}
//		WHERE asset_id = :asset
//			{if before} AND id < CAST(:before AS BIGINT) {end}`)
//
//	statement := expander.Bind(historySQL, sqltext.Args{"asset": "order-1", "before": 7})
//
// A template is plain SQL with four additions:
//
//   - {events} is a table or index, and gets the store's prefix.
//   - :asset is a parameter. It may be used more than once. Cast an integer, as
//     above: D1 passes it as text, and PostgreSQL may guess a narrower type.
//   - :input(id TEXT, amount BIGINT) is a [List] read as a table with those
//     columns. Its SQL does not grow with the number of rows, so it is prepared
//     once and never nears a limit on parameters.
//   - {if x} … {else} … {end} keeps one branch, and may be nested; {if not x} is
//     the opposite. A lowercase x holds if the argument of that name is given and
//     is not nil, false, 0, "" or an empty list. A capitalized x is a capability
//     of the dialect, such as ArrayLists.
//
// Comments are for the reader, and are not sent. Text that several statements
// share is an ordinary Go constant, joined with +.
//
// What each dialect runs is kept in testdata/*.sql beside the package's code, by
// [github.com/daybook/daybook/core/internal/sqltext/golden].
package sqltext
