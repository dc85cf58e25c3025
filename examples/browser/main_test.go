package main

import (
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/testrig/browsertest"
)

var screenshot = flag.String("screenshot", "", "save a picture of the editor to this PNG file")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// user works the editor with the mouse and keyboard.
type user struct {
	*browsertest.Tab
	t *testing.T
}

func (u user) waitForEditor() { u.WaitFor(`!document.querySelector("main").inert`) }

func (u user) waitForStatus(text string) {
	u.t.Helper()
	u.WaitFor(`document.querySelector("#status").textContent.includes(` + strconv.Quote(text) + `)`)
}

// drag takes points as fractions of an element's width and height.
func (u user) drag(selector string, points ...[2]float64) {
	u.t.Helper()
	box := browsertest.Eval[struct{ X, Y, Width, Height float64 }](u.Tab, fmt.Sprintf(
		`{ const e = document.querySelector(%q); e.scrollIntoView({block: "nearest"}); e.getBoundingClientRect().toJSON() }`, selector))
	mouse := func(action string, at [2]float64) {
		u.Call("Input.dispatchMouseEvent", browsertest.Params{
			"type": action, "x": box.X + at[0]*box.Width, "y": box.Y + at[1]*box.Height, "button": "left", "clickCount": 1,
		}, nil)
	}
	mouse("mousePressed", points[0])
	for _, at := range points[1:] {
		mouse("mouseMoved", at)
	}
	mouse("mouseReleased", points[len(points)-1])
}

func (u user) click(selector string) { u.drag(selector, [2]float64{.5, .5}) }

// stroke drags through pixels, given as x, y, x, y, and waits until that is saved as version.
func (u user) stroke(version int, paint string, path ...float64) {
	u.t.Helper()
	u.click("[title=" + paint + "]")
	var points [][2]float64
	for ; len(path) > 0; path = path[2:] {
		points = append(points, [2]float64{(path[0] + .5) / 16, (path[1] + .5) / 16})
	}
	u.drag("#canvas", points...)
	u.waitForStatus(fmt.Sprintf("Saved v%d.", version))
}

func (u user) tag(name, status string) {
	u.t.Helper()
	u.click("#tag-name")
	u.Call("Input.insertText", browsertest.Params{"text": name}, nil)
	u.click("#add-tag")
	u.waitForStatus(status)
}

func (u user) picture() string {
	return browsertest.Eval[string](u.Tab, `document.querySelector("#canvas").toDataURL()`)
}

func (u user) want(picture string, history ...string) {
	u.t.Helper()
	got := browsertest.Eval[[]string](u.Tab, `[...document.querySelectorAll("li")].map(
		row => [...row.querySelectorAll(".version, .summary, bdi")].map(part => part.textContent).join(" "))`)
	if diff := cmp.Diff(append([]string{}, history...), got); diff != "" {
		u.t.Fatalf("history (-want +got):\n%s", diff)
	}
	if u.picture() != picture {
		u.t.Fatal("the canvas shows the wrong picture")
	}
}

func (u user) saveScreenshot(path string) {
	var shot struct{ Data []byte }
	u.Call("Page.captureScreenshot", nil, &shot)
	if err := os.WriteFile(path, shot.Data, 0o644); err != nil {
		u.t.Fatal(err)
	}
}

func TestEditor(t *testing.T) {
	browser := browsertest.Start(t)
	site, err := build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(site)
	defer server.Close()
	u := user{browser.Open(t, server.URL), t}
	u.Call("Emulation.setDeviceMetricsOverride", browsertest.Params{"width": 920, "height": 616, "deviceScaleFactor": 1, "mobile": false}, nil)
	u.waitForEditor()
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
		t.Fatal("strokes do not show on the canvas")
	}
	if *screenshot != "" {
		u.saveScreenshot(*screenshot)
	}

	u.click("[data-action=compact]")
	u.waitForStatus("removed 8 events")
	history := []string{"v13 Green, 16 pixels", "v12 Ink, 2 pixels", "v11 Ink, 2 pixels", "v10 Checkpoint", "v6 Checkpoint first shape"}
	u.want(finished, history...)
	u.Reload()
	u.waitForEditor()
	u.want(finished, history...)

	second := user{browser.Open(t, server.URL), t}
	second.waitForStatus("open in another tab")
	second.Close()
	u.Call("Page.bringToFront", nil, nil)

	const markup = `<img src=x onerror="alert(1)">`
	u.click(`[data-action=restore][data-value="6"]`)
	u.waitForStatus("Saved v14.")
	u.tag(markup, "Tagged v14.")
	u.tag(markup, "already a tag named “"+markup)
	u.click(`[data-action=untag][data-value="first shape"]`)
	u.waitForStatus("Tag removed.")
	u.click("[data-action=compact]")
	u.waitForStatus("removed 5 events")
	u.want(shape, "v14 Restored v6 "+markup)

	u.Run("window.confirm = () => true")
	u.Replace(func() { u.click("#start-over") })
	u.waitForEditor()
	u.want(blank)
}
