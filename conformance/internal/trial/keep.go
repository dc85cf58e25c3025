package trial

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// lineLength bounds each line of a failure as it is printed.
const lineLength = 1500

// roundError is the failure of a concurrent trial, with the rounds that led up to it.
type roundError struct {
	error
	earlier [][]record
}

func (e *roundError) Unwrap() error { return e.error }

// Keep writes a trial's failure to a temporary file that outlasts the test, since
// its seed alone may not bring it back. It returns a shorter error that names the file.
func Keep(test string, failure error) error {
	var whole, short strings.Builder
	fmt.Fprintf(&whole, "%s\n%v\n", test, failure)
	if failed, ok := errors.AsType[*roundError](failure); ok {
		for i, history := range failed.earlier {
			fmt.Fprintf(&whole, "\nBefore that, round %d: %s\n", i+1, describe(history, nil))
		}
	}
	for line := range strings.SplitSeq(failure.Error(), "\n") {
		fmt.Fprintf(&short, "%.*s\n", lineLength, line)
	}

	path, err := writeTemporary(whole.String())
	if err != nil {
		return fmt.Errorf("%s\nthis could not be kept in a file: %w", &whole, err)
	}
	return fmt.Errorf("%sthe whole failure is kept in %s", &short, path)
}

func writeTemporary(text string) (path string, _ error) {
	file, err := os.CreateTemp("", "daybook-trial-*.txt")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	return file.Name(), errors.Join(err, file.Close())
}
