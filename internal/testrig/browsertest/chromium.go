// Package browsertest drives headless Chromium for tests, over the DevTools
// protocol on a pipe: no port is opened, and the browser ends with its parent.
package browsertest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/testrig/testenv"
)

// PathVariable names the browser's executable, where it is not on PATH.
const PathVariable = "DAYBOOK_TEST_CHROMIUM"

// callTimeout turns a hang into a failure.
const callTimeout = 8 * time.Minute

// Find returns the browser's executable, or why there is none.
func Find() (string, error) {
	if runtime.GOOS == "windows" {
		return "", errors.New("the pipe to Chromium needs Unix")
	}
	if path := os.Getenv(PathVariable); path != "" {
		return path, nil
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("no chromium on PATH, and %s is not set", PathVariable)
}

// Browser is a running Chromium with a profile of its own. It serves one goroutine at a time.
type Browser struct {
	path, dir string

	process           *exec.Cmd
	commands, replies *os.File
	messages          *bufio.Reader
	lastID            int
}

// Start starts a browser that stops with the test. Without one the test is skipped, or under CI=true fails.
func Start(t *testing.T) *Browser {
	t.Helper()
	path, err := Find()
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	// Not t.TempDir: Chromium puts a socket here, whose path must be short.
	dir, err := os.MkdirTemp("", "daybook-chromium")
	must(t, err)
	b := &Browser{path: path, dir: dir}
	t.Cleanup(func() {
		b.stop()
		must(t, os.RemoveAll(dir))
	})
	b.start(t)
	return b
}

func (b *Browser) start(t *testing.T) {
	t.Helper()
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
		// Tests run in tabs that are not in front.
		"--disable-background-timer-throttling", "--disable-renderer-backgrounding",
		"--remote-debugging-pipe", "--user-data-dir=" + filepath.Join(b.dir, "profile"),
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // It does not start as root otherwise.
	}
	log, err := os.Create(b.logPath())
	must(t, err)
	defer log.Close()
	theirCommands, commands, err := os.Pipe()
	must(t, err)
	defer theirCommands.Close()
	replies, theirReplies, err := os.Pipe()
	must(t, err)
	defer theirReplies.Close()

	process := exec.Command(b.path, append(flags, "about:blank")...)
	process.Env = append(os.Environ(), "TMPDIR="+b.dir, "XDG_CONFIG_HOME="+b.dir, "XDG_CACHE_HOME="+b.dir)
	process.Stderr, process.ExtraFiles = log, []*os.File{theirCommands, theirReplies}
	inOwnGroup(process)
	must(t, process.Start())
	b.process, b.commands, b.replies, b.messages = process, commands, replies, bufio.NewReader(replies)
}

func (b *Browser) logPath() string { return filepath.Join(b.dir, "log") }

// stop kills the browser and all its processes, which get no chance to save anything.
func (b *Browser) stop() {
	if b.process != nil {
		killGroup(b.process)
		_ = b.process.Wait() // It was killed.
		b.commands.Close()
		b.replies.Close()
		b.process = nil
	}
}

// Crash kills the browser, and starts it again on the same profile with no tabs.
func (b *Browser) Crash(t *testing.T) {
	t.Helper()
	b.stop()
	b.start(t)
}

// Params are the arguments of a DevTools command.
type Params map[string]any

// call sends a command to a tab's session, or for "" to the browser, and decodes its result unless that is nil.
func (b *Browser) call(session, method string, params Params, result any) error {
	b.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  Params `json:"params,omitempty"`
	}{b.lastID, session, method, params})
	if err != nil {
		return err
	}
	if _, err := b.commands.Write(append(command, 0)); err != nil {
		return b.died(err)
	}
	if err := b.replies.SetReadDeadline(time.Now().Add(callTimeout)); err != nil {
		return err
	}
	for {
		text, err := b.messages.ReadBytes(0)
		if err != nil {
			return b.died(err)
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
			return b.died(errors.New("the tab crashed"))
		case message.ID != b.lastID: // an event
		case message.Error != nil:
			return fmt.Errorf("%s: %s", method, message.Error.Message)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(message.Result, result)
		}
	}
}

func (b *Browser) died(cause error) error {
	log, _ := os.ReadFile(b.logPath())
	return fmt.Errorf("no answer from Chromium: %w; its log ends:\n%s", cause, log[max(0, len(log)-2000):])
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
