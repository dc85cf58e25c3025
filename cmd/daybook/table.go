package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	columnGap = 2
	// A table holds back this much to measure its columns. After that they only widen.
	measuredRows  = 1000
	measuredBytes = 1 << 20
	// A cell wider than this pushes the rest of its own row aside, and no other.
	maxColumnWidth = 60
	// A clipped cell keeps this much, even if the row then wraps.
	minClippedWidth = 16
)

// table aligns rows of any number in bounded memory.
type table struct {
	out    io.Writer
	header []string // nil once it has been added
	clipAt int      // the width at which the last column is cut off; 0 for none

	widths    []int
	held      [][]string
	heldBytes int
}

func (t *table) add(cells []string) error {
	if t.header != nil {
		t.hold(t.header)
		t.header = nil
	}
	t.hold(cells)
	if len(t.held) < measuredRows && t.heldBytes < measuredBytes {
		return nil
	}
	return t.flush()
}

func (t *table) hold(cells []string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = escape(cell)
		t.heldBytes += len(cell)
	}
	for i, cell := range row[:len(row)-1] {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		if width := uniseg.StringWidth(cell); width <= maxColumnWidth {
			t.widths[i] = max(t.widths[i], width)
		}
	}
	t.held = append(t.held, row)
}

func (t *table) flush() error {
	for _, row := range t.held {
		var line strings.Builder
		last := row[len(row)-1]
		for i, cell := range row[:len(row)-1] {
			line.WriteString(cell + strings.Repeat(" ", max(t.widths[i]-uniseg.StringWidth(cell), 0)+columnGap))
		}
		if t.clipAt > 0 {
			last = clip(last, max(t.clipAt-uniseg.StringWidth(line.String()), minClippedWidth))
		}
		if _, err := fmt.Fprintln(t.out, strings.TrimRight(line.String()+last, " ")); err != nil {
			return err
		}
	}
	t.held, t.heldBytes = nil, 0
	return nil
}

// clip shortens text to a width on the screen, and marks the cut.
func clip(text string, width int) string {
	used, cut := 0, 0
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		used += characters.Width()
		if used > width {
			return text[:cut] + "…"
		}
		if used < width {
			_, cut = characters.Positions()
		}
	}
	return text
}
