package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// BinVariable lists, as PATH does, more folders that hold a PostgreSQL server's programs.
const BinVariable = "DAYBOOK_TEST_POSTGRES_BIN"

// ErrNotInstalled says that a program that is needed was not found.
var ErrNotInstalled = errors.New("not installed")

// Where Debian, Red Hat and Homebrew keep the server, which is not on PATH.
var usualFolders = []string{"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql@*/bin", "/usr/local/opt/postgresql@*/bin"}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

const oldestSupported = 15

// Find returns the folder of an installed server of a major version, or of any supported one for 0.
func Find(ctx context.Context, major int) (string, error) {
	var folders []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil {
			folders = append(folders, filepath.Dir(initdb))
		}
	}
	for _, pattern := range usualFolders {
		matches, _ := filepath.Glob(pattern) // The patterns are well formed.
		folders = append(folders, matches...)
	}
	for _, folder := range slices.Concat(folders, filepath.SplitList(os.Getenv(BinVariable))) {
		out, _ := exec.CommandContext(ctx, filepath.Join(folder, "postgres"), "--version").Output() // Some hold only the client.
		if match := versionPattern.FindSubmatch(out); match != nil {
			if found, _ := strconv.Atoi(string(match[1])); found == major || major == 0 && found >= oldestSupported {
				return folder, nil
			}
		}
	}
	name := "PostgreSQL"
	if major != 0 {
		name += " " + strconv.Itoa(major)
	}
	return "", fmt.Errorf("%s is %w (%s can name its bin folder)", name, ErrNotInstalled, BinVariable)
}
