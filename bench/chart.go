package main

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/workload"
)

// charted are the workloads that the chart shows.
var charted = []struct{ name, heading string }{
	{"checked/64", "with a version and a key"},
	{"append/64", "plain"},
}

const chartWidth, labelWidth, barWidth, rowHeight = 760, 200, 420, 26

// chart draws throughput as bars, on one scale for each database.
func chart(results []workload.Result) string {
	var body strings.Builder
	y := 32
	fmt.Fprintf(&body, `<text x="16" y="%d" font-size="16" font-weight="bold">Durable appends a second: 64 goroutines, 200-byte payloads</text>`+"\n", y)
	for _, database := range distinct(results, func(r workload.Result) string { return r.Database }) {
		groups := make([][]workload.Result, len(charted))
		var longest float64
		for i, c := range charted {
			groups[i] = slices.DeleteFunc(slices.Clone(results), func(r workload.Result) bool { return r.Database != database || r.Workload != c.name })
			for _, r := range groups[i] {
				longest = max(longest, r.PerSecond)
			}
		}
		for i, group := range groups {
			if len(group) == 0 {
				continue
			}
			y += rowHeight + 12
			fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s, %s</text>`+"\n", y, html.EscapeString(database), charted[i].heading)
			for _, r := range group {
				y += rowHeight
				body.WriteString(bar(r, y, int(barWidth*r.PerSecond/longest)))
			}
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2933">
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`, chartWidth, y+24, body.String())
}

func bar(r workload.Result, y, length int) string {
	colour := "#b6bec9"
	if r.Contender == workload.Daybook.Name {
		colour = "#1565c0"
	}
	return fmt.Sprintf(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-10, y, html.EscapeString(r.Contender)) +
		fmt.Sprintf(`<rect x="%d" y="%d" width="%d" height="18" rx="2" fill="%s"/>`, labelWidth, y-14, length, colour) +
		fmt.Sprintf(`<text x="%d" y="%d">%s (%.1f×)</text>`+"\n", labelWidth+length+8, y, workload.FormatCount(r.PerSecond), r.Ratio)
}
