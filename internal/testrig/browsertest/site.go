package browsertest

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

const sitePage = `<!doctype html><meta charset="utf-8"><script src="wasm_exec.js"></script><script src="site.js"></script>`

//go:embed site.js
var siteScript embed.FS

// Serve builds a Go program for the browser, and returns the loopback URL of a
// page that can run it. The arguments are the go command's, less -o, and are
// given in the root of Daybook's module. Each call makes a new origin.
func Serve(t *testing.T, verb string, args ...string) string {
	t.Helper()
	goCommand := func(dir string, args ...string) string {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = dir, append(os.Environ(), "GOOS=js", "GOARCH=wasm")
		var problems bytes.Buffer
		command.Stderr = &problems
		output, err := command.Output()
		if err != nil {
			t.Fatalf("go %s: %v\n%s", args, err, &problems)
		}
		return string(bytes.TrimSpace(output))
	}
	root := goCommand("", "list", "-m", "-f", "{{.Dir}}", "github.com/daybook/daybook")
	program := buildOnce(fmt.Sprint(verb, args), func() []byte {
		path := filepath.Join(t.TempDir(), "program.wasm")
		goCommand(root, append([]string{verb, "-o", path}, args...)...)
		content, err := os.ReadFile(path)
		must(t, err)
		return content
	})

	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, sitePage) })
	mux.Handle("/site.js", http.FileServerFS(siteScript))
	mux.HandleFunc("/program.wasm", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "program.wasm", started, bytes.NewReader(program))
	})
	mux.Handle("/wasm_exec.js", http.FileServer(http.Dir(filepath.Join(goCommand(root, "env", "GOROOT"), "lib", "wasm"))))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/"
}

var (
	started    = time.Now()
	programsMu sync.Mutex
	programs   = map[string][]byte{}
)

// buildOnce lets the tests of several browsers share a program, which is slow to link.
func buildOnce(name string, build func() []byte) []byte {
	programsMu.Lock()
	defer programsMu.Unlock()
	if programs[name] == nil {
		programs[name] = build()
	}
	return programs[name]
}

// Result is how a program ended.
type Result struct {
	Output string
	Status int
}

// Exec runs the program of a page from [Serve] to its end.
func (tab *Tab) Exec(args ...string) Result {
	tab.t.Helper()
	tab.Run("window.ended = run(" + tab.argv(args) + "); undefined")
	// On a busy machine the program may take long. It has hung only if it stops printing.
	for printed := -1; ; {
		result := Eval[*Result](tab, `Promise.race([ended, new Promise(resolve => setTimeout(resolve, 240_000, null))])`)
		if result != nil {
			return *result
		}
		output := Eval[string](tab, "output")
		if len(output) == printed {
			tab.t.Fatalf("the program hangs. Its output ends:\n%s", output[max(0, len(output)-4000):])
		}
		printed = len(output)
	}
}

// ExecInWorker is [Tab.Exec] in a new Web Worker.
func (tab *Tab) ExecInWorker(args ...string) Result {
	tab.t.Helper()
	return Eval[Result](tab, "runInWorker("+tab.argv(args)+")")
}

// Launch starts the program of a page from [Serve]. The page's variable output holds what it has printed.
func (tab *Tab) Launch(args ...string) {
	tab.t.Helper()
	tab.Run("void run(" + tab.argv(args) + ")")
}

func (tab *Tab) argv(args []string) string {
	list, err := json.Marshal(append([]string{"program"}, args...))
	must(tab.t, err)
	return string(list)
}
