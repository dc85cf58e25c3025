//go:build js

package main

import (
	"fmt"
	"image"
	"math"
	"slices"
	"syscall/js"
)

// listedRevisions bounds the history list. Tagged revisions are listed however old they are.
const listedRevisions = 100

var document = js.Global().Get("document")

func byID(id string) js.Value { return document.Call("getElementById", id) }

func find(parent js.Value, selector string) js.Value { return parent.Call("querySelector", selector) }

func fromTemplate(id string) js.Value {
	return byID(id).Get("content").Get("firstElementChild").Call("cloneNode", true)
}

// setText is how all text reaches the page, so none is ever read as HTML.
func setText(element js.Value, text string) { element.Set("textContent", text) }

func showStatus(text string) {
	setText(byID("status"), text)
	byID("status").Set("className", "")
}

func showProblem(text string) {
	setText(byID("status"), text)
	byID("status").Set("className", "problem")
}

func showPalette() {
	for i, p := range palette {
		swatch := fromTemplate("swatch")
		swatch.Set("title", p.name)
		swatch.Set("checked", i == 1)
		swatch.Set("value", i)
		if p.rgba != 0 {
			swatch.Get("style").Set("background", fmt.Sprintf("#%08x", p.rgba))
		}
		byID("palette").Call("append", swatch)
	}
}

func chosenPaint() uint8 {
	return uint8(js.Global().Call("Number", find(byID("palette"), ":checked").Get("value")).Int())
}

func pixelAt(pointer js.Value) image.Point {
	box := byID("canvas").Call("getBoundingClientRect")
	cell := func(position, start, length string) int {
		return int(math.Floor((pointer.Get(position).Float() - box.Get(start).Float()) / box.Get(length).Float() * side))
	}
	return image.Pt(cell("clientX", "left", "width"), cell("clientY", "top", "height"))
}

func draw(canvas js.Value, s sprite) {
	picture := js.Global().Get("ImageData").New(side, side)
	js.CopyBytesToJS(picture.Get("data"), s.rgba())
	canvas.Call("getContext", "2d").Call("putImageData", picture, 0, 0)
}

func showDrawing(d *drawing) {
	draw(byID("canvas"), d.latest().sprite)
	setText(byID("count"), count(len(d.revisions), "event"))

	tagNames := map[int64][]string{}
	for _, tag := range d.tags {
		tagNames[tag.Version] = append(tagNames[tag.Version], tag.Name)
	}
	var rows []any
	for _, r := range slices.Backward(d.revisions) {
		if names := tagNames[r.version]; len(rows) < listedRevisions || len(names) > 0 {
			rows = append(rows, historyRow(r, names))
		}
	}
	byID("history").Call("replaceChildren", rows...)
}

func historyRow(r revision, tagNames []string) js.Value {
	row := fromTemplate("revision")
	row.Get("classList").Call("toggle", "checkpoint", r.isCheckpoint)
	draw(find(row, "canvas"), r.sprite)
	setText(find(row, ".version"), fmt.Sprint("v", r.version))
	setText(find(row, ".summary"), r.summary)
	find(row, "button").Get("dataset").Set("value", r.version)
	for _, name := range tagNames {
		chip := fromTemplate("tag")
		setText(find(chip, "bdi"), name)
		find(chip, "button").Get("dataset").Set("value", name)
		find(row, ".about").Call("append", chip)
	}
	return row
}
