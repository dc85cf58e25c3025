//go:build unix

package docs

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/testrig/pgtest"
	"github.com/daybook/daybook/internal/testrig/testenv"
)

const (
	modulePath      = "github.com/daybook/daybook"
	tutorialAddress = "localhost:8080"

	// patience turns a hang into a failure.
	patience = 2 * time.Minute
)

var (
	// blockPattern matches a fenced block, with the prose that leads up to it.
	blockPattern     = regexp.MustCompile("(?ms)(.*?)^```(\\w+)\n(.*?)^```")
	fileNamePattern  = regexp.MustCompile("Save this as `(\\w+\\.go)`:\\s*$")
	partsLinePattern = regexp.MustCompile(`(?m)^var parts = .*\n`)
	promptPattern    = regexp.MustCompile(`(?m)^\$ `)
)

// TestTutorial does what the page tells its reader to do. A block's language says what it is:
//
//	go       a file to save, or a new line for the list of parts
//	console  commands, each followed by its output if the page shows that
//	text     what the running service prints next
//	sh       setting up, which needs the network or an account, and which newReader stands in for
func TestTutorial(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a program for each step")
	}
	t.Parallel()
	r := newReader(t)
	page := strings.ReplaceAll(read(tutorial), tutorialAddress, freeAddress(t))

	for _, block := range blockPattern.FindAllStringSubmatch(page, -1) {
		prose, language, text := block[1], block[2], block[3]
		if strings.Contains(strings.Join(strings.Fields(prose), " "), "Stop the service") {
			r.stopService()
		}
		switch language {
		case "go":
			r.edit(prose, text)
		case "console":
			for _, entry := range promptPattern.Split(text, -1)[1:] {
				command, output, _ := strings.Cut(entry, "\n")
				r.enter(command, output)
			}
		case "text":
			r.awaitService(text)
		case "sh":
			if strings.Contains(text, "SHOP_URL=") {
				r.env = append(r.env, "SHOP_URL="+pgtest.URL(t))
			}
		default:
			t.Fatalf("the test cannot follow a block of %s", language)
		}
	}
	if r.service == nil {
		t.Fatal("the tutorial ends with no service running")
	}
	r.stopService()
}

// reader follows the tutorial in a folder of its own.
type reader struct {
	t      *testing.T
	folder string
	bin    string
	env    []string

	service     *exec.Cmd // nil while it is stopped
	wantPrinted string    // all that the service should have printed since it started
}

// newReader makes a module that uses this checkout and its dependencies' versions, and so needs no network.
func newReader(t *testing.T) *reader {
	if _, err := exec.LookPath("curl"); err != nil {
		testenv.Missing(t, "the tutorial needs curl")
	}
	r := &reader{t: t, folder: t.TempDir(), bin: t.TempDir()}
	r.env = append(os.Environ(), "PATH="+r.bin+":"+os.Getenv("PATH"), "GOWORK=off", "no_proxy=*")

	checkout := must(filepath.Abs(".."))
	r.build(checkout, "daybook", "./cmd/daybook")
	r.env = append(r.env, "GOPROXY=off")
	r.save("go.mod", read("../go.mod"))
	r.save("go.sum", read("../go.sum"))
	r.run(r.folder, "go", "mod", "edit", "-module=shop", "-require="+modulePath+"@v0.0.0", "-replace="+modulePath+"="+checkout)
	return r
}

func freeAddress(t *testing.T) string {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func (r *reader) save(name, text string) {
	if err := os.WriteFile(filepath.Join(r.folder, name), []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (r *reader) edit(prose, code string) {
	name := fileNamePattern.FindStringSubmatch(prose)
	switch {
	case name != nil:
		r.save(name[1], code)
	case partsLinePattern.FindString(code) == code:
		r.save("main.go", partsLinePattern.ReplaceAllLiteralString(read(filepath.Join(r.folder, "main.go")), code))
	default:
		r.t.Fatalf("the page does not say where this goes:\n%s", code)
	}
}

// run runs a program to its end, and returns its standard output.
func (r *reader) run(folder, program string, args ...string) string {
	var stderr strings.Builder
	cmd := exec.CommandContext(r.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = folder, r.env, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// build leaves out the debugging information, which is most of the linker's work.
func (r *reader) build(folder, name, pkg string) {
	r.run(folder, "go", "build", raceFlag(), "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(r.bin, name), pkg)
}

func (r *reader) enter(command, want string) {
	if args, isService := strings.CutPrefix(command, "go run ."); isService {
		r.startService(args)
		r.awaitService(want)
		return
	}
	got := r.run(r.folder, "bash", "-o", "pipefail", "-c", command)
	if want != "" && got != want {
		r.t.Fatalf("%s printed\n%sand the page shows\n%s", command, got, want)
	}
}

// startService builds the service apart from running it, since go run would not pass a signal on.
func (r *reader) startService(args string) {
	r.stopService()
	r.build(r.folder, "shop", ".")
	stdout := must(os.Create(filepath.Join(r.bin, "stdout")))
	defer stdout.Close()

	service := exec.CommandContext(r.t.Context(), "bash", "-c", "exec shop"+args)
	service.Dir, service.Env, service.Stdout, service.Stderr = r.folder, r.env, stdout, r.t.Output()
	if err := service.Start(); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = service.Wait() }) // After a failure, the test's context kills it.
	r.service, r.wantPrinted = service, ""
}

func (r *reader) printed() string { return read(filepath.Join(r.bin, "stdout")) }

func (r *reader) awaitService(more string) {
	r.wantPrinted += more
	deadline := time.Now().Add(patience)
	for len(r.printed()) < len(r.wantPrinted) && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
	r.checkPrinted()
}

func (r *reader) checkPrinted() {
	if got := r.printed(); got != r.wantPrinted {
		r.t.Fatalf("the service printed\n%sand the page shows\n%s", got, r.wantPrinted)
	}
}

// stopService presses Ctrl-C.
func (r *reader) stopService() {
	if r.service == nil {
		return
	}
	if err := r.service.Process.Signal(syscall.SIGINT); err != nil {
		r.t.Fatal(err)
	}
	if err := r.service.Wait(); err != nil {
		r.t.Fatalf("the service did not stop cleanly: %v", err)
	}
	r.service = nil
	r.checkPrinted()
}
