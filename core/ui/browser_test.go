package ui_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook/core/ui"
	"github.com/daybook/daybook/internal/testrig/browsertest"
)

func TestInChromium(t *testing.T) {
	browser := browsertest.Chromium.Start(t)
	db := openDB(t, "memory:")
	store := fillLog(t, db)
	fillLedger(t, db)

	// It is mounted below the root, as in a service.
	var away atomic.Bool
	mounted := http.StripPrefix("/admin/daybook", newHandler(t, db, ui.Options{}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if away.Load() {
			http.Error(w, "away", http.StatusBadGateway)
			return
		}
		mounted.ServeHTTP(w, r)
	}))
	defer server.Close()
	root := server.URL + "/admin/daybook/"
	page := browser.Open(t, root)
	visit := func(tab *browsertest.Tab, view string) {
		tab.Replace(func() { tab.Call("Page.navigate", browsertest.Params{"url": root + view}, nil) })
	}

	t.Run("every view fits a desktop and a phone, in light and dark", func(t *testing.T) {
		tab := page.For(t)
		for _, screen := range []struct {
			width              int
			scheme, background string
		}{{1280, "light", "rgb(246, 245, 241)"}, {360, "dark", "rgb(21, 24, 27)"}} {
			tab.Call("Emulation.setDeviceMetricsOverride", browsertest.Params{"width": screen.width, "height": 800, "deviceScaleFactor": 1, "mobile": false}, nil)
			tab.Call("Emulation.setEmulatedMedia", browsertest.Params{"features": []browsertest.Params{{"name": "prefers-color-scheme", "value": screen.scheme}}}, nil)
			for view, phrases := range sampleViews {
				visit(tab, view)
				wantText(t, view, browsertest.Eval[string](tab, "document.body.innerText"), phrases...)
				got := browsertest.Eval[string](tab, `[
					getComputedStyle(document.body).backgroundColor, document.documentElement.scrollWidth <= innerWidth, document.images.length].join()`)
				if want := screen.background + ",true,0"; got != want {
					t.Errorf("/%s at %d pixels: its background, whether it fits, and its images are %s, want %s", view, screen.width, got, want)
				}
			}
		}
	})

	t.Run("the keyboard reaches the filters and the links", func(t *testing.T) {
		tab := page.For(t)
		press := func(key string, code int, text string) {
			for _, kind := range []string{"keyDown", "keyUp"} {
				tab.Call("Input.dispatchKeyEvent", browsertest.Params{"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}, nil)
			}
		}
		enter := func() { press("Enter", 13, "\r") }
		tabTo := func(selector string) {
			for range 30 {
				press("Tab", 9, "")
				if browsertest.Eval[bool](tab, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
					return
				}
			}
			t.Fatalf("Tab never reached %s", selector)
		}
		visit(tab, "events")
		tabTo("summary")
		enter()
		tabTo("[name=asset]")
		tab.Call("Input.insertText", browsertest.Params{"text": awkward}, nil)
		tab.Replace(enter)
		tabTo("a[href^=asset]")
		tab.Replace(enter)
		wantText(t, "asset", browsertest.Eval[string](tab, "document.body.innerText"), "Asset "+awkwardShown, "v1")
	})

	t.Run("the live tail adds what matches, and outlasts an outage", func(t *testing.T) {
		tab := page.For(t)
		const ids = `[...document.querySelectorAll("tbody td:first-child")].map(cell => cell.textContent).join()`
		visit(tab, "events?type=live&live=1")
		ok(t, errorOf(store.Append(t.Context(), input("a", "live"))))
		tab.WaitFor(ids + ` === "67"`)

		away.Store(true)
		tab.WaitFor(`document.getElementById("status").textContent.includes("Trying again")`)
		for _, eventType := range []string{"other", "live" + awkward} {
			ok(t, errorOf(store.Append(t.Context(), input("a", eventType))))
		}
		away.Store(false)
		tab.WaitFor(ids + ` === "69,67"`)
		text := browsertest.Eval[string](tab, "document.body.innerText")
		wantText(t, "events", text, "live"+awkwardShown)
		if strings.Contains(text, "No event matches") {
			t.Error("the page still says that nothing matches")
		}
	})
}
