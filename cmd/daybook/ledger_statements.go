package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/ledger"
)

// statementFlags adds the flags that select charges, and lets --format be csv.
func (a *app) statementFlags(cmd *cobra.Command, q *ledger.ChargeQuery) {
	flags := cmd.Flags()
	flags.Var(nonEmpty{&q.Payer}, "payer", "only those of this `PAYER`")
	flags.Var(nonEmpty{&q.AuthorizationID}, "authorization", "only those on the authorization with this `ID`")
	flags.Var(moment{&q.Since}, "since", "only from a `TIME` on: an age (36h, 30d), a date in UTC, or RFC 3339")
	flags.Var(moment{&q.Until}, "until", "only before a `TIME`")
	choiceFlag(cmd, flags, &a.format, "format", "print results as a table, as JSON Lines, or as CSV", formatTable, formatJSON, formatCSV)
}

// decimal returns an amount without its currency, as a spreadsheet reads a number.
func decimal(m ledger.Money) string { return strings.TrimSuffix(m.String(), " "+m.Currency) }

var statementLayout = layout[ledger.Charge]{
	header: []string{"CHARGE", "CREATED", "STATE", "AMOUNT", "PAYER", "RESOURCE"},
	cells: func(c ledger.Charge) []string {
		return []string{c.ID, formatTime(c.CreatedAt), c.State.String(), c.Amount.String(), c.Payer, c.Resource}
	},
	empty: "No charges.",
}

var statementColumns = layout[ledger.Charge]{
	header: []string{"charge", "created", "payer", "authorization", "resource", "request", "payment", "fulfillment", "currency", "amount", "hold", "settlement"},
	cells: func(c ledger.Charge) []string {
		var settlement string
		if c.Settlement != nil {
			settlement = c.Settlement.Reference
		}
		return []string{
			c.ID, c.CreatedAt.Format("2006-01-02T15:04:05.000Z07:00"), c.Payer, c.AuthorizationID, c.Resource, c.RequestID,
			string(c.State.Payment), string(c.State.Fulfillment), c.Amount.Currency, decimal(c.Amount), decimal(c.ReservedAmount), settlement,
		}
	},
}

func newChargesCommand(a *app) *cobra.Command {
	var q ledger.ChargeQuery
	cmd := &cobra.Command{
		Use:     "charges",
		Short:   "List charges by payer, authorization and period, oldest first",
		Long:    "List the charges created in a period, in whatever state, oldest first. An amount is net of partial refunds.",
		Example: "  daybook ledger charges --payer customer-42 --since 2026-11-01 --until 2026-12-01 --format csv",
		RunE: a.onLedger(func(ctx context.Context, l *ledger.Ledger, _ []string) error {
			if a.format == formatCSV {
				return printCSV(a, statementColumns, l.Charges(ctx, q))
			}
			return printSeq(a, statementLayout, l.Charges(ctx, q))
		}),
	}
	a.statementFlags(cmd, &q)
	return cmd
}

var totalsLayout = layout[ledger.DayTotal]{
	header: []string{"DAY", "CHARGES", "CHARGED", "REFUNDS", "REFUNDED"},
	cells: func(t ledger.DayTotal) []string {
		return []string{
			t.Day.Format(time.DateOnly), strconv.FormatInt(t.Charges, 10), t.Charged.String(), strconv.FormatInt(t.Refunds, 10), t.Refunded.String(),
		}
	},
	empty: "No payments or refunds.",
}

var totalsColumns = layout[ledger.DayTotal]{
	header: []string{"day", "currency", "charges", "charged", "refunds", "refunded"},
	cells: func(t ledger.DayTotal) []string {
		return []string{
			t.Day.Format(time.DateOnly), t.Charged.Currency,
			strconv.FormatInt(t.Charges, 10), decimal(t.Charged), strconv.FormatInt(t.Refunds, 10), decimal(t.Refunded),
		}
	},
}

func newTotalsCommand(a *app) *cobra.Command {
	var q ledger.ChargeQuery
	cmd := &cobra.Command{
		Use:   "totals",
		Short: "Sum payments and refunds by day and currency",
		Long: `Sum payments and refunds by day in UTC, and by currency. A charge counts on the day
of its creation, once it is paid. A refund counts on its own day.`,
		Example: "  daybook ledger totals --since 30d\n  daybook ledger totals --payer customer-42 --format csv",
		RunE: a.onLedger(func(ctx context.Context, l *ledger.Ledger, _ []string) error {
			stop := a.startSpinner("Summing")
			totals, err := l.DailyTotals(ctx, q)
			stop()
			if err != nil {
				return err
			}
			if a.format == formatCSV {
				return printCSV(a, totalsColumns, each(totals))
			}
			return printAll(a, totalsLayout, totals...)
		}),
	}
	a.statementFlags(cmd, &q)
	return cmd
}

var grantLayout = layout[ledger.Grant]{
	header: []string{"GRANT", "CREATED", "AMOUNT", "USED", "EXPIRES"},
	cells: func(g ledger.Grant) []string {
		expires := "never"
		if !g.ExpiresAt.IsZero() {
			expires = formatTime(g.ExpiresAt)
		}
		return []string{g.ID, formatTime(g.CreatedAt), g.Amount.String(), g.Used.String(), expires}
	},
	empty: "No grants.",
}

func newGrantsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "grants AUTHORIZATION",
		Short:   "List an authorization's grants, oldest first",
		Example: "  daybook ledger grants auth_5f1c",
		Args:    arguments("AUTHORIZATION"),
		RunE: a.onLedger(func(ctx context.Context, l *ledger.Ledger, args []string) error {
			// A misspelt ID must not pass for an authorization without grants.
			if _, err := l.GetAuthorization(ctx, args[0]); err != nil {
				return err
			}
			return printSeq(a, grantLayout, l.Grants(ctx, args[0]))
		}),
	}
}
