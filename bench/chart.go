package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// chartedWorkload is the one that the chart shows.
const chartedWorkload = "append/64"

// chart draws, for each database, its contenders' throughput as bars on a scale of their own.
func chart(results []result) string {
	const width, labelWidth, barWidth, rowHeight = 760, 250, 380, 26
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.Workload != chartedWorkload })
	longest := map[string]float64{}
	for _, r := range results {
		longest[r.Database] = max(longest[r.Database], r.PerSecond)
	}

	var body strings.Builder
	y := 32
	fmt.Fprintf(&body, `<text x="16" y="%d" font-size="16" font-weight="bold">Durable appends a second: 64 goroutines, 200-byte payloads</text>`+"\n", y)
	for i, r := range results {
		if i == 0 || r.Database != results[i-1].Database {
			y += rowHeight + 12
			fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(r.Database))
		}
		y += rowHeight
		colour := "#b6bec9"
		if r.Contender == daybook.name {
			colour = "#1565c0"
		} else if strings.HasPrefix(r.Contender, daybook.name) {
			colour = "#7fb0e8"
		}
		length := int(barWidth * r.PerSecond / longest[r.Database])
		fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-10, y, html.EscapeString(r.Contender))
		fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="18" rx="2" fill="%s"/>`, labelWidth, y-14, length, colour)
		fmt.Fprintf(&body, `<text x="%d" y="%d">%.0f (%.1f×)</text>`+"\n", labelWidth+length+8, y, r.PerSecond, r.Ratio)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2933">
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`, width, y+24, body.String())
}
