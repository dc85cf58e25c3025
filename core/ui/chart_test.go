package ui

import (
	"math"
	"testing"
)

func TestAChartCountsEveryTimeOnce(t *testing.T) {
	const hour = 3_600_000
	for _, c := range []struct {
		times  []int64
		period string
		bars   int
	}{
		{[]int64{5}, "a second", 1},
		{[]int64{3 * hour, -1, 0}, "10 minutes", 20},
		{[]int64{0, 2 * 24 * hour}, "an hour", 49},
		{[]int64{-62_135_596_800_000, 253_402_300_799_999}, "200 years", 51},
		{[]int64{0, math.MaxInt64 / 2}, "200 years", maxBars},
	} {
		chart := drawChart(c.times, 3)
		var events int64
		for _, b := range chart.Bars {
			events += b.Events
		}
		if chart.Period != c.period || len(chart.Bars) != c.bars || events != 3*int64(len(c.times)) {
			t.Errorf("%v: got %d events in %d bars of %s", c.times, events, len(chart.Bars), chart.Period)
		}
	}
}
