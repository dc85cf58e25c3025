//go:build js

package main

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"syscall/js"
)

var document = js.Global().Get("document")

func byID(id string) js.Value { return document.Call("getElementById", id) }

func find(parent js.Value, selector string) js.Value { return parent.Call("querySelector", selector) }

func fromTemplate(id string) js.Value {
	return byID(id).Get("content").Get("firstElementChild").Call("cloneNode", true)
}

// setText is how all text reaches the page, so none is ever read as HTML.
func setText(element js.Value, text string) { element.Set("textContent", text) }

// show brings the page up to date.
func (e *editor) show() {
	if _, found := e.find(e.viewed); !found {
		e.viewed = 0 // It has been compacted.
	}
	draw(byID("canvas"), e.picture())
	e.history.show(&e.drawing)
	e.history.mark(cmp.Or(e.viewed, e.latest().version))

	byID("easel").Get("classList").Call("toggle", "viewing", e.viewed != 0)
	setText(byID("viewed"), fmt.Sprintf("Looking at v%d", e.viewed))
	writers := document.Call("querySelectorAll", "[data-needs-storage]")
	for i := range writers.Length() {
		writers.Index(i).Set("disabled", e.broken)
	}

	switch {
	case e.problem != "":
		showStatus("problem", e.problem)
	case len(e.jobs) > 0:
		showStatus("saving", "Saving…")
	default:
		showStatus("ready", e.status)
	}
}

func showStatus(state, text string) {
	status := byID("status")
	status.Set("className", state)
	// A screen reader speaks each change.
	if status.Get("textContent").String() != text {
		setText(status, text)
	}
}

func showQuestion(q question) {
	setText(byID("question-title"), q.title)
	setText(byID("question-text"), q.text)
	setText(byID("question-warning"), q.warning)
	setText(byID("agree"), q.agree)
	byID("question").Call("showModal")
}

// showWhetherKept calls a method of navigator.storage, and shows its answer:
// "persisted" asks whether the browser keeps the site's data, and "persist" asks it to.
func showWhetherKept(method string) {
	storage := js.Global().Get("navigator").Get("storage")
	if !storage.Truthy() || !storage.Get(method).Truthy() {
		return
	}
	var answered js.Func
	answered = js.FuncOf(func(_ js.Value, args []js.Value) any {
		answered.Release()
		if args[0].Truthy() {
			setText(byID("kept"), "This browser keeps the drawing until you delete it.")
		}
		return nil
	})
	storage.Call(method).Call("then", answered)
}

func showCursor(at image.Point, picture sprite) {
	byID("cursor").Get("style").Set("translate", fmt.Sprintf("%d%% %d%%", 100*at.X, 100*at.Y))
	paint := "empty"
	if index := picture[at.Y*side+at.X]; index != 0 {
		paint = palette[index].name
	}
	setText(byID("position"), fmt.Sprintf("Column %d, row %d: %s", at.X+1, at.Y+1, paint))
}

func showPalette() {
	for i, p := range palette {
		swatch := fromTemplate("swatch")
		swatch.Set("title", p.name)
		swatch.Call("setAttribute", "aria-label", p.name)
		swatch.Set("checked", i == 1)
		swatch.Set("value", i)
		if p.rgba != 0 {
			swatch.Get("style").Set("background", fmt.Sprintf("#%08x", p.rgba))
		}
		byID("palette").Call("append", swatch)
	}
}

func chosenPaint() uint8 { return uint8(numberIn(find(byID("palette"), ":checked"))) }

func numberIn(input js.Value) int { return js.Global().Call("Number", input.Get("value")).Int() }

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

func download(name, url string) {
	link := document.Call("createElement", "a")
	link.Set("download", name)
	link.Set("href", url)
	link.Call("click")
}

func downloadBytes(name string, content []byte) {
	array := js.Global().Get("Uint8Array").New(len(content))
	js.CopyBytesToJS(array, content)
	urls := js.Global().Get("URL")
	url := urls.Call("createObjectURL", js.Global().Get("Blob").New([]any{array}))
	download(name, url.String())
	urls.Call("revokeObjectURL", url)
}
