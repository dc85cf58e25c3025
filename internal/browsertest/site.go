package browsertest

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

//go:embed site.html
var sitePage []byte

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
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(sitePage) })
	mux.Handle("/program.wasm", http.FileServer(http.Dir(filepath.Dir(program))))
	mux.Handle("/wasm_exec.js", http.FileServer(http.Dir(filepath.Join(goCommand(root, "env", "GOROOT"), "lib", "wasm"))))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/"
}

// Exec runs the program of a page from [Serve] to its end, and returns what it printed and its exit status.
func (tab *Tab) Exec(args ...string) (output string, status int) {
	tab.t.Helper()
	result := Eval[struct {
		Output string
		Status int
	}](tab, tab.invocation(args))
	return result.Output, result.Status
}

// Launch starts the program of a page from [Serve].
func (tab *Tab) Launch(args ...string) {
	tab.t.Helper()
	tab.Run("void " + tab.invocation(args))
}

func (tab *Tab) invocation(args []string) string {
	list, err := json.Marshal(append([]string{"program"}, args...))
	must(tab.t, err)
	return "run(" + string(list) + ")"
}
