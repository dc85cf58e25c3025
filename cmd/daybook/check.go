package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/stats"
	"github.com/daybook/daybook/driver"
)

func init() { register(groupDatabase, newCheckCommand) }

// cleanUpTimeout is how long dropping the scratch table may take, also after Ctrl-C.
const cleanUpTimeout = 30 * time.Second

var probes = []struct {
	name string
	run  func(scratch, context.Context) error
}{
	{"a failed batch is rolled back", scratch.probeRollback},
	{"a refusal's reason comes back in the error", scratch.probeRaise},
	{"64-bit integers are exact", scratch.probeIntegers},
	{"text comes back unchanged, and compares by bytes", scratch.probeText},
}

type probeResult struct {
	Check   string `json:"check"`
	OK      bool   `json:"ok"`
	Problem string `json:"problem,omitempty"`
}

var probeLayout = layout[probeResult]{
	header: []string{"RESULT", "CHECK"},
	cells: func(r probeResult) []string {
		if r.OK {
			return []string{"ok", r.Check}
		}
		return []string{"FAILED", r.Check + ": " + r.Problem}
	},
}

func newCheckCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Probe a database for what Daybook relies on",
		Long: `Probe a database for what Daybook relies on: that a failed batch is rolled back,
and that integers and text come back exactly. It exits with status 1 if not.
It also warns of settings that give up durability, such as synchronous_commit=off.

It works in a scratch table, which it removes, and touches neither store.`,
		Example: "  daybook check --db d1://ACCOUNT/DATABASE",
		RunE: func(cmd *cobra.Command, _ []string) error {
			db, err := a.openDB(cmd.Context(), mayCreate)
			if err != nil {
				return err
			}
			stop := a.startSpinner("Checking")
			results, err := checkDatabase(cmd.Context(), db)
			stop()
			if err := errors.Join(err, printAll(a, probeLayout, results...)); err != nil {
				return err
			}
			warnings, err := stats.Warnings(cmd.Context(), db)
			if err != nil {
				warnings = []string{describe(err)}
			}
			for _, warning := range warnings {
				a.notef("Warning: %s.", warning)
			}
			if slices.ContainsFunc(results, func(r probeResult) bool { return !r.OK }) {
				return fmt.Errorf("%s failed a check; do not keep data there", a.dbName())
			}
			return nil
		},
	}
}

// scratch is a table with an integer key n and a text t.
type scratch struct {
	db    *core.DB
	table string
}

func (s scratch) statement(sql string, args ...any) driver.Statement {
	return driver.Statement{SQL: strings.ReplaceAll(sql, "{t}", s.table), Args: args}
}

func (s scratch) insert(n int64, text string) driver.Statement {
	return s.statement("INSERT INTO {t} (n, t) VALUES (CAST(? AS BIGINT), ?)", n, text)
}

func checkDatabase(ctx context.Context, db *core.DB) (results []probeResult, err error) {
	s, types := scratch{db, "daybook_check_" + strings.ToLower(rand.Text()[:10])}, db.Dialect().Types
	_, err = db.Execute(ctx, s.statement("CREATE TABLE {t} (n "+types.Integer+" PRIMARY KEY, t "+types.Text+") "+types.TableOptions))
	if err == nil || errors.Is(err, core.ErrOutcomeUnknown) {
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
			defer cancel()
			if _, dropErr := db.Execute(ctx, s.statement("DROP TABLE IF EXISTS {t}")); dropErr != nil {
				err = errors.Join(err, fmt.Errorf("the table %s may be left behind: %w", s.table, dropErr))
			}
		}()
	}
	if err != nil {
		return nil, err
	}
	for _, probe := range probes {
		if _, err := db.Execute(ctx, s.statement("DELETE FROM {t}")); err != nil {
			return results, err
		}
		result := probeResult{Check: probe.name, OK: true}
		if err := probe.run(s, ctx); ctx.Err() != nil {
			return results, ctx.Err()
		} else if err != nil {
			result.OK, result.Problem = false, describe(err)
		}
		results = append(results, result)
	}
	return results, nil
}

// want runs a batch, and compares what a query then gives, as text.
func (s scratch) want(ctx context.Context, batch []driver.Statement, query string, want ...string) error {
	if _, err := s.db.Transact(ctx, batch); err != nil {
		return err
	}
	read := s.statement(query)
	read.ReadOnly = true
	rows, err := s.db.Execute(ctx, read)
	if err != nil {
		return err
	}
	got := make([]string, len(rows.Values))
	for i, values := range rows.Values {
		if got[i], err = driver.Text(values[0]); err != nil {
			return err
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the table holds %q, where it should hold %q", got, want)
	}
	return nil
}

func (s scratch) probeRollback(ctx context.Context) error {
	_, failure := s.db.Transact(ctx, []driver.Statement{s.insert(1, "first"), s.insert(2, "second"), s.insert(1, "duplicate")})
	if err := s.want(ctx, nil, "SELECT t FROM {t} ORDER BY n"); err != nil {
		return err
	}
	if failure == nil {
		return errors.New("a batch with a duplicate key did not fail")
	}
	if errors.Is(failure, core.ErrOutcomeUnknown) {
		return fmt.Errorf("the error does not say that nothing was written: %w", failure)
	}
	return nil
}

func (s scratch) probeRaise(ctx context.Context) error {
	const reason = "refused_on_purpose"
	raise := "SELECT " + fmt.Sprintf(s.db.Dialect().Raise, "(SELECT t FROM {t})") + " AS raised"
	if _, err := s.db.Transact(ctx, []driver.Statement{s.insert(1, reason), s.statement(raise)}); err == nil {
		return errors.New("the batch did not fail")
	} else if !strings.Contains(err.Error(), reason) {
		return fmt.Errorf("it is missing from: %w", err)
	}
	return nil
}

func (s scratch) probeIntegers(ctx context.Context) error {
	var batch []driver.Statement
	var want []string
	for _, n := range []int64{math.MinInt64, 0, 1<<53 + 1, math.MaxInt64 - 1} {
		batch, want = append(batch, s.insert(n, "")), append(want, strconv.FormatInt(n+1, 10))
	}
	return s.want(ctx, batch, "SELECT CAST(n + 1 AS TEXT) AS digits FROM {t} ORDER BY n", want...)
}

func (s scratch) probeText(ctx context.Context) error {
	texts := []string{"", "a", "a ", "B", "042", "1.0", "null", `'";?$1--`, `\u0000\`, "\t\r\n", "\u00e9", "e\u0301", "\U0001F4D2", `{"b":1.50,"a":"<"}`}
	batch := make([]driver.Statement, len(texts))
	for i, text := range texts {
		batch[i] = s.insert(int64(i), text)
	}
	return s.want(ctx, batch, "SELECT t FROM {t} ORDER BY t", slices.Sorted(slices.Values(texts))...)
}
