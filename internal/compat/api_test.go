package compat

import (
	"bytes"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

const (
	modulePath     = "github.com/daybook/daybook"
	snapshotFolder = "testdata/release"
)

var snapshotOf = flag.String("snapshot", "", "store the API of the source in this folder as the release's")

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var internalPattern = regexp.MustCompile(`/internal(/|$)`)

// load returns the packages that a user of the module in dir can import.
func load(t *testing.T, dir string) []*types.Package {
	t.Helper()
	config := &packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes}
	// With the tests' own flags, what they have compiled is used again.
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		config.BuildFlags = []string{"-race"}
	}
	loaded, err := packages.Load(config, "./conformance/...", "./core/...", "./dialect/...", "./driver/...")
	ok(t, err)
	if packages.PrintErrors(loaded) > 0 {
		t.Fatal("the module does not compile")
	}
	var public []*types.Package
	for _, p := range loaded {
		if !internalPattern.MatchString(p.PkgPath) {
			public = append(public, p.Types)
		}
	}
	return public
}

func readSnapshot(t *testing.T) []*types.Package {
	t.Helper()
	files, err := os.ReadDir(snapshotFolder)
	ok(t, err)
	fset, imports := token.NewFileSet(), map[string]*types.Package{}
	var released []*types.Package
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(snapshotFolder, file.Name()))
		ok(t, err)
		path := modulePath + "/" + strings.ReplaceAll(strings.TrimSuffix(file.Name(), ".api"), "-", "/")
		p, err := gcexportdata.Read(bytes.NewReader(data), fset, imports, path)
		ok(t, err)
		released = append(released, p)
	}
	if len(released) == 0 {
		t.Fatal("the snapshot is empty")
	}
	return released
}

func breaks(released, current []*types.Package) []string {
	report := apidiff.ModuleChanges(&apidiff.Module{Path: modulePath, Packages: released}, &apidiff.Module{Path: modulePath, Packages: current})
	var messages []string
	for _, change := range report.Changes {
		if !change.Compatible {
			messages = append(messages, change.Message)
		}
	}
	return messages
}

func TestReleasedAPIIsKept(t *testing.T) {
	for _, message := range breaks(readSnapshot(t), load(t, "../..")) {
		t.Error(message)
	}
}

// The snapshot must be rich enough to show each kind of break.
func TestBreaksAreNoticed(t *testing.T) {
	const changed = `package driver
		type Limits struct {
			Parameters, SQLBytes, ValueBytes, BatchStatements, BatchBytes int
			Others []int
		}
		type Notifier interface {
			Notify(topic string)
			Listen(topic string, wake func()) (stop func())
			Flush()
		}`
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "driver.go", changed, 0)
	ok(t, err)
	p, err := new(types.Config).Check(modulePath+"/driver", fset, []*ast.File{file}, nil)
	ok(t, err)
	found := strings.Join(breaks(readSnapshot(t), []*types.Package{p}), "\n")
	for _, want := range []string{"Limits: old is comparable, new is not", "Notifier.Flush: added", "Postgres: removed", "core/events: removed"} {
		if !strings.Contains(found, want) {
			t.Errorf("%q is not among:\n%s", want, found)
		}
	}
}

func TestSnapshot(t *testing.T) {
	if *snapshotOf == "" {
		t.Skip("it runs only with -snapshot")
	}
	ok(t, os.MkdirAll(snapshotFolder, 0o755))
	for _, p := range load(t, *snapshotOf) {
		var data bytes.Buffer
		// An empty set of files leaves out where the source was.
		ok(t, gcexportdata.Write(&data, token.NewFileSet(), p))
		name := strings.ReplaceAll(strings.TrimPrefix(p.Path(), modulePath+"/"), "/", "-") + ".api"
		ok(t, os.WriteFile(filepath.Join(snapshotFolder, name), data.Bytes(), 0o644))
	}
}
