package matrix

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/testrig/browsertest"
)

func init() {
	addRow("chromium-indexeddb", func(t *testing.T, r *row) { inBrowser(t, r, chromium) })
	addRow("firefox-indexeddb", func(t *testing.T, r *row) { inBrowser(t, r, firefox) })
}

// browserRow is what differs between the browsers' rows.
type browserRow struct {
	kind    browsertest.Kind
	skip    string // tests of dialect/indexeddb that the other row is enough for
	limited func(p probePage, quotaBytes int) probePage
	// makeRoom raises the quota that limited set. Firefox cannot while it runs.
	makeRoom func(p probePage)
	// closeDatabases makes the browser close its IndexedDB databases, where that can be asked for.
	closeDatabases func(p probePage)
}

var chromium = browserRow{
	kind: browsertest.Chromium,
	// It takes another browser, since Chromium remembers how much room an origin had.
	limited: func(p probePage, quotaBytes int) probePage {
		p = p.inNew(browsertest.Chromium)
		setChromiumQuota(p, quotaBytes)
		return p
	},
	makeRoom: func(p probePage) { setChromiumQuota(p, 100<<20) },
	closeDatabases: func(p probePage) {
		internals := p.browser.Open(p.t, "chrome://indexeddb-internals")
		internals.WaitFor(`document.querySelector(".force-close")`)
		internals.Run(`document.querySelectorAll(".force-close").forEach(button => button.click())`)
	},
}

func setChromiumQuota(p probePage, bytes int) {
	p.Call("Storage.overrideQuotaForOrigin", browsertest.Params{"origin": strings.TrimSuffix(p.site, "/"), "quotaSize": bytes}, nil)
}

var firefox = browserRow{
	kind: browsertest.Firefox,
	skip: "^(TestConformanceInMemory|TestCostDoesNotGrowWithTheDatabase)$",
	limited: func(p probePage, quotaBytes int) probePage {
		return p.inNew(browsertest.FirefoxWith(fmt.Sprintf(`user_pref("dom.quotaManager.temporaryStorage.fixedLimit", %d);`, quotaBytes>>10)))
	},
	makeRoom: func(probePage) {},
}

// verdictPattern matches the line that ends a test, or a case of the suite, in the output of go test -v.
var verdictPattern = regexp.MustCompile(`(?m)^\s*--- (PASS|SKIP|FAIL): (\w+)(?:/([^/ ]+)/[^/ ]+)? \(`)

// inBrowser runs the tests of dialect/indexeddb inside a browser, and then those that need a page of their own.
func inBrowser(t *testing.T, r *row, in browserRow) {
	if _, err := in.kind.Find(); err != nil {
		r.missing(t, err.Error())
	}
	browser := in.kind.Start(t)
	site := browsertest.Serve(t, "test", "-c", "-vet=off", "./dialect/indexeddb")
	tab := browser.Open(t, site)
	r.note(regexp.MustCompile(`(\w*Chrome|Firefox)/\d+`).FindString(browsertest.Eval[string](tab, "navigator.userAgent")))

	result := tab.Exec("-test.v", "-test.skip="+in.skip)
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
			t.Cleanup(func() { r.record("browser", outcomeOf(t), "it cannot be told to close a database") })
			c.run(probePage{t: t, row: in, browser: browser, site: site, database: c.name}.newTab())
		})
	}
}
