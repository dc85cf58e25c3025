package sqliteurl

import (
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	t.Chdir(t.TempDir())
	plain, readOnly := Location{Path: "app.db"}, Location{Path: "app.db", ReadOnly: true, MustExist: true}
	for text, want := range map[string]Location{
		"app.db":                    plain,
		"app.db?_busy_timeout=5000": plain,
		"app.db?_sync=OFF&nolock=1&_journal=MEMORY&":                plain,
		"app.db?_pragma=busy_timeout(5000)&_pragma=query_only(off)": plain,
		"file:app.db?cache=shared&mode=rwc&vfs=unix-excl":           plain,
		"file:app.db":                     plain,
		"app.db?mode=rw":                  {Path: "app.db", MustExist: true},
		"app.db?mode=ro":                  readOnly,
		"app.db?immutable=1":              readOnly,
		"app.db?_query_only=TRUE":         readOnly,
		"app.db?_pragma=query_only%3Don":  readOnly,
		"file:///data/my%20app.db?_fk=1":  {Path: "/data/my app.db"},
		"100%?_fk=1":                      {Path: "100%"},
		"why?.db":                         {Path: "why?.db"},
		"why?.db?_fk=1":                   {Path: "why?.db"},
		"app.db?colour=red":               {Path: "app.db?colour=red"},
		"":                                {},
		":memory:":                        {},
		"file::memory:?_foreign_keys=yes": {},
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("%q gave %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestParseRefusesWhatItCannotHonour(t *testing.T) {
	for text, want := range map[string]string{
		"a?_fk=1&_busy_timeuot=1":     `"_busy_timeuot" is unknown`,
		"a?mode=memory":               `"memory:"`,
		"a?mode=readonly":             "ro, rw or rwc",
		"a?vfs=memdb":                 "Options.VFS",
		"a?_auth&_auth_pass=hunter2":  "login",
		"a?_pragma=hexkey('hunter2')": "encryption",
		"file://host/a":               "host",
		"file:100%":                   "%25",
		":memory:?mode=ro":            "no file",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestAnOddFileThatExistsKeepsItsName(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the names are not allowed")
	}
	t.Chdir(t.TempDir())
	for _, name := range []string{"app.db?_busy_timeout=5000", "file:a?mode=memory"} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Parse(name); err != nil || got != (Location{Path: name}) {
			t.Errorf("%q gave %+v, %v", name, got, err)
		}
	}
}
