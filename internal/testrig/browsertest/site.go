package browsertest

import (
	"bytes"
	"embed"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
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
	program := filepath.Join(t.TempDir(), "program.wasm")
	root := goCommand("", "list", "-m", "-f", "{{.Dir}}", "github.com/daybook/daybook")
	goCommand(root, append([]string{verb, "-o", program}, args...)...)

	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, sitePage) })
	mux.Handle("/site.js", http.FileServerFS(siteScript))
	mux.Handle("/program.wasm", http.FileServer(http.Dir(filepath.Dir(program))))
	mux.Handle("/wasm_exec.js", http.FileServer(http.Dir(filepath.Join(goCommand(root, "env", "GOROOT"), "lib", "wasm"))))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/"
}

// Result is how a program ended.
type Result struct {
	Output string
	Status int
}

// Exec runs the program of a page from [Serve] to its end.
func (tab *Tab) Exec(args ...string) Result {
	tab.t.Helper()
	return Eval[Result](tab, "run("+tab.argv(args)+")")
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
