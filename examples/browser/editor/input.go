//go:build js

package main

import (
	"image"
	"math"
	"syscall/js"
)

// pen is the mouse, finger or keyboard that draws. Only one draws at a time.
type pen struct {
	stroke *stroke     // nil while the pen is up
	holder int         // the pointer's ID, or keyboard
	at     image.Point // the pixel that the stroke has reached
	cursor image.Point // where the keyboard draws

	// The last click on a button. If that closed a question, the second half of a double click lands on the canvas.
	lastClick js.Value
}

// keyboard is no pointer's ID.
const keyboard = math.MinInt32

// Two presses are a double click if they are this close.
const (
	doubleClickMilliseconds = 500
	doubleClickPixels       = 12
)

var arrows = map[string]image.Point{"ArrowLeft": {-1, 0}, "ArrowRight": {1, 0}, "ArrowUp": {0, -1}, "ArrowDown": {0, 1}}

func on(target js.Value, eventType string, handle func(event js.Value)) {
	target.Call("addEventListener", eventType, js.FuncOf(func(_ js.Value, args []js.Value) any {
		handle(args[0])
		return nil
	}))
}

func (e *editor) listen() {
	canvas := byID("canvas")
	on(canvas, "pointerdown", e.pointerDown)
	on(document, "pointermove", func(event js.Value) { e.movePen(event.Get("pointerId").Int(), pixelAt(event)) })
	on(document, "pointerup", func(event js.Value) { e.liftPen(event.Get("pointerId").Int()) })
	on(document, "pointercancel", func(event js.Value) { e.liftPen(event.Get("pointerId").Int()) })

	on(canvas, "keydown", e.keyDown)
	on(canvas, "keyup", func(event js.Value) {
		if isPenKey(event) {
			e.liftPen(keyboard)
		}
	})
	on(canvas, "blur", func(js.Value) { e.liftPen(keyboard) })
	on(document, "keydown", func(event js.Value) {
		// A held key would press whichever button gets the focus next.
		if event.Get("repeat").Truthy() && event.Get("key").String() == "Enter" {
			event.Call("preventDefault")
		}
	})

	on(document, "click", e.click)
	on(byID("history"), "change", e.chooseVersion)
	on(byID("tag-form"), "submit", func(event js.Value) {
		event.Call("preventDefault")
		e.submitTag()
	})
	on(js.Global(), "beforeunload", func(event js.Value) {
		if len(e.jobs) > 0 {
			event.Call("preventDefault") // The browser then asks before it leaves.
		}
	})
}

func (e *editor) click(event js.Value) {
	// The first click of a double click may have moved another button under the pointer.
	if event.Get("detail").Int() > 1 {
		event.Call("preventDefault")
		return
	}
	button := event.Get("target").Call("closest", "[data-action]")
	if button.IsNull() {
		return
	}
	e.pen.lastClick = event
	e.command(button.Get("dataset").Get("action").String(), button.Get("dataset").Get("value").String())
}

func (e *editor) chooseVersion(event js.Value) {
	choice := event.Get("target")
	e.view(int64(numberIn(choice)))
	if !choice.Call("matches", ":focus-visible").Bool() {
		// On a phone the canvas is above the history, and may be out of sight.
		byID("easel").Call("scrollIntoView", map[string]any{"block": "nearest"})
	}
}

func (e *editor) pointerDown(event js.Value) {
	if event.Get("button").Int() == 0 && !isDoubleClick(e.pen.lastClick, event) {
		e.lowerPen(event.Get("pointerId").Int(), pixelAt(event))
	}
}

func isDoubleClick(first, second js.Value) bool {
	if first.IsUndefined() {
		return false
	}
	change := func(property string) float64 { return second.Get(property).Float() - first.Get(property).Float() }
	return change("timeStamp") < doubleClickMilliseconds && math.Hypot(change("clientX"), change("clientY")) < doubleClickPixels
}

func isPenKey(event js.Value) bool {
	key := event.Get("key").String()
	return key == " " || key == "Enter"
}

func (e *editor) keyDown(event js.Value) {
	step, isArrow := arrows[event.Get("key").String()]
	switch {
	case event.Get("altKey").Bool() || event.Get("ctrlKey").Bool() || event.Get("metaKey").Bool():
		return // It is the browser's shortcut.
	case isArrow:
		if e.pen.cursor.Add(step).In(bounds) {
			e.pen.cursor = e.pen.cursor.Add(step)
		}
		e.movePen(keyboard, e.pen.cursor)
		showCursor(e.pen.cursor, e.picture())
	case !isPenKey(event):
		return
	case !event.Get("repeat").Bool():
		e.lowerPen(keyboard, e.pen.cursor)
	}
	event.Call("preventDefault")
}

func (e *editor) lowerPen(holder int, at image.Point) {
	if e.pen.stroke != nil || e.viewed != 0 || e.broken {
		return
	}
	e.pen.stroke, e.pen.holder, e.pen.at = &stroke{Paint: chosenPaint()}, holder, at
	e.movePen(holder, at)
}

func (e *editor) movePen(holder int, to image.Point) {
	if e.pen.stroke == nil || e.pen.holder != holder {
		return
	}
	e.pen.stroke.extend(e.pen.at, to)
	e.pen.at = to
	draw(byID("canvas"), e.picture())
}

func (e *editor) liftPen(holder int) {
	if e.pen.stroke == nil || e.pen.holder != holder {
		return
	}
	finished := *e.pen.stroke
	e.pen.stroke = nil
	before := e.newestPicture()
	if before.with(finished) != before {
		e.saveStroke(finished)
	}
}

// newestPicture includes the strokes that are not saved yet.
func (e *editor) newestPicture() sprite {
	picture := e.latest().sprite
	for _, st := range e.unsaved {
		picture = picture.with(st)
	}
	if e.pen.stroke != nil {
		picture = picture.with(*e.pen.stroke)
	}
	return picture
}

// picture is what belongs on the canvas.
func (e *editor) picture() sprite {
	if old, found := e.find(e.viewed); found {
		return old.sprite
	}
	return e.newestPicture()
}
