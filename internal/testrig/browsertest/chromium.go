package browsertest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

// Chromium is driven over the DevTools protocol on a pipe: no port is opened, and the browser ends with its parent.
var Chromium = Kind{
	pathVariable: "DAYBOOK_TEST_CHROMIUM",
	executables:  []string{"chromium", "chromium-browser", "google-chrome"},
	launch:       launchChromium,
}

// devTools names a tab by the ID of its session.
type devTools struct {
	browser           *Browser
	commands, replies *os.File
	messages          *bufio.Reader
	lastID            int
	targets           map[string]string // by session
}

func launchChromium(b *Browser) (protocol, error) {
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
		// Tests run in tabs that are not in front.
		"--disable-background-timer-throttling", "--disable-renderer-backgrounding",
		"--remote-debugging-pipe", "--user-data-dir=" + b.profile(),
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // It does not start as root otherwise.
	}
	theirCommands, commands, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirCommands.Close()
	replies, theirReplies, err := os.Pipe()
	if err != nil {
		commands.Close()
		return nil, err
	}
	defer theirReplies.Close()

	d := &devTools{browser: b, commands: commands, replies: replies, messages: bufio.NewReader(replies), targets: map[string]string{}}
	if err := b.spawn(append(flags, "about:blank"), theirCommands, theirReplies); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *devTools) close() {
	d.commands.Close()
	d.replies.Close()
}

func (d *devTools) openTab() (string, error) {
	var ids struct{ TargetID, SessionID string }
	if err := d.call("", "Target.createTarget", Params{"url": "about:blank"}, &ids); err != nil {
		return "", err
	}
	err := d.call("", "Target.attachToTarget", Params{"targetId": ids.TargetID, "flatten": true}, &ids)
	d.targets[ids.SessionID] = ids.TargetID
	return ids.SessionID, err
}

func (d *devTools) closeTab(session string) error {
	return d.call("", "Target.closeTarget", Params{"targetId": d.targets[session]}, nil)
}

func (d *devTools) navigate(session, url string) error {
	return d.call(session, "Page.navigate", Params{"url": url}, nil)
}

func (d *devTools) eval(session, expression string) ([]byte, error) {
	var reply struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	err := d.call(session, "Runtime.evaluate", Params{"expression": expression, "awaitPromise": true, "returnByValue": true}, &reply)
	if err == nil && reply.ExceptionDetails != nil {
		err = fmt.Errorf("%s threw %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value, err
}

// Params are the arguments of a command to a browser.
type Params map[string]any

// call sends a command to a tab's session, or for "" to the browser, and decodes its result unless that is nil.
func (d *devTools) call(session, method string, params Params, result any) error {
	d.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  Params `json:"params,omitempty"`
	}{d.lastID, session, method, params})
	if err != nil {
		return err
	}
	if _, err := d.commands.Write(append(command, 0)); err != nil {
		return d.browser.died(err)
	}
	if err := d.replies.SetReadDeadline(time.Now().Add(callTimeout)); err != nil {
		return err
	}
	for {
		text, err := d.messages.ReadBytes(0)
		if err != nil {
			return d.browser.died(err)
		}
		var message struct {
			ID                int
			SessionID, Method string
			Result            json.RawMessage
			Error             *struct{ Message string }
		}
		switch err := json.Unmarshal(text[:len(text)-1], &message); {
		case err != nil:
			return err
		case message.Method == "Inspector.targetCrashed" && message.SessionID == session:
			return d.browser.died(errors.New("the tab crashed"))
		case message.ID != d.lastID: // an event
		case message.Error != nil:
			return fmt.Errorf("%s: %s", method, message.Error.Message)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(message.Result, result)
		}
	}
}
