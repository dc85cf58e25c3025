package main

import (
	"net/http"
	"testing"

	"github.com/daybook/daybook/internal/testrig/browsertest"
)

// drawInFirefox runs the broadest case. Those of touch, phones and slow links need Chromium's emulation.
func drawInFirefox(t *testing.T, site http.Handler) {
	u := user{t: t, browser: browsertest.Firefox.Start(t), inFirefox: true, site: site}.visit(site)
	u.waitForEditor()
	drawAndStartOver(u)
}

// act sends Firefox WebDriver's actions, which the page cannot tell from a user's.
func (u user) act(device string, actions ...browsertest.Params) {
	source := browsertest.Params{"type": device, "id": device, "actions": actions}
	u.Call("WebDriver:PerformActions", browsertest.Params{"actions": []browsertest.Params{source}}, nil)
}

func (u user) mouseInFirefox(action string, at point) {
	move := browsertest.Params{"type": "pointerMove", "x": int(at.X), "y": int(at.Y)}
	switch action {
	case "mousePressed":
		u.act("pointer", move, browsertest.Params{"type": "pointerDown", "button": 0})
	case "mouseMoved":
		u.act("pointer", move)
	case "mouseReleased":
		u.act("pointer", browsertest.Params{"type": "pointerUp", "button": 0})
	}
}

func (u user) typeInFirefox(text string) {
	var keys []browsertest.Params
	for _, letter := range text {
		keys = append(keys, browsertest.Params{"type": "keyDown", "value": string(letter)})
		keys = append(keys, browsertest.Params{"type": "keyUp", "value": string(letter)})
	}
	u.act("key", keys...)
}
