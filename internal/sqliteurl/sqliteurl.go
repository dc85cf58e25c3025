// Package sqliteurl reads what follows "sqlite:" in a database URL.
//
// People bring the DSN that they give to another SQLite driver, such as
// "file:app.db?_busy_timeout=5000". Its parameters must not become part of a
// file's name, or the log would be in a different file from their other tables.
package sqliteurl

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Location is a database, and how it may be opened.
type Location struct {
	Path      string // empty for a database in memory
	ReadOnly  bool
	MustExist bool
}

// ignored are the parameters that change nothing, since Daybook chooses its own
// locking, journal and durability. The rest are in [Location.apply].
var ignored = []string{
	// https://sqlite.org/uri.html
	"cache", "modeof", "nolock", "psow",
	// github.com/mattn/go-sqlite3
	"_auto_vacuum", "_busy_timeout", "_cache_size", "_case_sensitive_like", "_cslike", "_defer_fk",
	"_defer_foreign_keys", "_fk", "_foreign_keys", "_ignore_check_constraints", "_journal", "_journal_mode",
	"_loc", "_locking", "_locking_mode", "_mutex", "_recursive_triggers", "_rt", "_secure_delete",
	"_stmt_cache_size", "_sync", "_synchronous", "_timeout", "_txlock", "_vacuum", "_writable_schema",
	// modernc.org/sqlite
	"_defensive", "_dqs", "_error_rc", "_inttotime", "_texttotime", "_time_format", "_time_integer_format", "_timezone",
	// github.com/ncruces/go-sqlite3
	"_timefmt",
}

var (
	errUnknown    = errors.New("is unknown")
	errProtection = errors.New("asks for encryption or a login, which a URL cannot give")

	// pragmaPattern matches both name(value) and name=value.
	pragmaPattern = regexp.MustCompile(`^\s*(?:\w+\.)?(\w+)\W*(\w*)`)
)

// Parse takes text as a file's name, whole, if that file exists or text has
// nothing that a driver knows. Its errors quote no value, which may be a key.
func Parse(text string) (Location, error) {
	if text == ":memory:" {
		return Location{}, nil
	}
	if _, err := os.Lstat(text); err == nil {
		return Location{Path: text}, nil
	}
	path, query := cutParameters(text)
	var l Location
	for parameter := range strings.SplitSeq(query, "&") {
		if parameter == "" {
			continue
		}
		name, value, _ := strings.Cut(parameter, "=")
		if err := l.apply(name, value); err != nil {
			return Location{}, fmt.Errorf("the URL's parameter %.40q %w", name, err)
		}
	}
	path, err := fileName(path)
	if path != ":memory:" {
		l.Path = path
	}
	if err == nil && l.Path == "" && l.MustExist {
		err = errors.New("the URL names no file to open")
	}
	return l, err
}

// cutParameters cuts at the last question mark, if a known parameter follows it.
func cutParameters(text string) (path, query string) {
	mark := strings.LastIndexByte(text, '?')
	if mark < 0 {
		return text, ""
	}
	for parameter := range strings.SplitSeq(text[mark+1:], "&") {
		name, value, _ := strings.Cut(parameter, "=")
		if !errors.Is(new(Location).apply(name, value), errUnknown) {
			return text[:mark], text[mark+1:]
		}
	}
	return text, ""
}

// fileName decodes a URI such as file:///data/my%20app.db. Any other path is taken as it is.
func fileName(path string) (string, error) {
	rest, isURI := strings.CutPrefix(path, "file:")
	if !isURI {
		return path, nil
	}
	if afterSlashes, hasHost := strings.CutPrefix(rest, "//"); hasHost {
		rest = strings.TrimPrefix(afterSlashes, "localhost")
		if !strings.HasPrefix(rest, "/") {
			return "", errors.New("a file: URI cannot name a host; write file:PATH or file:///PATH")
		}
	}
	name, err := url.PathUnescape(rest)
	if err != nil {
		return "", fmt.Errorf("in a file: URI, write %%25 for a percent sign: %w", err)
	}
	return name, nil
}

func (l *Location) apply(name, value string) error {
	if decoded, err := url.QueryUnescape(value); err == nil {
		value = decoded
	}
	switch name {
	case "mode":
		return l.applyMode(value)
	case "immutable", "_query_only":
		l.readOnlyIf(value)
	case "_pragma":
		return l.applyPragma(value)
	case "vfs":
		if value != "" && value != "os" && !strings.HasPrefix(value, "unix") && !strings.HasPrefix(value, "win32") {
			return errors.New("names a file system other than the operating system's; give that to sqlite.Open, as Options.VFS")
		}
	case "_auth", "_auth_user", "_auth_pass", "_auth_crypt", "_auth_salt", "key", "hexkey", "textkey":
		return errProtection
	default:
		if !slices.Contains(ignored, name) {
			return errUnknown
		}
	}
	return nil
}

func (l *Location) applyMode(mode string) error {
	switch mode {
	case "ro":
		l.ReadOnly, l.MustExist = true, true
	case "rw":
		l.MustExist = true
	case "rwc":
	case "memory":
		return errors.New(`asks for a database that is lost when it is closed; for that, write the URL "memory:"`)
	default:
		return errors.New("must be ro, rw or rwc")
	}
	return nil
}

func (l *Location) applyPragma(text string) error {
	match := pragmaPattern.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return nil
	}
	switch match[1] {
	case "query_only":
		l.readOnlyIf(match[2])
	case "key", "hexkey", "textkey":
		return errProtection
	}
	return nil
}

func (l *Location) readOnlyIf(value string) {
	if slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value)) {
		l.ReadOnly, l.MustExist = true, true
	}
}
