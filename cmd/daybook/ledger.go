package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/ledger"
)

func init() { register(groupLedger, newLedgerCommand) }

func newLedgerCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ledger",
		Short: "Inspect authorizations and charges, audit them, and purge claims",
		Long: `The ledger records what payers authorized and what was charged against it.
Programs write it; these commands move no money. In JSON, micros are decimal text.`,
	}
	cmd.AddCommand(
		newAuthorizationCommand(a), newChargeCommand(a), newPendingCommand(a), newSpendCommand(a), newAuditCommand(a), newPurgeClaimsCommand(a))
	return cmd
}

// onLedger returns the RunE of a command that needs an existing ledger.
func (a *app) onLedger(run func(context.Context, *ledger.Ledger, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		db, err := a.openDB(cmd.Context(), mustExist)
		if err != nil {
			return err
		}
		l, err := ledger.Open(cmd.Context(), db, ledger.Options{TablePrefix: a.tablePrefix, NoCreate: true})
		if err != nil {
			return a.explainOpen("ledger", err)
		}
		return run(cmd.Context(), l, args)
	}
}

func newAuthorizationCommand(a *app) *cobra.Command {
	var withData bool
	cmd := &cobra.Command{
		Use:     "authorization ID",
		Aliases: []string{"auth"},
		Short:   "Show an authorization and its totals",
		Example: "  daybook ledger authorization auth_5f1c",
		Args:    arguments("ID"),
		RunE: a.onLedger(func(ctx context.Context, l *ledger.Ledger, args []string) error {
			found, err := l.GetAuthorization(ctx, args[0])
			if err != nil {
				return err
			}
			shown := struct {
				ledger.Authorization
				Data any `json:"data,omitempty"`
			}{Authorization: found}
			limit, expires, data := "none", "never", ""
			if found.Limit != nil {
				limit = found.Limit.String()
			}
			if !found.ExpiresAt.IsZero() {
				expires = formatTime(found.ExpiresAt)
			}
			if withData {
				shown.Data, data = found.Data, string(found.Data)
			}
			return a.printRecord(shown, [][]string{
				{"Authorization", found.ID}, {"Rail", found.Rail}, {"Payer", found.Payer}, {"Kind", string(found.Kind)}, {"Quote", found.QuoteID},
				{"Limit", limit}, {"Reserved", found.Reserved.String()}, {"Consumed", found.Consumed.String()}, {"Expires", expires},
				{"Created", formatTime(found.CreatedAt)}, {"Updated", formatTime(found.UpdatedAt)}, {"Data", data},
			})
		}),
	}
	cmd.Flags().BoolVar(&withData, "data", false, "also show the rail's data, which may hold a signed payment")
	return cmd
}

var historyLayout = layout[ledger.HistoryEntry]{
	header: []string{"VERSION", "AT", "STATE", "AMOUNT", "PENDING"},
	cells: func(e ledger.HistoryEntry) []string {
		return []string{strconv.FormatInt(e.Version, 10), formatTime(e.At), e.State.String(), e.Amount.String(), string(e.Pending)}
	},
}

func newChargeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "charge ID",
		Short:   "Show a charge with its history",
		Example: "  daybook ledger charge chg_09ab",
		Args:    arguments("ID"),
		RunE: a.onLedger(func(ctx context.Context, l *ledger.Ledger, args []string) error {
			c, err := l.GetCharge(ctx, args[0])
			if err != nil {
				return err
			}
			history, err := l.History(ctx, c.ID)
			if err != nil {
				return err
			}
			var settlement string
			if c.Settlement != nil {
				settlement = c.Settlement.Reference
			}
			if err := a.printRecord(struct {
				ledger.Charge
				History []ledger.HistoryEntry `json:"history"`
			}{c, history}, [][]string{
				{"Charge", c.ID}, {"Authorization", c.AuthorizationID}, {"Payer", c.Payer}, {"Resource", c.Resource}, {"Request", c.RequestID},
				{"Flow", string(c.Flow)}, {"State", c.State.String()}, {"Pending", string(c.Pending)},
				{"Hold", c.ReservedAmount.String()}, {"Amount", c.Amount.String()},
				{"Settlement", settlement}, {"Refund", c.RefundReference}, {"Result", c.ResultRef},
			}); err != nil || !a.forPeople() {
				return err
			}
			fmt.Fprintln(a.stdout)
			return printAll(a, historyLayout, history...)
		}),
	}
}

var chargeLayout = layout[ledger.Charge]{
	header: []string{"CHARGE", "UPDATED", "STATE", "PENDING", "AMOUNT", "PAYER"},
	cells: func(c ledger.Charge) []string {
		return []string{c.ID, formatTime(c.UpdatedAt), c.State.String(), string(c.Pending), c.Amount.String(), c.Payer}
	},
	empty: "No pending charges.",
}

func newPendingCommand(a *app) *cobra.Command {
	var before time.Time
	cmd := &cobra.Command{
		Use:     "pending",
		Short:   "List the charges that are not finished, latest first",
		Example: "  daybook ledger pending\n  daybook ledger pending --before 15m",
	}
	cmd.Flags().Var(moment{&before}, "before", "only those last updated before a `TIME`: an age (15m, 30d), a date in UTC, or RFC 3339")
	cmd.RunE = a.onLedger(func(ctx context.Context, l *ledger.Ledger, _ []string) error {
		if !cmd.Flags().Changed("before") {
			before = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
		}
		return printSeq(a, chargeLayout, l.PendingCharges(ctx, before))
	})
	return cmd
}

func newSpendCommand(a *app) *cobra.Command {
	var since time.Time
	cmd := &cobra.Command{
		Use:     "spend PAYER",
		Short:   "Sum a payer's charges, by currency",
		Long:    "Sum a payer's charges, by currency. Those in flight count; failed, released and refunded ones do not.",
		Example: "  daybook ledger spend customer-42 --since 30d",
		Args:    arguments("PAYER"),
		RunE: a.onLedger(func(ctx context.Context, l *ledger.Ledger, args []string) error {
			spend, err := l.SpendSince(ctx, args[0], since)
			if err != nil {
				return err
			}
			parts := []string{count(spend.Count, "charge")}
			for _, total := range spend.Totals {
				parts = append(parts, total.String())
			}
			return a.report(spend, "%q: %s.", args[0], strings.Join(parts, ", "))
		}),
	}
	cmd.Flags().Var(moment{&since}, "since", "only those created since a `TIME`: an age (36h, 30d), a date in UTC, or RFC 3339")
	return cmd
}

var discrepancyLayout = layout[ledger.Discrepancy]{
	header: []string{"AUTHORIZATION", "PROBLEM"},
	cells:  func(d ledger.Discrepancy) []string { return []string{d.AuthorizationID, d.Problem} },
}

func newAuditCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "audit",
		Short:   "Recompute every authorization's totals from its charges",
		Long:    "Recompute every authorization's totals from its charges. If any differ, name them and exit with status 1.",
		Example: "  daybook ledger audit",
		RunE: a.onLedger(func(ctx context.Context, l *ledger.Ledger, _ []string) error {
			stop := a.startSpinner("Auditing")
			report, err := l.Audit(ctx)
			stop()
			if err != nil {
				return err
			}
			audited := count(report.Authorizations, "authorization")
			if len(report.Discrepancies) == 0 {
				return a.report(report, "Audited %s; all agree with their charges.", audited)
			}
			if a.forPeople() {
				err = printAll(a, discrepancyLayout, report.Discrepancies...)
			} else {
				err = printAll(a, layout[ledger.AuditReport]{}, report)
			}
			if err != nil {
				return err
			}
			return fmt.Errorf("found %s in %s", count(int64(len(report.Discrepancies)), "fault"), audited)
		}),
	}
}

func newPurgeClaimsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "purge-claims",
		Short:   "Delete the claims that have expired",
		Long:    "Delete the claims that have expired. They hold nothing back, so this only saves space.",
		Example: "  daybook ledger purge-claims",
		RunE: a.onLedger(func(ctx context.Context, l *ledger.Ledger, _ []string) error {
			stop := a.startSpinner("Purging")
			purged, err := l.PurgeClaims(ctx)
			stop()
			if err != nil {
				return fmt.Errorf("%w; purged at least %s", err, count(purged, "claim"))
			}
			return a.report(map[string]int64{"purged": purged}, "Purged %s.", count(purged, "expired claim"))
		}),
	}
}
