package ledger

import (
	"context"
	"fmt"
	"math/big"

	"github.com/daybook/daybook/core/internal/row"
)

const auditPageRows = 500

// One statement reads an authorization and its charges, so writes in flight cannot make them differ.
var auditSQL = `
	SELECT a.id, CAST(a.reserved_micros AS TEXT) AS reserved_text,
		` + wideSumSQL("CASE WHEN <is reserved> THEN c.reserved_micros END", "reserved") + `,
		CAST(a.consumed_micros AS TEXT) AS consumed_text,
		` + wideSumSQL("CASE WHEN <is consumed> THEN c.amount_micros END", "consumed") + `,
		a.unreleased, count(CASE WHEN c.payment <> 'released' THEN 1 END) AS counted,
		count(CASE WHEN <is reserved> AND c.reserved_micros > 0 AND c.currency <> a.reserved_currency
			OR <is consumed> AND c.amount_micros > 0 AND c.currency <> a.consumed_currency THEN 1 END) AS strays
	FROM (
		SELECT id, reserved_micros, reserved_currency, consumed_micros, consumed_currency, unreleased
		FROM {authorizations} WHERE id > ? ORDER BY id LIMIT CAST(? AS BIGINT)
	) AS a LEFT JOIN {charges} AS c ON c.authorization_id = a.id
	GROUP BY a.id, a.reserved_micros, a.consumed_micros, a.unreleased ORDER BY a.id`

// AuditReport is what [Ledger.Audit] found.
type AuditReport struct {
	Authorizations int64         `json:"authorizations"` // how many were checked
	Discrepancies  []Discrepancy `json:"discrepancies"`  // in order of authorization
}

// Discrepancy is one way in which an authorization disagrees with its charges.
type Discrepancy struct {
	AuthorizationID string `json:"authorizationId"`
	Problem         string `json:"problem"` // for people; its wording may change
}

// Audit recomputes every authorization's totals from its charges, and names
// those that differ. It changes nothing, and may run beside writers.
func (l *Ledger) Audit(ctx context.Context) (AuditReport, error) {
	report := AuditReport{Discrepancies: []Discrepancy{}}
	for after := ""; ; {
		ids, err := selectAll(ctx, l, report.readAuthorization, l.sql.audit, after, int64(auditPageRows))
		if err != nil {
			return AuditReport{}, err
		}
		if report.Authorizations += int64(len(ids)); len(ids) < auditPageRows {
			return report, nil
		}
		after = ids[len(ids)-1]
	}
}

// readAuthorization notes the discrepancies in a row of auditSQL, and returns its ID.
func (report *AuditReport) readAuthorization(r *row.Reader) string {
	id := r.Text()
	note := func(format string, args ...any) {
		report.Discrepancies = append(report.Discrepancies, Discrepancy{id, fmt.Sprintf(format, args...)})
	}
	for _, t := range []total{reserved, consumed} {
		if stored, sum := r.Int(), readWideSum(r); sum.Cmp(big.NewInt(stored)) != 0 {
			note("%s is %d micros, but its charges add up to %d", t, stored, sum)
		}
	}
	if stored, counted := r.Int(), r.Int(); stored != counted {
		note("it counts %d charges that are not released, but has %d", stored, counted)
	}
	if strays := r.Int(); strays > 0 {
		note("its totals are in another currency than %d of the charges in them", strays)
	}
	return id
}
