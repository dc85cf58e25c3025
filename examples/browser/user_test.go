package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/internal/testrig/browsertest"
)

// user works the editor with the mouse, fingers and keyboard.
type user struct {
	*browsertest.Tab
	t         *testing.T
	browser   *browsertest.Browser
	inFirefox bool
	site      http.Handler
	origin    string
}

// visit opens a site on a new origin, whose storage is empty.
func (u user) visit(site http.Handler) user {
	server := httptest.NewServer(site)
	u.t.Cleanup(server.Close)
	u.origin = server.URL
	return u.newTab()
}

func (u user) newTab() user {
	u.Tab = u.browser.Open(u.t, u.origin)
	u.useDesktop()
	return u
}

func (u user) comeToFront() {
	// In Firefox, every command does this for its tab.
	if !u.inFirefox {
		u.Call("Page.bringToFront", nil, nil)
	}
}

func (u user) useDesktop() {
	if u.inFirefox {
		return // Its window is large enough.
	}
	u.Call("Emulation.setDeviceMetricsOverride", browsertest.Params{"width": 920, "height": 632, "deviceScaleFactor": 1, "mobile": false}, nil)
	u.Call("Emulation.setTouchEmulationEnabled", browsertest.Params{"enabled": false}, nil)
}

func (u user) usePhone(width int) {
	u.Call("Emulation.setDeviceMetricsOverride", browsertest.Params{"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": true}, nil)
	u.Call("Emulation.setTouchEmulationEnabled", browsertest.Params{"enabled": true, "maxTouchPoints": 5}, nil)
}

func (u user) waitForEditor() { u.WaitFor(`!document.querySelector("main").inert`) }

func (u user) reload() {
	u.Reload()
	u.waitForEditor()
}

func (u user) waitForText(selector, text string) {
	u.t.Helper()
	u.WaitFor(fmt.Sprintf(`document.querySelector(%q).innerText.includes(%q)`, selector, text))
}

func (u user) waitForStatus(text string) {
	u.t.Helper()
	u.waitForText("#status", text)
}

func (u user) waitUntilSaved() { u.WaitFor(`!document.querySelector("#status.saving")`) }

func (u user) check(condition, otherwise string) {
	u.t.Helper()
	if !browsertest.Eval[bool](u.Tab, "Boolean("+condition+")") {
		u.t.Fatal(otherwise)
	}
}

type point struct{ X, Y float64 }

type box struct{ X, Y, Width, Height float64 }

// locate scrolls to an element, and says where it is.
func (u user) locate(selector string) box {
	u.t.Helper()
	return browsertest.Eval[box](u.Tab, fmt.Sprintf(
		`(e => { e.scrollIntoView({block: "nearest"}); return e.getBoundingClientRect().toJSON() })(document.querySelector(%q))`, selector))
}

func (b box) middle() point { return point{b.X + b.Width/2, b.Y + b.Height/2} }

// pixel returns the middle of one of the canvas's pixels.
func (b box) pixel(x, y float64) point {
	return point{b.X + (x+.5)/16*b.Width, b.Y + (y+.5)/16*b.Height}
}

func (u user) mouse(action string, at point, clickCount int) {
	if u.inFirefox {
		u.mouseInFirefox(action, at)
		return
	}
	u.Call("Input.dispatchMouseEvent", browsertest.Params{"type": action, "x": at.X, "y": at.Y, "button": "left", "clickCount": clickCount}, nil)
}

func (u user) click(selector string) {
	u.t.Helper()
	at := u.locate(selector).middle()
	u.mouse("mousePressed", at, 1)
	u.mouse("mouseReleased", at, 1)
}

func (u user) press(action string) {
	u.t.Helper()
	u.click("[data-action=" + action + "]")
}

func versionRow(version int) string { return fmt.Sprintf(`#history input[value="%d"]`, version) }

// drag takes pixels as x, y, x, y.
func (u user) drag(path ...float64) {
	canvas := u.locate("#canvas")
	at := canvas.pixel(path[0], path[1])
	u.mouse("mousePressed", at, 1)
	for path = path[2:]; len(path) > 0; path = path[2:] {
		at = canvas.pixel(path[0], path[1])
		u.mouse("mouseMoved", at, 1)
	}
	u.mouse("mouseReleased", at, 1)
}

// stroke drags, and waits until that is saved as version.
func (u user) stroke(version int, paint string, path ...float64) {
	u.t.Helper()
	u.click("[title=" + paint + "]")
	u.drag(path...)
	u.waitForStatus(fmt.Sprintf("Saved v%d.", version))
}

func (u user) tag(name, status string) {
	u.t.Helper()
	u.Run(`document.querySelector("#tag-name").select()`)
	if u.inFirefox {
		u.typeInFirefox(name)
	} else {
		u.Call("Input.insertText", browsertest.Params{"text": name}, nil)
	}
	u.click("#add-tag")
	u.waitForStatus(status)
}

// agree answers the question that has that title.
func (u user) agree(title string) {
	u.t.Helper()
	u.waitForText("dialog", title)
	u.WaitFor(`document.querySelector("dialog").open`)
	u.press("agree")
}

func (u user) startOver() {
	u.t.Helper()
	u.press("start-over")
	u.agree("Start over?")
	u.waitForStatus("The old drawing is deleted.")
}

var keyCodes = map[string]int{"Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}

func (u user) key(action, key string) {
	text := map[string]string{"Enter": "\r", " ": " "}[key]
	u.Call("Input.dispatchKeyEvent", browsertest.Params{"type": action, "key": key, "windowsVirtualKeyCode": keyCodes[key], "text": text}, nil)
}

func (u user) typeKeys(keys ...string) {
	for _, key := range keys {
		u.key("keyDown", key)
		u.key("keyUp", key)
	}
}

// tabTo presses Tab until an element has the focus.
func (u user) tabTo(selector string) {
	u.t.Helper()
	for range 30 {
		if browsertest.Eval[bool](u.Tab, fmt.Sprintf(`document.activeElement.matches(%q)`, selector)) {
			return
		}
		u.typeKeys("Tab")
	}
	u.t.Fatalf("Tab does not reach %s", selector)
}

// holdStorage keeps IndexedDB busy, as a slow disk would, until release is called.
func (u user) holdStorage() (release func()) {
	u.withPages(`
		window.held = true;
		const hold = () => { if (held) pages.get(0).onsuccess = hold; };
		hold();`)
	return func() { u.Run("held = false") }
}

// withPages starts a transaction, with a script in which pages is the object store of the editor's database.
func (u user) withPages(script string) {
	u.t.Helper()
	u.Run(`new Promise(resolve => {
		indexedDB.open("daybook-sprites").onsuccess = ({target: {result: db}}) => {
			const pages = db.transaction("daybook_pages", "readwrite").objectStore("daybook_pages");` + script + `
			db.close();
			window.transactionDone = new Promise(done => pages.transaction.oncomplete = done);
			resolve();
		};
	})`)
}

func (u user) picture() string {
	return browsertest.Eval[string](u.Tab, `document.querySelector("#canvas").toDataURL()`)
}

func (u user) wantPicture(picture string) {
	u.t.Helper()
	if u.picture() != picture {
		u.t.Fatal("the canvas shows the wrong picture")
	}
}

func (u user) history() []string {
	return browsertest.Eval[[]string](u.Tab, `[...document.querySelectorAll("li")].map(
		row => [...row.querySelectorAll(".version, .summary, bdi")].map(part => part.textContent).join(" "))`)
}

func (u user) wantHistory(rows ...string) {
	u.t.Helper()
	u.waitUntilSaved()
	if diff := cmp.Diff(strings.Join(rows, "\n"), strings.Join(u.history(), "\n")); diff != "" {
		u.t.Fatalf("history (-want +got):\n%s", diff)
	}
}

func (u user) screenshot(name string) {
	if *screenshots == "" || u.inFirefox {
		return
	}
	var shot struct{ Data []byte }
	u.Call("Page.captureScreenshot", nil, &shot)
	if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), shot.Data, 0o644); err != nil {
		u.t.Fatal(err)
	}
}
