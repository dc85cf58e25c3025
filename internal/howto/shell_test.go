//go:build unix

package howto

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/testrig/testenv"
)

const root = "../.."

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// steps returns the one block of shell commands in a page of the manual that has every one of these words.
func steps(t *testing.T, page string, words ...string) string {
	t.Helper()
	var found []string
	for _, match := range shellBlock.FindAllStringSubmatch(readFile(t, filepath.Join(root, page)), -1) {
		isMissing := func(word string) bool { return !strings.Contains(match[1], word) }
		if !slices.ContainsFunc(words, isMissing) {
			found = append(found, match[1])
		}
	}
	if len(found) != 1 {
		t.Fatalf("%s has %d blocks of commands with %q, want one", page, len(found), words)
	}
	return found[0]
}

// shell is a user's terminal, in a folder of its own.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// newShell puts the folder bin first on PATH.
func newShell(t *testing.T, bin string) *shell {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "CLOUDFLARE_") || strings.HasPrefix(variable, "CF_") || strings.HasPrefix(variable, "GOOSE_")
	})
	env = append(env, "PATH="+bin+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	return &shell{t: t, dir: t.TempDir(), env: env}
}

func (sh *shell) export(variables ...string) { sh.env = append(sh.env, variables...) }

func (sh *shell) command(script string) *exec.Cmd {
	command := exec.CommandContext(sh.t.Context(), "sh", "-ec", script)
	command.Dir, command.Env = sh.dir, sh.env
	return command
}

// run returns what a script prints. Every command in it must succeed.
func (sh *shell) run(script string) string {
	sh.t.Helper()
	output, err := sh.command(script).CombinedOutput()
	if err != nil {
		sh.t.Fatalf("%s\n%v:\n%s", script, err, output)
	}
	return string(output)
}

func (sh *shell) write(name, content string) {
	sh.t.Helper()
	path := filepath.Join(sh.dir, name)
	ok(sh.t, os.MkdirAll(filepath.Dir(path), 0o755))
	ok(sh.t, os.WriteFile(path, []byte(content), 0o644))
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testenv.Missing(t, "no "+program+" on PATH")
	}
}

// raceFlag makes a build share what was compiled for this test.
func raceFlag() string {
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return "-race"
	}
	return "-race=false"
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	ok(t, err)
	return string(content)
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
