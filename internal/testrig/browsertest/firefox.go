package browsertest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Firefox is driven over Marionette, its own protocol, on a loopback port that it chooses.
var Firefox = FirefoxWith("")

// Under Marionette, Firefox also turns off its updates, telemetry and first-run pages.
const firefoxPreferences = `
user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("dom.min_background_timeout_value", 4);
user_pref("dom.timeout.enable_budget_timer_throttling", false);
`

// FirefoxWith returns a Firefox that has these lines in its user.js.
func FirefoxWith(preferences string) Kind {
	return Kind{
		pathVariable: "DAYBOOK_TEST_FIREFOX",
		executables:  []string{"firefox", "firefox-esr"},
		launch:       func(b *Browser) (protocol, error) { return launchFirefox(b, firefoxPreferences+preferences) },
	}
}

// marionette follows https://firefox-source-docs.mozilla.org/testing/marionette/Protocol.html.
type marionette struct {
	browser  *Browser
	conn     net.Conn
	messages *bufio.Reader
	lastID   int
	firstTab string // stays open, since a command needs a current tab
	current  string
}

func launchFirefox(b *Browser, preferences string) (protocol, error) {
	if err := os.MkdirAll(b.profile(), 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(b.profile(), "user.js"), []byte(preferences), 0o600); err != nil {
		return nil, err
	}
	portFile := filepath.Join(b.profile(), "MarionetteActivePort")
	if err := os.RemoveAll(portFile); err != nil { // A crash leaves it behind.
		return nil, err
	}
	if err := b.spawn([]string{"--headless", "--marionette", "--no-remote", "--profile", b.profile(), "about:blank"}); err != nil {
		return nil, err
	}
	conn, err := backoff.Retry(context.Background(), func() (net.Conn, error) {
		port, err := os.ReadFile(portFile)
		if err != nil {
			return nil, err
		}
		return net.Dial("tcp", "127.0.0.1:"+strings.TrimSpace(string(port)))
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(3*time.Minute))
	if err != nil {
		return nil, b.died(err)
	}
	m := &marionette{browser: b, conn: conn, messages: bufio.NewReader(conn)}
	if err := m.startSession(); err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

func (m *marionette) startSession() error {
	if _, err := m.receive(); err != nil { // the greeting
		return err
	}
	if err := m.send("WebDriver:NewSession", Params{"timeouts": Params{"script": callTimeout.Milliseconds()}}, nil); err != nil {
		return err
	}
	var handle struct{ Value string }
	err := m.send("WebDriver:GetWindowHandle", Params{}, &handle)
	m.firstTab, m.current = handle.Value, handle.Value
	return err
}

// receive reads a message, which is its length, a colon and JSON.
func (m *marionette) receive() ([]byte, error) {
	if err := m.conn.SetReadDeadline(time.Now().Add(callTimeout)); err != nil {
		return nil, err
	}
	var length int
	if _, err := fmt.Fscanf(m.messages, "%d:", &length); err != nil {
		return nil, m.browser.died(err)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(m.messages, text); err != nil {
		return nil, m.browser.died(err)
	}
	return text, nil
}

// send sends a command, and decodes its result unless that is nil.
func (m *marionette) send(method string, params Params, result any) error {
	m.lastID++
	command, err := json.Marshal([]any{0, m.lastID, method, params})
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(m.conn, "%d:%s", len(command), command); err != nil {
		return m.browser.died(err)
	}
	text, err := m.receive()
	if err != nil {
		return err
	}
	var reply [4]json.RawMessage // type, ID, error, result
	if err := json.Unmarshal(text, &reply); err != nil {
		return err
	}
	if string(reply[2]) != "null" {
		return fmt.Errorf("%s: %s", method, reply[2])
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(reply[3], result)
}

func (m *marionette) call(handle, method string, params Params, result any) error {
	if m.current != handle {
		if err := m.send("WebDriver:SwitchToWindow", Params{"handle": handle}, nil); err != nil {
			return err
		}
		m.current = handle
	}
	return m.send(method, params, result)
}

func (m *marionette) openTab() (string, error) {
	var tab struct{ Handle string }
	err := m.call(m.firstTab, "WebDriver:NewWindow", Params{"type": "tab"}, &tab)
	return tab.Handle, err
}

func (m *marionette) closeTab(handle string) error {
	return m.call(handle, "WebDriver:CloseWindow", Params{}, nil)
}

func (m *marionette) navigate(handle, url string) error {
	return m.call(handle, "WebDriver:Navigate", Params{"url": url}, nil)
}

func (m *marionette) eval(handle, expression string) ([]byte, error) {
	// The script runs in a sandbox. Only the page's own eval sees the page's variables.
	value, err := m.execute(handle, "window.eval(arguments[0])", expression)
	if err != nil && strings.Contains(err.Error(), "blocked by CSP") {
		// On a page that forbids eval, it has to be one expression, and can use only what the sandbox sees.
		return m.execute(handle, expression)
	}
	return value, err
}

func (m *marionette) execute(handle, expression string, args ...string) ([]byte, error) {
	script := `return Promise.resolve(` + expression + `).then(value => JSON.stringify(value) ?? "")`
	var reply struct{ Value string }
	err := m.call(handle, "WebDriver:ExecuteScript", Params{"script": script, "args": append([]string{}, args...)}, &reply)
	return []byte(reply.Value), err
}

func (m *marionette) close() { m.conn.Close() }
