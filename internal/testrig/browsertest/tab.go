package browsertest

import (
	"encoding/json"
	"testing"
	"time"
)

// Tab is one page of a Browser. Its methods fail the test that opened it.
type Tab struct {
	t        *testing.T
	protocol protocol
	handle   string
}

// Open loads url in a new tab, which is closed with the test.
func (b *Browser) Open(t *testing.T, url string) *Tab {
	t.Helper()
	handle, err := b.protocol.openTab()
	must(t, err)
	tab := &Tab{t: t, protocol: b.protocol, handle: handle}
	t.Cleanup(tab.Close)
	tab.Replace(func() { must(t, tab.protocol.navigate(tab.handle, url)) })
	return tab
}

// For returns the same page, with methods that fail t instead.
func (tab *Tab) For(t *testing.T) *Tab {
	lent := *tab
	lent.t = t
	return &lent
}

// Close closes the tab, if it is still there.
func (tab *Tab) Close() {
	_ = tab.protocol.closeTab(tab.handle)
}

// Call sends Chromium a DevTools command, or Firefox one of Marionette's, and decodes its result unless that is nil.
func (tab *Tab) Call(method string, params Params, result any) {
	tab.t.Helper()
	must(tab.t, tab.protocol.call(tab.handle, method, params, result))
}

// Eval returns the value of a JavaScript expression, awaiting it if it is a promise.
func Eval[T any](tab *Tab, expression string) T {
	tab.t.Helper()
	var value T
	must(tab.t, tab.eval(expression, &value))
	return value
}

// Run evaluates an expression for its effect.
func (tab *Tab) Run(expression string) {
	tab.t.Helper()
	Eval[json.RawMessage](tab, expression)
}

func (tab *Tab) eval(expression string, value any) error {
	text, err := tab.protocol.eval(tab.handle, expression)
	if err != nil || len(text) == 0 {
		return err
	}
	return json.Unmarshal(text, value)
}

// WaitFor returns once an expression is truthy. The page may navigate meanwhile.
func (tab *Tab) WaitFor(condition string) {
	tab.t.Helper()
	var err error
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(30 * time.Millisecond) {
		var met bool
		if err = tab.eval("Boolean("+condition+")", &met); met {
			return
		}
	}
	tab.t.Fatalf("%s never held (last error: %v); the page says:\n%s", condition, err, Eval[string](tab, `document.body.innerText + (window.output ?? "")`))
}

// Replace calls leave, which makes the tab leave its page, and waits for the next one to load.
func (tab *Tab) Replace(leave func()) {
	tab.t.Helper()
	tab.Run("window.isPreviousPage = true")
	leave()
	tab.WaitFor(`!window.isPreviousPage && document.readyState === "complete"`)
}

// Reload loads the tab's page again.
func (tab *Tab) Reload() {
	tab.t.Helper()
	tab.Replace(func() { tab.Run("void setTimeout(() => location.reload())") })
}
