package main

import (
	"context"
	"encoding/json"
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
		Short: "Inspect and audit the ledger, print statements, and purge claims",
		Long: `The ledger records what payers authorized and what was charged against it.
Programs write it; these commands move no money. In JSON, micros are decimal text.`,
	}
	cmd.AddCommand(
		newAuthorizationCommand(a), newGrantsCommand(a), newChargeCommand(a), newChargesCommand(a), newTotalsCommand(a),
		newPendingCommand(a), newSpendCommand(a), newAuditCommand(a), newPurgeClaimsCommand(a))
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
			shown, err := readAuthorization(ctx, l, args[0])
			if err != nil {
				return err
			}
			if withData {
				shown.Data = shown.Authorization.Data
			}
			return a.printRecord(shown, shown.fields())
		}),
	}
	cmd.Flags().BoolVar(&withData, "data", false, "also show the rail's data, which may hold a signed payment")
	return cmd
}

// shownAuthorization hides the rail's data unless its own Data is set.
type shownAuthorization struct {
	ledger.Authorization
	Data      json.RawMessage `json:"data,omitempty"`
	Available *ledger.Money   `json:"available,omitempty"` // nil if it is uncapped
	RevokedAt time.Time       `json:"revokedAt,omitzero"`
}

func readAuthorization(ctx context.Context, l *ledger.Ledger, id string) (shown shownAuthorization, err error) {
	shown.Authorization, err = l.GetAuthorization(ctx, id)
	if err != nil {
		return shown, err
	}
	shown.RevokedAt, err = l.RevokedAt(ctx, id)
	if err != nil || shown.Limit == nil {
		return shown, err
	}
	available, err := l.Available(ctx, id)
	shown.Available = &available
	return shown, err
}

func (s *shownAuthorization) fields() [][]string {
	limit, available, expires, revoked := "none", "", "never", ""
	if s.Limit != nil {
		limit, available = s.Limit.String(), s.Available.String()
	}
	if !s.ExpiresAt.IsZero() {
		expires = formatTime(s.ExpiresAt)
	}
	if !s.RevokedAt.IsZero() {
		revoked = formatTime(s.RevokedAt)
	}
	return [][]string{
		{"Authorization", s.ID}, {"Rail", s.Rail}, {"Payer", s.Payer}, {"Kind", string(s.Kind)}, {"Quote", s.QuoteID},
		{"Limit", limit}, {"Reserved", s.Reserved.String()}, {"Consumed", s.Consumed.String()}, {"Available", available},
		{"Expires", expires}, {"Revoked", revoked},
		{"Created", formatTime(s.CreatedAt)}, {"Updated", formatTime(s.UpdatedAt)}, {"Data", string(s.Data)},
	}
}

var refundLayout = layout[ledger.Refund]{
	header: []string{"REFUND", "UPDATED", "STATE", "AMOUNT", "REFERENCE"},
	cells: func(r ledger.Refund) []string {
		return []string{r.Key, formatTime(r.UpdatedAt), string(r.State), r.Amount.String(), r.Reference}
	},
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
		Short:   "Show a charge with its history and partial refunds",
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
			refunds, err := l.Refunds(ctx, c.ID)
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
				Refunds []ledger.Refund       `json:"refunds,omitempty"`
			}{c, history, refunds}, [][]string{
				{"Charge", c.ID}, {"Authorization", c.AuthorizationID}, {"Payer", c.Payer}, {"Resource", c.Resource}, {"Request", c.RequestID},
				{"Flow", string(c.Flow)}, {"State", c.State.String()}, {"Pending", string(c.Pending)},
				{"Hold", c.ReservedAmount.String()}, {"Amount", c.Amount.String()},
				{"Settlement", settlement}, {"Refund", c.RefundReference}, {"Result", c.ResultRef},
			}); err != nil || !a.forPeople() {
				return err
			}
			fmt.Fprintln(a.stdout)
			if err := printAll(a, historyLayout, history...); err != nil || len(refunds) == 0 {
				return err
			}
			fmt.Fprintln(a.stdout)
			return printAll(a, refundLayout, refunds...)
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
		Long:    "Recompute every authorization's totals and grants from its charges, and check its refunds.\nIf any differ, name them and exit with status 1.",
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
