//go:build js

package main

import (
	"fmt"
	"slices"
	"syscall/js"
)

// pageOfHistory is how many versions are listed at first, and how many each press of "Show older" adds.
const pageOfHistory = 100

// historyList is the list of versions on the page. A row stays for as long as
// its version is listed, so the focus and the scroll position survive a save.
type historyList struct {
	limit int // tagged versions are listed beyond it too
	rows  map[int64]*historyRow
}

type historyRow struct {
	element  js.Value
	tagNames []string
}

// newHistoryList empties the list on the page.
func newHistoryList() historyList {
	byID("history").Call("replaceChildren")
	return historyList{limit: pageOfHistory, rows: map[int64]*historyRow{}}
}

func (h *historyList) show(d *drawing) {
	tagNames := d.tagNames()
	listed := map[int64]*historyRow{}
	var newer *historyRow
	for _, r := range slices.Backward(d.revisions) {
		if len(listed) >= h.limit && len(tagNames[r.version]) == 0 {
			continue
		}
		row := h.rows[r.version]
		if row == nil {
			row = newHistoryRow(r, newer)
		}
		row.showTags(tagNames[r.version])
		listed[r.version], newer = row, row
	}
	for version, row := range h.rows {
		if listed[version] == nil {
			row.element.Call("remove")
		}
	}
	h.rows = listed

	hidden := len(d.revisions) - len(listed)
	setText(byID("count"), count(len(d.revisions), "version"))
	setText(byID("older"), fmt.Sprintf("Show older (%d more)", hidden))
	byID("older").Set("hidden", hidden == 0)
}

// showOlder lists another page, and moves the focus to its first row.
func (h *historyList) showOlder(d *drawing) {
	first := d.revisions[max(len(d.revisions)-1-h.limit, 0)]
	h.limit += pageOfHistory
	h.show(d)
	h.rows[first.version].choice().Call("focus")
}

// mark shows which version is on the canvas.
func (h *historyList) mark(version int64) {
	if row := h.rows[version]; row != nil {
		row.choice().Set("checked", true)
	}
}

// newHistoryRow adds a row below newer, or for nil at the top.
func newHistoryRow(r revision, newer *historyRow) *historyRow {
	row := &historyRow{element: fromTemplate("revision")}
	row.element.Get("classList").Call("toggle", "checkpoint", r.isCheckpoint)
	row.choice().Set("value", r.version)
	draw(find(row.element, "canvas"), r.sprite)
	setText(find(row.element, ".version"), fmt.Sprint("v", r.version))
	setText(find(row.element, ".summary"), r.summary)
	if newer == nil {
		byID("history").Call("prepend", row.element)
	} else {
		newer.element.Call("after", row.element)
	}
	return row
}

func (row *historyRow) choice() js.Value { return find(row.element, "input") }

func (row *historyRow) showTags(names []string) {
	if slices.Equal(names, row.tagNames) {
		return
	}
	row.tagNames = names
	var chips []any
	for _, name := range names {
		chip := fromTemplate("tag")
		setText(find(chip, "bdi"), name)
		find(chip, "button").Get("dataset").Set("value", name)
		find(chip, "button").Call("setAttribute", "aria-label", "Remove the tag "+name)
		chips = append(chips, chip)
	}
	tags := find(row.element, ".tags")
	if tags.Call("contains", document.Get("activeElement")).Bool() {
		row.choice().Call("focus")
	}
	tags.Call("replaceChildren", chips...)
}
