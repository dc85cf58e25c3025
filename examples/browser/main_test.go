package main

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/testrig/browsertest"
)

var screenshots = flag.String("screenshots", "", "save pictures of the editor in this folder; editor.png is the manual's")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// TestEditor's cases share one build, one browser and, since loading is slow, one tab. Each starts with a blank drawing.
func TestEditor(t *testing.T) {
	browser := browsertest.Chromium.Start(t)
	site, err := build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	openEditor := func() user {
		u := user{t: t, browser: browser, site: site}.visit(site)
		u.waitForEditor()
		return u
	}
	shared := openEditor()
	for _, c := range []struct {
		name string
		run  func(u user)
	}{
		{"the browser is asked to keep the drawing", askToKeep}, // It asks once, so this is first.
		{"a drawing from start to finish", drawAndStartOver},
		{"all of a long history can be reached", reachLongHistory},
		{"looking writes nothing and Compact asks", lookAndCompact},
		{"a taken tag name writes nothing", tagWithTakenName},
		{"a second finger is ignored", touchWithSecondFinger},
		{"a double click acts once", doubleClickEverything},
		{"strokes keep their colours while they are saved", drawWhileSaving},
		{"the keyboard does everything", useKeyboard},
		{"a phone shows it still and legible", usePhone},
		{"a damaged database can be started over", openDamaged},
		{"a failed save is explained", failToSave},
		{"the drawing can be downloaded", downloadDrawing},
		{"a slow link shows progress", loadSlowly},
	} {
		passed := t.Run(c.name, func(t *testing.T) {
			u := shared
			u.t, u.Tab = t, shared.For(t)
			c.run(u)

			u.comeToFront()
			u.useDesktop()
			u.Run(`document.querySelector("dialog").close()`)
			u.startOver()
			u.Run(`document.querySelector("[title=Ink]").checked = true`)
		})
		if !passed {
			shared = openEditor()
		}
	}
	t.Run("a drawing in Firefox", func(t *testing.T) { drawInFirefox(t, site) })
}

func drawAndStartOver(u user) {
	blank := u.picture()
	u.stroke(1, "Red", 5, 2, 10, 2, 12, 3, 3, 3, 2, 4, 13, 4, 13, 5, 2, 5, 1, 6, 14, 6, 14, 7, 1, 7)
	u.stroke(2, "Cream", 5, 9, 10, 9, 10, 10, 5, 10, 5, 11, 10, 11, 10, 12, 5, 12, 5, 13, 10, 13)
	u.stroke(3, "Ink", 5, 1, 10, 1, 11, 2, 12, 2, 15, 5, 15, 7, 14, 8, 1, 8, 0, 7, 0, 5, 3, 2, 4, 2)
	u.stroke(4, "Ink", 4, 9, 4, 13, 5, 14, 10, 14, 11, 13, 11, 9)
	u.stroke(5, "Red", 1, 5, 14, 5)
	u.tag("first shape", "Tagged v6.")
	shape := u.picture()
	u.stroke(7, "White", 4, 4, 5, 4, 5, 5, 4, 5)
	u.stroke(8, "White", 9, 3, 10, 3, 10, 4, 9, 4)
	u.stroke(9, "White", 11, 6, 12, 6)
	u.click("[data-action=checkpoint]")
	u.waitForStatus("Saved v10.")
	u.stroke(11, "Ink", 6, 10, 6, 11)
	u.stroke(12, "Ink", 9, 10, 9, 11)
	u.stroke(13, "Green", 0, 14, 1, 15, 14, 15, 15, 14, 17, 12) // It ends outside the canvas.
	finished := u.picture()
	if finished == shape || shape == blank {
		u.t.Fatal("strokes do not show on the canvas")
	}
	u.screenshot("editor")

	u.press("compact")
	u.agree("Remove 8 old versions?")
	u.waitForStatus("Removed 8 old versions.")
	history := []string{"v13 Green, 16 pixels", "v12 Ink, 2 pixels", "v11 Ink, 2 pixels", "v10 Checkpoint", "v6 Checkpoint first shape"}
	u.wantHistory(history...)
	u.reload()
	u.wantHistory(history...)
	u.wantPicture(finished)

	second := u.newTab()
	second.waitForStatus("open in another tab")
	second.press("start-over")
	second.agree("Start over?")
	second.WaitFor("!" + asksBeforeLeaving)
	second.Close()
	u.comeToFront()

	const markup = `<img src=x onerror="alert(1)">`
	u.click(versionRow(6))
	u.press("restore")
	u.waitForStatus("Restored v6 as v14.")
	u.tag(markup, "Tagged v14.")
	u.tag(markup, "already a tag named “"+markup)
	u.click(`[data-action=untag][data-value="first shape"]`)
	u.waitForStatus("Removed the tag")
	u.press("compact")
	u.agree("Remove 5 old versions?")
	u.waitForStatus("Removed 5 old versions.")
	u.wantHistory("v14 Restored v6 " + markup)
	u.wantPicture(shape)

	u.startOver()
	u.wantPicture(blank)
	u.wantHistory()
}

func reachLongHistory(u user) {
	u.stroke(1, "Red", 15, 15)
	first := u.picture()
	u.Run(`{
		const canvas = document.querySelector("#canvas"), box = canvas.getBoundingClientRect();
		for (let i = 0; i < 119; i++) {
			const at = {bubbles: true, clientX: box.x + (i % 16 + .5) / 16 * box.width, clientY: box.y + ((i >> 4) + .5) / 16 * box.height};
			canvas.dispatchEvent(new PointerEvent("pointerdown", at));
			canvas.dispatchEvent(new PointerEvent("pointerup", at));
		}
	}`)
	u.waitForStatus("Saved v120.")
	u.waitForText("#older", "20 more")
	u.press("older")

	var all []string
	for version := 120; version > 0; version-- {
		all = append(all, fmt.Sprintf("v%d Red, 1 pixel", version))
	}
	u.wantHistory(all...)
	u.check(`document.querySelector("#older").hidden`, "it offers older versions than the first")
	u.click(versionRow(1))
	u.wantPicture(first)
}

func lookAndCompact(u user) {
	u.stroke(1, "Red", 1, 1, 9, 1)
	old := u.picture()
	u.press("compact")
	u.waitForStatus("Nothing to remove")
	u.stroke(2, "Blue", 1, 5, 9, 5)
	newest := u.picture()
	history := []string{"v2 Blue, 9 pixels", "v1 Red, 9 pixels"}

	u.click(versionRow(1))
	u.waitForText("#viewer", "Looking at v1")
	u.drag(3, 9, 8, 9)
	u.wantPicture(old)
	u.screenshot("looking")
	u.press("newest")
	u.wantPicture(newest)
	u.wantHistory(history...)

	u.click(versionRow(1))
	u.press("restore")
	u.waitForStatus("Restored v1 as v3.")
	u.press("compact")
	u.waitForText("dialog", "This removes v1 to v2 for good.")
	u.waitForText("dialog", "You would lose v2, the work that you left")
	u.screenshot("compact")
	u.press("cancel")
	u.wantHistory(append([]string{"v3 Restored v1"}, history...)...)
	u.click(versionRow(2))
	u.wantPicture(newest)
}

func tagWithTakenName(u user) {
	u.stroke(1, "Red", 1, 1)
	u.tag("best", "Tagged v2.")
	u.stroke(3, "Blue", 2, 2)
	u.tag("best", "There is already a tag named “best”.")
	u.check(`document.querySelector("#tag-name").value === "best"`, "the refused name was not left to be edited")
	u.tag(strings.Repeat(" ", 3), "Type a name")

	// While an old version is on the canvas, the tag is for that one.
	u.click(versionRow(1))
	u.tag("early", "To tag v1, restore it first.")
	u.click(versionRow(2))
	u.tag("early", "Tagged v2.")
	u.reload()
	u.wantHistory("v3 Blue, 1 pixel", "v2 Checkpoint best early", "v1 Red, 1 pixel")
}
