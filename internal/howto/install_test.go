//go:build unix

package howto

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/daybook/daybook"

// contribOutput is part of what each contrib module's program in testdata prints.
var contribOutput = map[string]string{
	"otel":   "appended version 1",
	"stripe": "the PaymentIntent is unknown",
}

// TestInstall fetches the last commit as a user would, so the replace directives
// in the modules' go.mod files do not count. Git finds a local copy in place of the real host.
func TestInstall(t *testing.T) {
	t.Parallel()
	repository := cloneCheckout(t)
	bin := t.TempDir()
	newUser := func(t *testing.T) *shell {
		sh := newShell(t, bin)
		sh.export(
			"GOBIN="+bin, "GOWORK=off", "GOPRIVATE="+module, "GOFLAGS="+os.Getenv("GOFLAGS")+" "+raceFlag(),
			"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		)
		return sh
	}

	t.Run("the command line", func(t *testing.T) {
		sh := newUser(t)
		sh.export("DAYBOOK_DB=daybook.db")
		wantOutput(t, sh.run(steps(t, "docs/cli.md", "go install")), `"assetId":"order-17"`)
	})
	t.Run("the library", func(t *testing.T) {
		wantOutput(t, runWith(newUser(t), module, root+"/examples/quickstart/main.go"), "compacted: 1 removed")
	})

	modules, err := filepath.Glob(root + "/contrib/*/go.mod")
	ok(t, err)
	if len(modules) != len(contribOutput) {
		t.Fatalf("each of %v needs a program in testdata, and an entry in contribOutput", modules)
	}
	// If one of these does not compile, the module requires too old a Daybook. See docs/testing.md.
	for name, want := range contribOutput {
		t.Run("contrib/"+name, func(t *testing.T) {
			needRequiredCommit(t, repository, name)
			wantOutput(t, runWith(newUser(t), module+"/contrib/"+name, "testdata/"+name+"/main.go"), want)
		})
	}
}

// cloneCheckout skips the test, even under CI=true, in a copy of the source that lacks its history.
func cloneCheckout(t *testing.T) string {
	t.Helper()
	isShallow, err := exec.Command("git", "rev-parse", "--is-shallow-repository").Output()
	if _, missing := os.Stat(root + "/.git"); missing != nil || err != nil || strings.TrimSpace(string(isShallow)) != "false" {
		t.Skip("this needs a git checkout with its history")
	}
	checkout, err := filepath.Abs(root)
	ok(t, err)
	sh := newShell(t, t.TempDir())
	sh.export("CHECKOUT=" + checkout)
	sh.run(`git init --quiet --bare --initial-branch=main .
		git fetch --quiet "$CHECKOUT" HEAD:main`)
	return sh.dir
}

// needRequiredCommit skips the test in a fork or a squashed copy, whose history lacks the Daybook that a contrib module requires.
func needRequiredCommit(t *testing.T, repository, name string) {
	t.Helper()
	pseudoVersion := regexp.MustCompile(regexp.QuoteMeta(module) + ` v\S+-([0-9a-f]{12})\n`)
	match := pseudoVersion.FindStringSubmatch(readFile(t, root+"/contrib/"+name+"/go.mod"))
	if match != nil && exec.Command("git", "-C", repository, "cat-file", "-e", match[1]).Run() != nil {
		t.Skipf("contrib/%s requires the commit %s, which is not in this history; see docs/testing.md", name, match[1])
	}
}

// runWith fetches one module into a new one, and runs a program there.
func runWith(sh *shell, module, program string) string {
	sh.t.Helper()
	sh.run("go mod init example.com/shop; go get " + module)
	sh.write("main.go", readFile(sh.t, program))
	return sh.run("go mod tidy; go run .")
}

func wantOutput(t *testing.T, output, part string) {
	t.Helper()
	if !strings.Contains(output, part) {
		t.Fatalf("the output lacks %q:\n%s", part, output)
	}
}
