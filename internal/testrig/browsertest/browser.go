// Package browsertest drives headless Chromium and Firefox for tests. Neither
// can look up a host name, so they reach only the tests' servers on loopback.
package browsertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/testrig/testenv"
)

// callTimeout turns a hang into a failure.
const callTimeout = 8 * time.Minute

// Kind is a make of browser.
type Kind struct {
	pathVariable string   // names the executable, where it is not on PATH
	executables  []string // its names on PATH
	launch       func(b *Browser) (protocol, error)
}

// protocol is a connection to a running browser. A tab is named by the handle that openTab returns.
type protocol interface {
	openTab() (handle string, err error)
	closeTab(handle string) error
	navigate(handle, url string) error
	call(handle, method string, params Params, result any) error
	// eval returns the JSON of an expression's awaited value, or nothing for undefined.
	eval(handle, expression string) ([]byte, error)
	close()
}

// Find returns the browser's executable, or why there is none.
func (k Kind) Find() (string, error) {
	if runtime.GOOS == "windows" {
		return "", fmt.Errorf("driving %s needs Unix", k.executables[0])
	}
	if path := os.Getenv(k.pathVariable); path != "" {
		return path, nil
	}
	for _, name := range k.executables {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("no %s on PATH, and %s is not set", k.executables[0], k.pathVariable)
}

// Browser is a running browser with a profile of its own. It serves one goroutine at a time.
type Browser struct {
	kind      Kind
	path, dir string
	process   *exec.Cmd
	protocol  protocol
}

// Start starts a browser that stops with the test. Without one the test is skipped, or under CI=true fails.
func (k Kind) Start(t *testing.T) *Browser {
	t.Helper()
	path, err := k.Find()
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	// Not t.TempDir: Chromium puts a socket here, whose path must be short.
	dir, err := os.MkdirTemp("", "daybook-browser")
	must(t, err)
	b := &Browser{kind: k, path: path, dir: dir}
	t.Cleanup(func() {
		b.stop()
		must(t, os.RemoveAll(dir))
	})
	b.start(t)
	return b
}

func (b *Browser) start(t *testing.T) {
	t.Helper()
	connection, err := b.kind.launch(b)
	must(t, err)
	b.protocol = connection
}

// spawn starts the browser's process, which keeps all of its files in b.dir.
func (b *Browser) spawn(args []string, extraFiles ...*os.File) error {
	log, err := os.Create(b.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	process := exec.Command(b.path, args...)
	process.Env = append(os.Environ(), "HOME="+b.dir, "TMPDIR="+b.dir, "XDG_CONFIG_HOME="+b.dir, "XDG_CACHE_HOME="+b.dir)
	process.Stdout, process.Stderr, process.ExtraFiles = log, log, extraFiles
	inOwnGroup(process)
	if err := process.Start(); err != nil {
		return err
	}
	b.process = process
	return nil
}

func (b *Browser) logPath() string { return filepath.Join(b.dir, "log") }

func (b *Browser) profile() string { return filepath.Join(b.dir, "profile") }

// stop kills the browser and all its processes, which get no chance to save anything.
func (b *Browser) stop() {
	if b.process != nil {
		killGroup(b.process)
		_ = b.process.Wait() // It was killed.
		b.process = nil
	}
	if b.protocol != nil {
		b.protocol.close()
	}
}

// Crash kills the browser, and starts it again on the same profile with no tabs.
func (b *Browser) Crash(t *testing.T) {
	t.Helper()
	b.stop()
	b.start(t)
}

func (b *Browser) died(cause error) error {
	log, _ := os.ReadFile(b.logPath())
	return fmt.Errorf("no answer from %s: %w; its log ends:\n%s", b.path, cause, log[max(0, len(log)-2000):])
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
