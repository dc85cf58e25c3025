package matrix

import (
	"regexp"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/testrig/browsertest"
)

func init() { addRow("browser-indexeddb", inBrowser) }

// verdictPattern matches the line that ends a test, or a case of the suite, in the output of go test -v.
var verdictPattern = regexp.MustCompile(`(?m)^\s*--- (PASS|SKIP|FAIL): (\w+)(?:/([^/ ]+)/[^/ ]+)? \(`)

// inBrowser runs the tests of dialect/indexeddb inside Chromium, and then those that need a page of their own.
func inBrowser(t *testing.T, r *row) {
	if _, err := browsertest.Find(); err != nil {
		r.missing(t, err.Error())
	}
	browser := browsertest.Start(t)
	site := browsertest.Serve(t, "test", "-c", "./dialect/indexeddb")
	tab := browser.Open(t, site)
	r.note(regexp.MustCompile(`\w*Chrome/\d+`).FindString(browsertest.Eval[string](tab, "navigator.userAgent")))

	result := tab.Exec("-test.v")
	suiteCases := 0
	for _, match := range verdictPattern.FindAllStringSubmatch(result.Output, -1) {
		verdict, test, topic := map[string]outcome{"PASS": passed, "SKIP": skipped, "FAIL": failed}[match[1]], match[2], match[3]
		switch inSuite := strings.HasPrefix(test, "TestConformance"); {
		case inSuite && topic != "":
			r.record(topic, verdict, "it has no caller's transaction")
			suiteCases++
		case !inSuite:
			r.record("browser", verdict, "go test -v gives the reason")
		}
	}
	if result.Status != 0 || suiteCases == 0 {
		t.Errorf("the tests in the browser ended with status %d:\n%s", result.Status, regexp.MustCompile(`(?m)^\s*(=== |--- PASS).*\n`).ReplaceAllString(result.Output, ""))
	}
	tab.Close()

	for _, c := range pageCases {
		t.Run(c.name, func(t *testing.T) {
			t.Cleanup(func() { r.record("browser", outcomeOf(t), "") })
			c.run(probePage{t: t, browser: browser, site: site, database: c.name}.newTab())
		})
	}
}
