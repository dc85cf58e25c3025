package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/daybook/daybook/internal/workload"
)

// printTable prints one workload's results for a terminal.
func printTable(out io.Writer, results []workload.Result) error {
	table := tabwriter.NewWriter(out, 10, 0, 2, ' ', tabwriter.AlignRight)
	title := results[0].Database + ": " + results[0].Workload
	width := max(44, len(title))
	fmt.Fprintf(table, "%-*s\t%s\tp50 ms\tp99 ms\tallocs\tratio\trange\tp99 ratio\t\n", width, title, results[0].Metric)
	for _, r := range results {
		fmt.Fprintf(table, "  %-*s\t%s\t%.2f\t%.2f\t%.0f\t%.2fx\t%5.2f-%5.2f\t%.2fx\t\n", width-2, r.Contender,
			formatFigure(r), r.P50Micros/1000, r.P99Micros/1000, r.Allocations, r.Ratio, r.LowestRatio, r.HighestRatio, r.P99Ratio)
	}
	fmt.Fprintln(table)
	return table.Flush()
}

// markdown returns the tables of docs/benchmarks.md: a row for each contender but the baseline, and a column for each database.
func markdown(entries []entry, results []workload.Result) string {
	databases := distinct(results, func(r workload.Result) string { return r.Database })
	rows := make([]string, len(sectionTitles))
	for _, e := range entries {
		own := slices.DeleteFunc(slices.Clone(results), func(r workload.Result) bool { return r.Workload != e.Name })
		rows[e.section] += markdownRows(e.Title, databases, own)
	}
	var text strings.Builder
	for i, title := range sectionTitles {
		if rows[i] != "" {
			fmt.Fprintf(&text, "## %s\n\n| Work | Against | %s |\n|---|---|%s\n%s\n",
				title, strings.Join(databases, " | "), strings.Repeat("---|", len(databases)), rows[i])
		}
	}
	return text.String()
}

func markdownRows(title string, databases []string, results []workload.Result) string {
	contenders := distinct(results, func(r workload.Result) string { return r.Contender })
	var rows strings.Builder
	for i, contender := range contenders {
		if i == 0 {
			continue
		}
		work := title
		if contender != workload.Daybook.Name {
			work += ": " + contender
		}
		fmt.Fprintf(&rows, "| %s | %s |", work, contenders[0])
		for _, database := range databases {
			found := slices.IndexFunc(results, func(r workload.Result) bool { return r.Database == database && r.Contender == contender })
			if found >= 0 {
				rows.WriteString(" " + markdownCell(results[found]))
			}
			rows.WriteString(" |")
		}
		rows.WriteString("\n")
	}
	return rows.String()
}

func markdownCell(r workload.Result) string {
	cell := fmt.Sprintf("%s: **%s×**", formatFigure(r), formatRatio(r.Ratio))
	if r.Rounds > 1 {
		cell += fmt.Sprintf(" (%s–%s)", formatRatio(r.LowestRatio), formatRatio(r.HighestRatio))
	}
	return cell
}

// distinct returns the values of a field in the order in which they first appear.
func distinct(results []workload.Result, field func(workload.Result) string) (values []string) {
	for _, r := range results {
		if !slices.Contains(values, field(r)) {
			values = append(values, field(r))
		}
	}
	return values
}

// formatFigure words the figure that a result's ratio compares.
func formatFigure(r workload.Result) string {
	switch {
	case r.Metric == workload.Memory:
		return workload.FormatCount(r.PeakBytes/1e6) + " MB"
	case r.Metric == workload.Latency && r.P50Micros >= 999_500:
		return fmt.Sprintf("%.1f s", r.P50Micros/1e6)
	case r.Metric == workload.Latency:
		return fmt.Sprintf("%.3g ms", r.P50Micros/1e3)
	}
	return workload.FormatCount(r.PerSecond) + "/s"
}

func formatRatio(ratio float64) string {
	if ratio < 2 {
		return fmt.Sprintf("%.2f", ratio)
	}
	return fmt.Sprintf("%.1f", ratio)
}
