package browsertest

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

// Tab is one page of a Browser. Its methods fail the test that opened it.
type Tab struct {
	t               *testing.T
	browser         *Browser
	target, session string
}

// Open loads url in a new tab, which is closed with the test.
func (b *Browser) Open(t *testing.T, url string) *Tab {
	t.Helper()
	var ids struct{ TargetID, SessionID string }
	must(t, b.call("", "Target.createTarget", Params{"url": "about:blank"}, &ids))
	must(t, b.call("", "Target.attachToTarget", Params{"targetId": ids.TargetID, "flatten": true}, &ids))
	tab := &Tab{t: t, browser: b, target: ids.TargetID, session: ids.SessionID}
	t.Cleanup(tab.Close)
	tab.Replace(func() { tab.Call("Page.navigate", Params{"url": url}, nil) })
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
	_ = tab.browser.call("", "Target.closeTarget", Params{"targetId": tab.target}, nil)
}

// Call sends a DevTools command, and decodes its result unless that is nil.
func (tab *Tab) Call(method string, params Params, result any) {
	tab.t.Helper()
	must(tab.t, tab.browser.call(tab.session, method, params, result))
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
	var reply struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	err := tab.browser.call(tab.session, "Runtime.evaluate", Params{"expression": expression, "awaitPromise": true, "returnByValue": true}, &reply)
	switch {
	case err != nil:
		return err
	case reply.ExceptionDetails != nil:
		return fmt.Errorf("%s threw %s", expression, reply.ExceptionDetails)
	case reply.Result.Value == nil:
		return nil
	}
	return json.Unmarshal(reply.Result.Value, value)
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
	tab.Replace(func() { tab.Call("Page.reload", nil, nil) })
}
