package ledger

import (
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// statements is the package's SQL for one dialect and prefix, built once.
type statements struct {
	openAuthorization, getAuthorization, replaceData, replaceDataIfMoved string
	getCharge, getLink, history, pending, spend, audit                   string
	claim, claimHeld, expiredClaims, purgeListed, purgeOldest            string

	create, move stepSQL
}

func newStatements(dialect *driver.Dialect, prefix sqltext.Prefix) statements {
	b := builder{prefix, dialect.Lists}
	return statements{
		openAuthorization:  b.build(openAuthorizationSQL),
		getAuthorization:   b.build(getAuthorizationSQL),
		replaceData:        b.build(replaceDataSQL),
		replaceDataIfMoved: b.build(replaceDataIfMovedSQL),
		getCharge:          b.build(getChargeSQL),
		getLink:            b.build(getLinkSQL),
		history:            b.build(historySQL),
		pending:            b.build(pendingSQL, "<not terminal>", notTerminalSQL),
		spend:              b.build(spendSQL, "<counts toward neither>", countsSQL(neither, "payment", "pending")),
		audit:              b.build(auditSQL),
		claim:              b.build(claimSQL),
		claimHeld:          b.build(claimHeldSQL),
		expiredClaims:      b.build(expiredClaimsSQL),
		purgeListed:        b.build(purgeListedSQL, "<claims>", claimColumns.SelectForLookup(b.lists, "key")),
		purgeOldest:        b.build(purgeListedSQL, "<claims>", expiredClaimsSQL),
		create:             b.step(createTemplate),
		move:               b.step(moveTemplate),
	}
}

type builder struct {
	prefix sqltext.Prefix
	lists  driver.Lists
}

// commonFragments speak of a charge c and an authorization a.
var commonFragments = []string{
	"<is reserved>", countsSQL(reserved, "c.payment", "c.pending"),
	"<is consumed>", countsSQL(consumed, "c.payment", "c.pending"),

	// NULL for an uncapped authorization that holds nothing, and so takes any currency.
	"<held currency>", `coalesce(a.limit_currency, CASE
		WHEN a.reserved_micros > 0 THEN a.reserved_currency WHEN a.consumed_micros > 0 THEN a.consumed_currency END)`,

	// The totals never add up to more than <most>, so subtracting them cannot overflow, as adding to them could.
	"<room>", "(coalesce(a.limit_micros, <most>) - a.consumed_micros - a.reserved_micros)",
	"<most>", "9223372036854775807",
}

// build fills in a template. Each pair of fragments is a <name> and its text, which may name later fragments.
func (b builder) build(template string, fragments ...string) string {
	for pair := range slices.Chunk(slices.Concat(fragments, commonFragments), 2) {
		template = strings.ReplaceAll(template, pair[0], pair[1])
	}
	return b.prefix.Expand(template)
}
