package matrix

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/internal/testrig/browsertest"
)

// pageCases need a page to be reloaded, doubled or killed, so they are driven from outside it.
// The program that they run is the probe in dialect/indexeddb's tests.
var pageCases = []struct {
	name string
	run  func(p probePage)
}{
	{"a reload straight after an append keeps it", func(p probePage) {
		for range 3 {
			p.Replace(func() { p.start("append=10", "reload", "pause") })
		}
		p.want([]string{"list"}, "v1 holds 10", "v2 holds 10", "v3 holds 10")
	}},
	{"a second tab is refused until the first has closed", func(first probePage) {
		first.start("append=1", "pause")
		first.wantSoFar("appended v1")
		second := first.newTab()
		second.want([]string{"append=2"},
			fmt.Sprintf("ErrInUse: indexeddb: opening %q: the database is already open, in this tab or another", first.database))
		first.Close()
		second.waitForLocks()
		second.want([]string{"append=3", "list"}, "appended v2", "v1 holds 1", "v2 holds 3")
	}},
	{"a worker and its page take turns", func(p probePage) {
		if got := p.ExecInWorker(p.arguments([]string{"append=1"})...); got.Output != "appended v1\n" {
			p.t.Fatalf("the worker ended with %+v", got)
		}
		p.waitForLocks()
		p.start("list", "pause")
		p.wantSoFar("v1 holds 1")
		if got := p.ExecInWorker(p.arguments(nil)...); !strings.HasPrefix(got.Output, "ErrInUse") {
			p.t.Fatalf("beside the page, the worker ended with %+v", got)
		}
	}},
	{"a killed browser keeps every acknowledged append", func(p probePage) {
		p.start("flood")
		p.WaitFor("window.acknowledged >= 20")
		acknowledged := browsertest.Eval[int](p.Tab, "acknowledged")
		p.browser.Crash(p.t)
		output := p.newTab().run("verify")
		var count, newest int
		if _, err := fmt.Sscanf(output, "ok %d %d", &count, &newest); err != nil || count != newest || count < acknowledged {
			p.t.Fatalf("after %d acknowledged appends, the integrity check, count and newest ID are: %s", acknowledged, output)
		}
	}},
	{"a database that the browser has closed is opened again", func(p probePage) {
		if p.row.closeDatabases == nil {
			p.t.Skip("this browser cannot be told to close one")
		}
		p.Run(`indexedDB.open = name => {
			const request = IDBFactory.prototype.open.call(indexedDB, name);
			request.addEventListener("success", () => request.result.addEventListener("close", () => window.wasClosed = true));
			return request;
		}; undefined`)
		p.start("append=1", "pause", "append=2", "verify", "pause")
		p.wantSoFar("appended v1")
		p.row.closeDatabases(p)
		p.WaitFor("window.wasClosed")
		p.Run(`output = ""; paused = false`)
		p.wantSoFar("appended v2", "ok 2 2")
	}},
	{"a write past the quota fails, and the next works once there is room", func(p probePage) {
		p = p.row.limited(p, 600_000)
		p.start("append=1", "append=900000", "list", "pause", "append=2", "pause")
		p.wantSoFar("appended v1", "ErrQuotaExceeded", "v1 holds 1")
		p.row.makeRoom(p)
		p.Run(`output = ""; paused = false`)
		p.wantSoFar("appended v2")
		p.Reload()
		p.want([]string{"list", "verify"}, "v1 holds 1", "v2 holds 2", "ok 2 2")
	}},
	{"a database that has used up the quota can be read and destroyed", func(p probePage) {
		p = p.row.limited(p, 600_000)
		p.start("append=1", "append=900000", "pause")
		p.wantSoFar("appended v1", "ErrQuotaExceeded")
		p.Reload()
		p.want([]string{"list", "destroy"}, "v1 holds 1", "destroyed")
		if left := browsertest.Eval[[]struct{ Name string }](p.Tab, "indexedDB.databases()"); len(left) > 0 {
			p.t.Fatalf("%v is still there", left)
		}
	}},
}

// probePage is a tab that runs the probe on one database.
type probePage struct {
	*browsertest.Tab
	t              *testing.T
	row            browserRow
	browser        *browsertest.Browser
	site, database string
}

func (p probePage) newTab() probePage {
	p.Tab = p.browser.Open(p.t, p.site)
	return p
}

func (p probePage) arguments(steps []string) []string {
	return append([]string{"probe", "indexeddb:" + p.database}, steps...)
}

func (p probePage) start(steps ...string) { p.Launch(p.arguments(steps)...) }

func (p probePage) run(steps ...string) string {
	return strings.TrimSpace(p.Exec(p.arguments(steps)...).Output)
}

func (p probePage) want(steps []string, lines ...string) {
	p.t.Helper()
	if diff := cmp.Diff(lines, strings.Split(p.run(steps...), "\n")); diff != "" {
		p.t.Fatalf("%s (-want +got):\n%s", steps, diff)
	}
}

// wantSoFar waits for the started probe to pause, and checks what it has printed.
func (p probePage) wantSoFar(lines ...string) {
	p.t.Helper()
	p.WaitFor("window.paused")
	if diff := cmp.Diff(lines, strings.Split(browsertest.Eval[string](p.Tab, "output.trim()"), "\n")); diff != "" {
		p.t.Fatalf("output (-want +got):\n%s", diff)
	}
}

// inNew returns a tab in another browser.
func (p probePage) inNew(kind browsertest.Kind) probePage {
	p.browser = kind.Start(p.t)
	return p.newTab()
}

// waitForLocks waits until the browser has noticed that the other tabs and workers are gone.
func (p probePage) waitForLocks() {
	p.Run(fmt.Sprintf("navigator.locks.request(%q, () => {})", "daybook:"+p.database))
}
