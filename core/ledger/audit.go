package ledger

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

const auditPageRows = 500

// Each of these statements reads both sides of what it compares, so writes in flight cannot make them differ.

var auditTotalsSQL = catalog.Add("audit totals", `
	SELECT a.id, CAST(a.reserved_micros AS TEXT) AS reserved_text,
		`+wideSumSQL("CASE WHEN "+isReservedSQL+" THEN c.reserved_micros END", "reserved")+`,
		CAST(a.consumed_micros AS TEXT) AS consumed_text,
		`+wideSumSQL("CASE WHEN "+isConsumedSQL+" THEN c.amount_micros END", "consumed")+`,
		a.unreleased, count(CASE WHEN c.payment <> 'released' THEN 1 END) AS counted,
		count(CASE WHEN `+isReservedSQL+` AND c.reserved_micros > 0 AND c.currency <> a.reserved_currency
			OR `+isConsumedSQL+` AND c.amount_micros > 0 AND c.currency <> a.consumed_currency THEN 1 END) AS strays
	FROM (
		SELECT id, reserved_micros, reserved_currency, consumed_micros, consumed_currency, unreleased
		FROM {authorizations} WHERE id > :after ORDER BY id LIMIT CAST(:limit AS BIGINT)
	) AS a LEFT JOIN {charges} AS c ON c.authorization_id = a.id
	GROUP BY a.id, a.reserved_micros, a.consumed_micros, a.unreleased ORDER BY a.id`)

// An authorization without terms must have no grants.
var auditTermsSQL = catalog.Add("audit terms", `
	SELECT a.id, CAST(coalesce(t.granted_micros, 0) AS TEXT) AS granted_text,
		`+wideSumSQL("g.amount_micros", "granted")+`,
		CAST(coalesce(t.drawn_micros, 0) AS TEXT) AS drawn_text,
		`+wideSumSQL("g.used_micros", "used")+`,
		count(CASE WHEN g.currency <> coalesce(a.limit_currency, '') OR g.id IS NOT NULL AND a.kind = 'single' THEN 1 END) AS strays
	FROM {authorizations} AS a
	LEFT JOIN {ledger_terms} AS t ON t.authorization_id = a.id
	LEFT JOIN {ledger_grants} AS g ON g.authorization_id = a.id
	WHERE a.id > :after AND a.id <= :last AND (t.authorization_id IS NOT NULL OR g.id IS NOT NULL)
	GROUP BY a.id, t.granted_micros, t.drawn_micros`)

var auditGrantsSQL = catalog.Add("audit grants", `
	SELECT authorization_id, grant_id, CAST(sum(used) AS TEXT) AS used_text, CAST(sum(drawn) AS TEXT) AS drawn_text
	FROM (
		SELECT authorization_id, id AS grant_id, used_micros AS used, 0 AS drawn
		FROM {ledger_grants} WHERE authorization_id > :after AND authorization_id <= :last
		UNION ALL
		SELECT c.authorization_id, d.grant_id, 0,
			CASE WHEN c.share > d.to_micros THEN d.to_micros ELSE c.share END - d.from_micros
		FROM (
			SELECT c.id, c.authorization_id, `+shareSQL+` AS share
			FROM {ledger_terms} AS t CROSS JOIN {charges} AS c
			WHERE t.authorization_id > :after AND t.authorization_id <= :last AND c.authorization_id = t.authorization_id
		) AS c CROSS JOIN {ledger_draws} AS d
		WHERE d.charge_id = c.id AND c.share > d.from_micros
	) AS uses
	GROUP BY authorization_id, grant_id HAVING sum(used) <> sum(drawn) ORDER BY authorization_id, grant_id`)

// What a charge paid is its amount now and the refunds that succeeded.
var auditRefundsSQL = catalog.Add("audit refunds", `
	SELECT authorization_id, id, problem FROM (
		SELECT c.authorization_id, c.id, CASE
			WHEN sum(CASE WHEN r.state = 'succeeded' THEN r.amount_micros END) > c.reserved_micros - c.amount_micros
				THEN 'its amount and the refunds that succeeded add up to more than its hold'
			WHEN sum(CASE WHEN r.state = 'pending' THEN r.amount_micros END) > CASE WHEN c.payment = 'settled' THEN c.amount_micros ELSE 0 END
				THEN 'its pending refunds add up to more than is left of its payment'
		END AS problem
		FROM {charges} AS c CROSS JOIN {ledger_refunds} AS r
		WHERE c.authorization_id > :after AND c.authorization_id <= :last AND r.charge_id = c.id
		GROUP BY c.authorization_id, c.id, c.payment, c.reserved_micros, c.amount_micros
	) AS judged WHERE problem IS NOT NULL ORDER BY authorization_id, id`)

// AuditReport is what [Ledger.Audit] found.
type AuditReport struct {
	Authorizations int64         `json:"authorizations"` // how many were checked
	Discrepancies  []Discrepancy `json:"discrepancies"`  // in order of authorization
}

// Discrepancy is one way in which an authorization disagrees with its charges, grants or refunds.
type Discrepancy struct {
	AuthorizationID string `json:"authorizationId"`
	Problem         string `json:"problem"` // for people; its wording may change
}

// Audit recomputes every authorization's totals, and what is used of each grant,
// from the charges, and checks that no charge's refunds pass what it paid. It
// names what differs, changes nothing, and may run beside writers.
func (l *Ledger) Audit(ctx context.Context) (_ AuditReport, err error) {
	ctx, observed := l.observe(ctx, "ledger.Audit")
	defer observed.End(&err)

	migrated, err := l.findFormat2Tables(ctx)
	if err != nil {
		return AuditReport{}, err
	}
	found := []Discrepancy{}
	checked, err := l.audit(ctx, auditPageRows, migrated, func(d Discrepancy) { found = append(found, d) })
	if err != nil {
		return AuditReport{}, err
	}
	return AuditReport{Authorizations: checked, Discrepancies: found}, nil
}

// audit goes through the authorizations in pages, and returns how many there were.
func (l *Ledger) audit(ctx context.Context, pageRows int, migrated bool, report func(Discrepancy)) (checked int64, err error) {
	args := sqltext.Args{"after": "", "limit": pageRows}
	for {
		var page findings
		ids, err := selectAll(ctx, l, page.readTotals, auditTotalsSQL, args)
		if len(ids) == 0 {
			return checked, err
		}
		args["last"] = ids[len(ids)-1]
		if migrated {
			if err := l.auditAmendments(ctx, &page, args); err != nil {
				return 0, err
			}
		}

		slices.SortStableFunc(page, func(a, b Discrepancy) int { return cmp.Compare(a.AuthorizationID, b.AuthorizationID) })
		for _, d := range page {
			report(d)
		}
		checked += int64(len(ids))
		if len(ids) < pageRows {
			return checked, nil
		}
		args["after"] = args["last"]
	}
}

func (l *Ledger) auditAmendments(ctx context.Context, page *findings, args sqltext.Args) error {
	if _, err := selectAll(ctx, l, page.readTerms, auditTermsSQL, args); err != nil {
		return err
	}
	if _, err := selectAll(ctx, l, page.readGrant, auditGrantsSQL, args); err != nil {
		return err
	}
	_, err := selectAll(ctx, l, page.readRefunds, auditRefundsSQL, args)
	return err
}

// findings are the discrepancies of one page. Each of its read methods notes those in a row, and returns the authorization's ID.
type findings []Discrepancy

func (f *findings) note(authorizationID, format string, args ...any) {
	*f = append(*f, Discrepancy{authorizationID, fmt.Sprintf(format, args...)})
}

// compareSum takes a stored total, and then the sum that it should equal.
func (f *findings) compareSum(r *row.Reader, authorizationID, name, parts string) {
	stored, sum := r.Int(), readWideSum(r)
	if sum.Cmp(big.NewInt(stored)) != 0 {
		f.note(authorizationID, "%s is %d micros, but %s add up to %d", name, stored, parts, sum)
	}
}

func (f *findings) readTotals(r *row.Reader) string {
	id := r.Text()
	f.compareSum(r, id, "reserved", "its charges")
	f.compareSum(r, id, "consumed", "its charges")
	stored, counted, strays := r.Int(), r.Int(), r.Int()
	if stored != counted {
		f.note(id, "it counts %d charges that are not released, but has %d", stored, counted)
	}
	if strays > 0 {
		f.note(id, "its totals are in another currency than %d of the charges in them", strays)
	}
	return id
}

func (f *findings) readTerms(r *row.Reader) string {
	id := r.Text()
	f.compareSum(r, id, "granted", "its grants")
	f.compareSum(r, id, "drawn", "the used parts of its grants")
	strays := r.Int()
	if strays > 0 {
		f.note(id, "%d of its grants do not fit its kind or the currency of its limit", strays)
	}
	return id
}

func (f *findings) readGrant(r *row.Reader) string {
	id := r.Text()
	f.note(id, "%[2]d micros of grant %.1024[1]q are used, but its charges draw %[3]d", r.Text(), r.Int(), r.Int())
	return id
}

func (f *findings) readRefunds(r *row.Reader) string {
	id := r.Text()
	f.note(id, "charge %.1024q: %s", r.Text(), r.Text())
	return id
}
