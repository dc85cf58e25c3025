package main

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// usageError is a mistake on the command line.
type usageError struct{ error }

// usageErrorf returns an error that ends the program with exitUsage and a pointer to the help.
func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

var (
	packagePrefix = regexp.MustCompile(`(^|: )(?:events|ledger|core|driver|d1http): (?:invalid input: )?`)

	// A URL given in the wrong place comes back in the errors of cobra and of the operating system.
	urlPassword     = regexp.MustCompile(`(/[^/:\s]*:)[^\s/].*@`)
	settingPassword = regexp.MustCompile(`(?i)(password\s*=\s*).+`)
)

// describe words an error for a person: on one line, without Go's package names, and without passwords.
func describe(err error) string {
	text := strings.NewReplacer(context.Canceled.Error(), "interrupted", ":\n\t", ": ", "\n\t", "; ", "\n", "; ").Replace(err.Error())
	return redact(packagePrefix.ReplaceAllString(text, "$1"))
}

func redact(text string) string {
	return settingPassword.ReplaceAllString(urlPassword.ReplaceAllString(text, "${1}***@"), "${1}***")
}
