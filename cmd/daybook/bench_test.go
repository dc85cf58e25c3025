package main

import (
	"bytes"
	"context"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/d1test"
	"github.com/daybook/daybook/internal/testrig/pgtest"
	"github.com/daybook/daybook/internal/workload"
)

// benchTables lists the tables whose names start as those of scratch tables do.
func benchTables(t *testing.T, db *core.DB) (names []string) {
	t.Helper()
	rows, err := db.Execute(t.Context(), driver.Statement{SQL: db.Dialect().Tables, ReadOnly: true})
	if err != nil {
		t.Error(err)
	}
	for _, row := range rows.Values {
		name, _ := driver.Text(row[0])
		if strings.HasPrefix(name, workload.TablePrefix) {
			names = append(names, name)
		}
	}
	return names
}

func TestBenchLeavesASQLiteFileAndItsFolderAsTheyWere(t *testing.T) {
	c := newCLI(t)
	c.piping(`{"assetType":"a","assetId":"1","eventType":"e","eventData":1,"actor":{"type":"user","id":"u"}}`).ok("append")
	before, _ := os.ReadFile(c.db)

	r := c.run("bench", "--duration", "10ms", c.db, "memory:")
	r.expect(t, exitDone, "1 of 5")
	results := decodeLines[benchResult](t, r.stdout)
	if len(results) != 10 || results[0].Database != c.db || results[0].Workload != "checked/64" {
		t.Fatalf("want five workloads on each database, the headline first; got %+v", results)
	}
	for _, result := range results {
		if result.PerSecond <= 0 || result.Database == c.db && result.BaselinePerSecond <= 0 {
			t.Errorf("a figure is missing from %+v", result)
		}
	}
	after, _ := os.ReadFile(c.db)
	files, _ := os.ReadDir(c.dir)
	if len(before) == 0 || !bytes.Equal(before, after) || len(files) != 1 {
		t.Errorf("the file changed, or the folder holds more than it: %v", files)
	}
}

func TestBenchOnPostgres(t *testing.T) {
	c := newCLI(t)
	u, err := url.Parse(pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	password, hasPassword := u.User.Password()
	if !hasPassword {
		password = "hunter2"
		u.User = url.UserPassword(u.User.Username(), password)
	}
	c.db = u.String() + "&pool_max_conns=4"
	db := c.open()
	if _, err := db.Execute(t.Context(), driver.Statement{SQL: "CREATE TABLE bench_of_the_user (n INTEGER)"}); err != nil {
		t.Fatal(err)
	}
	expectClean := func(t *testing.T, r result) {
		if left := benchTables(t, db); !slices.Equal(left, []string{"bench_of_the_user"}) {
			t.Errorf("tables afterwards: %q; want only the user's own", left)
		}
		if strings.Contains(r.stdout+r.stderr, ":"+password+"@") {
			t.Errorf("the password is in the output:\n%s\n%s", r.stdout, r.stderr)
		}
	}

	t.Run("prints a table", func(t *testing.T) {
		r := c.onTerminal("").run("bench", "--duration", "10ms")
		r.expect(t, exitDone)
		wantPhrases(t, r.stdout, "PER SECOND", u.Host, "Version and key, 64 goroutines", "raw scan")
		expectClean(t, r)
	})
	t.Run("drops its tables when interrupted", func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		finished := make(chan result, 1)
		go func() { finished <- c.runContext(ctx, "bench", "--duration", "1h") }()
		for len(benchTables(t, db)) == 1 && len(finished) == 0 {
			time.Sleep(time.Millisecond)
		}
		interrupt()
		r := <-finished
		r.expect(t, exitFailed, "interrupted")
		expectClean(t, r)
	})
}

func TestBenchOnD1SaysWhatItWillWriteAndAsks(t *testing.T) {
	gateway := d1test.Start(t).Gateway
	t.Setenv("CLOUDFLARE_API_TOKEN", gateway.Token)
	c := newCLI(t)
	c.db = gateway.URL()

	c.run("bench").expect(t, exitUsage, count(workload.D1Events, "event"), "--yes")
	c.onTerminal("n\n").run("bench").expect(t, exitFailed, count(workload.D1RowsWritten, "row"), "not confirmed")
	r := c.onTerminal("y\n").run("--format", "json", "bench")
	r.expect(t, exitDone)
	if results := decodeLines[benchResult](t, r.stdout); len(results) != 4 || results[0].PerSecond <= 0 {
		t.Errorf("want four workloads, got %+v", results)
	}
	if left := benchTables(t, c.open()); len(left) > 0 || strings.Contains(r.stdout+r.stderr, gateway.Token) {
		t.Errorf("left the tables %q, or showed the token", left)
	}
}

func TestBenchRefusesMistakesBeforeMeasuring(t *testing.T) {
	c := newCLI(t)
	c.run("bench", "--duration", "0s").expect(t, exitUsage, "--duration")
	c.run("bench", "").expect(t, exitUsage, "empty")
	c.run("--table-prefix", "shop_", "bench").expect(t, exitUsage, "--table-prefix")
	c.run("bench", c.dir).expect(t, exitFailed, "is a directory")

	r := c.run("bench", c.db, "mysql://me:hunter2@localhost/shop")
	r.expect(t, exitFailed, `unknown database URL scheme "mysql"`)
	files, _ := os.ReadDir(c.dir)
	if strings.Contains(r.stderr, "Measuring") || strings.Contains(r.stderr, "hunter2") || len(files) > 0 {
		t.Errorf("it measured, showed the password or left %v:\n%s", files, r.stderr)
	}
}
