// Package docs holds the manual. Its tests keep the manual's code and links true.
package docs

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

const tutorial = "tutorial.md"

var (
	goBlockPattern = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	linkPattern    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	headingPattern = regexp.MustCompile(`(?m)^#+ (.*)`)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func pages() []string {
	return append(must(filepath.Glob("*.md")), "../README.md", "../CONTRIBUTING.md")
}

func withoutLayout(code string) string { return strings.Join(strings.Fields(code), " ") }

// raceFlag is the test's own, so that a build finds the SQLite engine already compiled.
func raceFlag() string {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return "-race"
	}
	return "-race=false"
}

// A block is a whole program, which is compiled here, or an excerpt of a file that the tests compile.
func TestCodeCompiles(t *testing.T) {
	var sources []string
	if err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") {
			sources = append(sources, withoutLayout(read(path)))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	programs := 0
	for _, page := range pages() {
		if page == tutorial {
			continue // TestTutorial builds its files together.
		}
		for _, block := range goBlockPattern.FindAllStringSubmatch(read(page), -1) {
			code := block[1]
			if !strings.HasPrefix(code, "package main") {
				if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, withoutLayout(code)) }) {
					t.Errorf("%s has code that is in no Go file:\n%s", page, code)
				}
				continue
			}
			programs++
			file := filepath.Join(t.TempDir(), "main.go")
			if err := os.WriteFile(file, []byte(code), 0o600); err != nil {
				t.Fatal(err)
			}
			if output, err := exec.CommandContext(t.Context(), "go", "build", raceFlag(), "-o", os.DevNull, file).CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", page, err, output)
			}
		}
	}
	if programs == 0 {
		t.Error("found no program")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages() {
		if filepath.Dir(page) == "." && !strings.Contains(read("../README.md"), "(docs/"+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, link := range linkPattern.FindAllStringSubmatch(goBlockPattern.ReplaceAllString(read(page), ""), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.ContainsFunc(headingPattern.FindAllStringSubmatch(read(target), -1), func(heading []string) bool {
				return strings.ReplaceAll(strings.ToLower(heading[1]), " ", "-") == anchor
			}) {
				t.Errorf("%s: %s has no heading %q", page, target, anchor)
			}
		}
	}
}
