package main

import (
	"encoding/csv"
	"errors"
	"iter"
	"strings"
	"unicode"
)

const formatCSV = "csv"

// printCSV prints a header and then values, in bounded memory. It prints what came before an error.
func printCSV[T any](a *app, l layout[T], values iter.Seq2[T, error]) error {
	out := csv.NewWriter(a.stdout)
	flush := func() error {
		out.Flush()
		return unlessOutputClosed(out.Error())
	}
	if err := out.Write(l.header); err != nil {
		return unlessOutputClosed(err)
	}
	for v, err := range values {
		if err != nil {
			return errors.Join(err, flush())
		}
		cells := l.cells(v)
		for i, cell := range cells {
			cells[i] = asText(cell)
			if a.terminal.stdout {
				cells[i] = escape(cells[i])
			}
		}
		if err := out.Write(cells); err != nil {
			return unlessOutputClosed(err)
		}
	}
	return flush()
}

// formulaStarts has the full-width forms too, which some spreadsheets take for the plain ones.
const formulaStarts = "=+-@\uff1d\uff0b\uff0d\uff20"

// asText puts an apostrophe before a cell that a spreadsheet could run as a formula.
func asText(cell string) string {
	visible := strings.TrimLeftFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || needsEscape(r) })
	if strings.IndexAny(visible, formulaStarts) == 0 || strings.IndexAny(cell, "\t\r\n") == 0 {
		return "'" + cell
	}
	return cell
}
