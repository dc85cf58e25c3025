package main

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/testrig/browsertest"
)

func touchWithSecondFinger(u user) {
	u.usePhone(390)
	canvas := u.locate("#canvas")
	finger := func(id int, x, y float64) browsertest.Params {
		at := canvas.pixel(x, y)
		return browsertest.Params{"id": id, "x": at.X, "y": at.Y}
	}
	touch := func(action string, fingers ...browsertest.Params) {
		u.Call("Input.dispatchTouchEvent", browsertest.Params{"type": action, "touchPoints": fingers}, nil)
	}
	touch("touchStart", finger(1, 1, 1))
	touch("touchMove", finger(1, 4, 1))
	touch("touchStart", finger(1, 4, 1), finger(2, 12, 12))
	touch("touchMove", finger(1, 4, 1), finger(2, 12, 8))
	touch("touchEnd", finger(2, 12, 8))
	touch("touchMove", finger(1, 8, 1))
	touch("touchEnd", finger(1, 8, 1))
	u.waitForStatus("Saved v1.")
	u.wantHistory("v1 Ink, 8 pixels")
}

// doubleClick lets the page finish what the first click asked for, and so move its buttons, before the second.
func (u user) doubleClick(selector string) {
	u.t.Helper()
	at := u.locate(selector).middle()
	now := float64(time.Now().UnixMilli()) / 1000
	for clickCount := 1; clickCount <= 2; clickCount++ {
		for _, action := range []string{"mousePressed", "mouseReleased"} {
			u.Call("Input.dispatchMouseEvent", browsertest.Params{
				"type": action, "x": at.X, "y": at.Y, "button": "left", "clickCount": clickCount, "timestamp": now,
			}, nil)
		}
		u.waitUntilSaved()
	}
}

func doubleClickEverything(u user) {
	u.usePhone(520) // Here a question's buttons lie over the canvas.
	u.stroke(1, "Red", 1, 1)
	u.stroke(2, "Blue", 2, 2)
	u.click(versionRow(1))
	u.doubleClick("[data-action=restore]")
	u.wantHistory("v3 Restored v1", "v2 Blue, 1 pixel", "v1 Red, 1 pixel")
	u.check(`document.querySelector("[title=Blue]").checked`, "the second click chose a colour")

	u.tag("aa", "Tagged v3.")
	u.tag("bb", "Tagged v3.")
	u.doubleClick("[data-value=bb]") // Then the other tag's button takes its place.
	u.wantHistory("v3 Restored v1 aa", "v2 Blue, 1 pixel", "v1 Red, 1 pixel")

	u.doubleClick("[data-action=compact]")
	u.check(`document.querySelector("dialog").open`, "the second click answered the question")
	u.Run("scrollTo(0, 0)")
	agree := u.locate("#agree").middle()
	if canvas := u.locate("#canvas"); agree.Y > canvas.Y+canvas.Height {
		u.t.Fatal("the button is not over the canvas, so this would show nothing")
	}
	u.doubleClick("#agree")
	u.waitForStatus("Removed 2 old versions.")
	u.wantHistory("v3 Restored v1 aa")
}

const asksBeforeLeaving = `!dispatchEvent(new Event("beforeunload", {cancelable: true}))`

func drawWhileSaving(u user) {
	release := u.holdStorage()
	for i, paint := range []string{"Red", "Blue", "Green"} {
		u.click("[title=" + paint + "]")
		u.drag(1, float64(i), 5, float64(i))
	}
	u.click("[title=Pink]")
	drawn := u.picture()
	u.waitForStatus("Saving…")
	u.check(asksBeforeLeaving, "the page can be closed unasked with strokes unsaved")

	release()
	u.waitForStatus("Saved v3.")
	u.check("!"+asksBeforeLeaving, "the page asks before closing with everything saved")
	u.wantHistory("v3 Green, 5 pixels", "v2 Blue, 5 pixels", "v1 Red, 5 pixels")
	u.wantPicture(drawn)
}

func useKeyboard(u user) {
	u.tabTo("#canvas")
	u.typeKeys("ArrowUp", "ArrowRight", "ArrowDown", " ")
	u.waitForStatus("Saved v1.")
	u.waitForText("#position", "Column 2, row 2")
	dot := u.picture()

	u.tabTo("#palette input")
	u.typeKeys("ArrowRight")
	u.tabTo("#canvas")
	u.typeKeys("ArrowDown")
	u.key("keyDown", " ")
	u.typeKeys("ArrowRight", "ArrowRight", "ArrowDown")
	u.key("keyUp", " ")
	u.waitForStatus("Saved v2.")
	u.screenshot("keyboard")

	u.tabTo("#tag-name")
	u.Call("Input.insertText", browsertest.Params{"text": "line"}, nil)
	u.typeKeys("Enter")
	u.wantHistory("v3 Checkpoint line", "v2 Slate, 4 pixels", "v1 Ink, 1 pixel")
	u.tabTo("[data-action=untag]")
	u.typeKeys("Enter")
	u.waitForStatus("Removed the tag")

	u.typeKeys("ArrowDown", "ArrowDown") // The focus is on the row that had the tag.
	u.wantPicture(dot)
	u.tabTo("[data-action=restore]")
	u.typeKeys("Enter")
	u.waitForStatus("Restored v1 as v4.")

	u.tabTo("[data-action=compact]")
	u.typeKeys("Enter")
	u.WaitFor(`document.activeElement.matches("[data-action=cancel]")`)
	u.typeKeys("Escape", "Enter")
	u.WaitFor(`document.activeElement.matches("[data-action=cancel]")`)
	u.typeKeys("Tab", "Enter")
	u.wantHistory("v4 Restored v1")
}

func usePhone(u user) {
	canvasOnPage := func() box {
		return browsertest.Eval[box](u.Tab, `{
			const {x, y, width, height} = document.querySelector("#canvas").getBoundingClientRect();
			({x, y: y + scrollY, width, height}) }`)
	}
	u.usePhone(360)
	before := canvasOnPage()
	wantStill := func() {
		u.t.Helper()
		if now := canvasOnPage(); math.Abs(now.Y-before.Y) > .5 || now.X != before.X || now.Width != before.Width {
			u.t.Fatalf("the canvas moved from %v to %v", before, now)
		}
	}
	u.stroke(1, "Red", 2, 2, 13, 2, 13, 13, 2, 13)
	wantStill()
	longName := strings.Repeat("W", 60)
	u.tag(longName, "Tagged v2.")
	for version := 3; version < 9; version++ {
		u.stroke(version, "Blue", 4, float64(version+1), 11, float64(version+1))
	}
	u.Run("scrollTo(0, 0)")
	u.screenshot("phone")

	u.tag(longName, "already a tag")
	wantStill()
	u.Run("scrollTo(0, document.body.scrollHeight)")
	u.screenshot("phone-history")
	u.check(`scrollY > 100`, "the page does not scroll, so this would show nothing")
	u.check(`(box => box.top >= 0 && box.right <= 360)(document.querySelector("#status").getBoundingClientRect())`, "the message is off screen")
	u.check(`document.documentElement.scrollWidth <= 360`, "the page is wider than the phone")

	u.click(versionRow(1))
	wantStill()
	u.check(`document.querySelector("#canvas").getBoundingClientRect().top >= 0`, "the chosen version is out of sight")
	u.screenshot("phone-looking")

	u.press("compact")
	u.WaitFor(`document.querySelector("dialog").open`)
	u.screenshot("phone-compact")
	const leastTarget = 40
	small := browsertest.Eval[[]string](u.Tab, fmt.Sprintf(`[...document.querySelectorAll("button, input")]
		.filter(e => e.checkVisibility() && Math.min(e.offsetWidth, e.offsetHeight) < %d).map(e => e.outerHTML)`, leastTarget))
	if len(small) > 0 {
		u.t.Fatalf("these are too small to hit: %q", small)
	}
}
