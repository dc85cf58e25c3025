package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/stats"
)

func init() { register(groupDatabase, newStatsCommand) }

func newStatsCommand(a *app) *cobra.Command {
	var quick bool
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Show the stores' sizes and rates, and what is stuck",
		Long: `Show each store in the database, or those of --table-prefix: its size and rate, its
longest and busiest streams, each consumer's lag and error, unfinished charges by
age, and pending migrations. It only reads.`,
		Example: "  daybook stats\n  daybook stats --quick | jq '.logs[].consumers[] | select(.lastError)'",
		RunE: func(cmd *cobra.Command, _ []string) error {
			db, err := a.openDB(cmd.Context(), mustExist)
			if err != nil {
				return err
			}
			stop := a.startSpinner("Counting")
			report, err := stats.Read(cmd.Context(), db, stats.Options{TablePrefix: a.tablePrefix, Quick: quick})
			stop()
			if err != nil {
				return err
			}
			if len(report.Logs)+len(report.Ledgers) == 0 {
				a.notef("%s holds no event log or ledger; check --db and --table-prefix.", a.dbName())
			}
			return a.printRecord(report, statsFields(a.dbName(), report))
		},
	}
	cmd.Flags().BoolVar(&quick, "quick", false, "leave out what takes longer as a store grows: the longest streams, and the ledger's totals")
	return cmd
}

// statsFields returns the report as names and texts. A field without a text is not shown.
func statsFields(database string, report stats.Report) [][]string {
	fields := [][]string{{"Database", database}, {"  Size", formatBytes(report.Bytes)}}
	for _, log := range report.Logs {
		fields = append(fields, storeFields("Event log", log.Store)...)
		if log.Problem == "" {
			fields = append(fields, logFields(log)...)
		}
	}
	for _, ledger := range report.Ledgers {
		fields = append(fields, storeFields("Ledger", ledger.Store)...)
		if ledger.Problem == "" {
			fields = append(fields, ledgerFields(ledger)...)
		}
	}
	return fields
}

func formatBytes(bytes int64) string {
	if bytes <= 0 {
		return ""
	}
	return humanize.Bytes(uint64(bytes))
}

func storeFields(title string, store stats.Store) [][]string {
	fields := [][]string{{title, store.TablePrefix}, {"  Problem", store.Problem}, {"  Size", formatBytes(store.Bytes)}}
	if len(store.PendingMigrations) > 0 {
		fields = append(fields, []string{"  Pending migrations", strings.Join(store.PendingMigrations, ", ") + "; run 'daybook migrate'"})
	}
	return fields
}

func logFields(log stats.Log) [][]string {
	fields := [][]string{
		{"  Events", fmt.Sprintf("%s stored, %s removed", humanize.Comma(log.Events), humanize.Comma(log.Removed))},
		{"  Rate", count(log.EventsPerHour, "event") + " an hour"},
	}
	if log.LastID > 0 {
		fields = append(fields, []string{"  Newest", fmt.Sprintf("ID %d, at %s", log.LastID, formatTime(log.NewestAt))})
	}
	addList := func(name string, lines []string) {
		for _, line := range lines {
			fields = append(fields, []string{name, line})
			name = ""
		}
	}
	addList("  Longest streams", streamLines(log.LongestStreams))
	addList("  Busiest of late", streamLines(log.BusiestStreams))

	var consumers []string
	for _, c := range log.Consumers {
		line := fmt.Sprintf("%s: %s behind", c.Name, humanize.Comma(c.Lag))
		if c.Parked > 0 {
			line += ", " + count(c.Parked, "event") + " parked"
		}
		if c.FailedToID > 0 {
			line += fmt.Sprintf(", failed on %s: %.200s", failedOn(c.Consumer), c.LastError)
		}
		consumers = append(consumers, line)
	}
	addList("  Consumers", consumers)
	return fields
}

func streamLines(streams []stats.Stream) []string {
	lines := make([]string, len(streams))
	for i, s := range streams {
		lines[i] = s.AssetID + ": " + count(s.Events, "event")
	}
	return lines
}

func ledgerFields(ledger stats.Ledger) [][]string {
	var fields [][]string
	if t := ledger.Totals; t != nil {
		fields = append(fields,
			[]string{"  Records", count(t.Authorizations, "authorization") + ", " + count(t.Charges, "charge")},
			[]string{"  Rate", count(t.ChargesPerHour, "charge") + " an hour"})
	}
	u, unfinished := ledger.Unfinished, "none"
	if !u.OldestAt.IsZero() {
		unfinished = fmt.Sprintf("%d under a minute old, %d under an hour, %d under a day, %d older; the oldest since %s",
			u.UnderMinute, u.UnderHour, u.UnderDay, u.Older, formatTime(u.OldestAt))
	}
	return append(fields, []string{"  Unfinished charges", unfinished})
}
