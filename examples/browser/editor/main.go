//go:build js

// Editor is the part of the sprite editor that runs in the browser. How it uses
// the event log is in drawing.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"image"
	"strconv"
	"strings"
	"syscall/js"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/indexeddb"
)

const databaseName = "daybook-sprites"

func main() {
	switch err := run(context.Background()); {
	case errors.Is(err, indexeddb.ErrInUse):
		showProblem("The editor is open in another tab. Close that one, then reload this one.")
	case err != nil:
		showProblem(err.Error())
	default:
		js.Global().Get("location").Call("reload")
	}
	byID("editor").Set("inert", true)
	select {} // The page's listeners are still Go functions.
}

// run returns nil once the user has started over.
func run(ctx context.Context) error {
	db, err := core.Open(ctx, "indexeddb:"+databaseName, core.Options{})
	if err != nil {
		return err
	}
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		return err
	}
	e := &editor{drawing: drawing{store: store}}
	if err := e.load(ctx); err != nil {
		return err
	}
	e.serve(ctx)
	if err := db.Close(); err != nil {
		return err
	}
	return indexeddb.Destroy(ctx, databaseName)
}

type editor struct {
	drawing
	stroke  *stroke     // while the pointer is down
	pointer image.Point // its last position
}

// serve handles the page's events in order, until the user starts over. A
// listener must not wait for IndexedDB, so each only passes its event on.
func (e *editor) serve(ctx context.Context) {
	inputs := make(chan js.Value, 4096)
	listener := js.FuncOf(func(_ js.Value, args []js.Value) any {
		if args[0].Get("type").String() == "submit" {
			args[0].Call("preventDefault")
		}
		select {
		case inputs <- args[0]:
		default:
		}
		return nil
	})
	for _, eventType := range []string{"pointerdown", "pointermove", "pointerup", "pointercancel", "click", "submit"} {
		document.Call("addEventListener", eventType, listener)
	}
	showPalette()
	showDrawing(&e.drawing)
	showStatus("Each stroke is saved as you lift the pen.")
	byID("editor").Set("inert", false)

	for input := range inputs {
		var status string
		var err error
		switch target := input.Get("target"); input.Get("type").String() {
		case "submit":
			status, err = e.submitTag(ctx)
		case "click":
			if target.Equal(byID("start-over")) && js.Global().Call("confirm", "Delete the sprite and all of its history?").Bool() {
				return
			}
			status, err = e.click(ctx, target.Get("dataset"))
		default:
			status, err = e.point(ctx, input)
		}
		switch {
		case err != nil:
			showProblem("Not saved: " + err.Error())
		case status != "":
			showStatus(status)
		default:
			continue
		}
		showDrawing(&e.drawing)
	}
}

func (e *editor) point(ctx context.Context, input js.Value) (status string, err error) {
	eventType := input.Get("type").String()
	if eventType == "pointerdown" && input.Get("target").Equal(byID("canvas")) && input.Get("button").Int() == 0 {
		e.stroke, e.pointer = &stroke{Paint: chosenPaint()}, pixelAt(input)
	}
	if e.stroke == nil || !input.Get("isPrimary").Bool() {
		return "", nil
	}
	if eventType == "pointerdown" || eventType == "pointermove" {
		from := e.pointer
		e.pointer = pixelAt(input)
		e.stroke.extend(from, e.pointer)
		draw(byID("canvas"), e.latest().sprite.with(*e.stroke))
		return "", nil
	}
	finished := *e.stroke
	e.stroke = nil
	if before := e.latest().sprite; before.with(finished) == before {
		return "", nil
	}
	return e.saved(e.record(ctx, strokeType, finished))
}

func (e *editor) click(ctx context.Context, button js.Value) (status string, err error) {
	switch value := button.Get("value").String(); button.Get("action").String() {
	case "checkpoint":
		return e.saved(e.checkpoint(ctx))
	case "restore":
		version, err := strconv.ParseInt(value, 10, 64)
		if err != nil {
			return "", err
		}
		return e.saved(e.restore(ctx, version))
	case "untag":
		return "Tag removed.", e.untag(ctx, value)
	case "compact":
		removed, err := e.compact(ctx)
		if removed == 0 {
			return "Nothing to remove: no untagged event lies before a checkpoint.", err
		}
		return "Compaction removed " + count(removed, "event") + ".", err
	}
	return "", nil
}

func (e *editor) submitTag(ctx context.Context) (status string, err error) {
	field := byID("tag-name")
	name := strings.TrimSpace(field.Get("value").String())
	if name == "" {
		return "", errors.New("a tag needs a name")
	}
	err = e.tag(ctx, name)
	if _, taken := errors.AsType[*events.TagConflictError](err); taken {
		return "", fmt.Errorf("there is already a tag named “%s”", name)
	} else if err != nil {
		return "", err
	}
	field.Set("value", "")
	return fmt.Sprintf("Tagged v%d.", e.latest().version), nil
}

func (e *editor) saved(err error) (string, error) {
	return fmt.Sprintf("Saved v%d.", e.latest().version), err
}
