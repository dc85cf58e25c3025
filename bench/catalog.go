package main

import (
	"cmp"
	"slices"

	"github.com/daybook/daybook/internal/workload"
)

// section is a table of docs/benchmarks.md.
type section int

const (
	appends section = iota
	moreAppends
	reads
	upkeep
	payments
	services
)

var sectionTitles = []string{
	appends:     "Appends",
	moreAppends: "Other kinds of append",
	reads:       "Reads and followers",
	upkeep:      "Compaction and long logs",
	payments:    "Payments",
	services:    "Aggregates, projections and workers",
}

// schedule says whether a workload is part of a run without -run or -all, which must take under ten minutes.
type schedule bool

const (
	byDefault schedule = true
	onRequest schedule = false
)

// entry is a workload with its place in the catalog.
type entry struct {
	workload.Workload
	section  section
	schedule schedule
}

var builders []func(scale) []entry

// register adds workloads to the catalog. A file of workloads calls it from init.
func register(in section, when schedule, build func(scale) []workload.Workload) {
	builders = append(builders, func(s scale) (entries []entry) {
		for _, w := range build(s) {
			entries = append(entries, entry{w, in, when})
		}
		return entries
	})
}

// catalog lists every workload, section by section. None depends on another's having run.
func catalog(s scale) (entries []entry) {
	for _, build := range builders {
		entries = append(entries, build(s)...)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.section, b.section) })
	return entries
}

// scale is the value of -history. Every large size is in proportion to it, so that a test can run each workload quickly.
type scale int

const fullScale scale = 1_000_000

// of returns what stands for a size at this scale. It is at least 1.
func (s scale) of(size int) int { return max(int(int64(size)*int64(s)/int64(fullScale)), 1) }
