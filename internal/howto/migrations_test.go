//go:build unix

package howto

import (
	"errors"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/core/worker"
	_ "github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// tool is a migration tool, and the manual's steps with it.
type tool struct {
	program string
	// start prepares an empty database for the shell, and opens it.
	start func(sh *shell) *core.DB
	// create and upgrade are the manual's commands.
	create, upgrade string
	// createFormat1 does what create did with the first release, whose DDL is in the file format1.sql.
	createFormat1, dialect string
}

func TestMigrationTools(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", raceFlag(), "-buildvcs=false", "-o", bin, root+"/cmd/daybook")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building daybook: %v\n%s", err, output)
	}

	for _, tool := range []tool{
		{
			program: "goose", start: startPostgres, dialect: "postgres",
			create:  steps(t, "docs/migrations.md", "goose -dir", "00001_"),
			upgrade: steps(t, "docs/migrations.md", "goose -dir", "--from 1"),
			createFormat1: `mkdir migrations
				{ echo '-- +goose Up'; cat format1.sql; } > migrations/00001_daybook.sql
				goose -dir migrations postgres "$DATABASE_URL" up`,
		},
		{
			program: "migrate", start: startPostgres, dialect: "postgres",
			create:  steps(t, "docs/migrations.md", "migrate -path", "000001_"),
			upgrade: steps(t, "docs/migrations.md", "migrate -path", "--from 1"),
			createFormat1: `mkdir migrations
				cp format1.sql migrations/000001_daybook.up.sql
				migrate -path migrations -database "$DATABASE_URL" up`,
		},
		{
			program: "wrangler", start: startGateway, dialect: "sqlite",
			create:  steps(t, "docs/d1.md", "wrangler d1 migrations", "0001_"),
			upgrade: steps(t, "docs/d1.md", "wrangler d1 migrations", "--from 1"),
			createFormat1: `mkdir migrations
				cp format1.sql migrations/0001_daybook.sql
				wrangler d1 migrations apply daybook --local`,
		},
	} {
		t.Run(tool.program, func(t *testing.T) {
			need(t, tool.program)
			t.Run("create", func(t *testing.T) { tool.testCreate(newShell(t, bin)) })
			t.Run("upgrade", func(t *testing.T) { tool.testUpgrade(newShell(t, bin)) })
		})
	}
}

func startPostgres(sh *shell) *core.DB {
	url := pgtest.URL(sh.t)
	sh.export("DATABASE_URL=" + url)
	db, err := core.Open(sh.t.Context(), url, core.Options{})
	ok(sh.t, err)
	return db
}

func (tool tool) testCreate(sh *shell) {
	db := tool.start(sh)
	defer db.Close()
	sh.run(tool.create)
	app := openApp(sh.t, db)
	app.write(1)
	app.wantUpToDate()
}

func (tool tool) testUpgrade(sh *shell) {
	t := sh.t
	frozen := filepath.Join(root, "core/testdata/migrations", tool.dialect)
	sh.write("format1.sql", readFile(t, frozen+"/01-events-format-1.sql")+readFile(t, frozen+"/01-ledger-format-1.sql"))
	db := tool.start(sh)
	defer db.Close()
	sh.run(tool.createFormat1)
	app := openApp(t, db)
	app.write(1)
	if err := app.useNewTables(); !errors.Is(err, core.ErrNeedsMigration) {
		t.Fatalf("before the upgrade, a new feature gave %v, want ErrNeedsMigration", err)
	}

	sh.run(tool.upgrade) // The program stays open meanwhile.
	app.write(2)
	app.wantUpToDate()
}

// app is a program that leaves its tables to a migration tool.
type app struct {
	t      *testing.T
	db     *core.DB
	store  *events.Store
	ledger *ledger.Ledger
}

func openApp(t *testing.T, db *core.DB) app {
	t.Helper()
	store, err := events.Open(t.Context(), db, events.Options{NoCreate: true})
	ok(t, err)
	books, err := ledger.Open(t.Context(), db, ledger.Options{NoCreate: true})
	ok(t, err)
	return app{t: t, db: db, store: store, ledger: books}
}

// write appends an event, which must get that version.
func (a app) write(version int64) {
	a.t.Helper()
	_, err := a.store.Append(a.t.Context(), events.Input{
		AssetType: "note", AssetID: "a", Type: "typed", Data: "text", Actor: events.User("writer"), ExpectedVersion: new(version - 1),
	})
	ok(a.t, err)
}

func (a app) useNewTables() error {
	_, err := worker.Parked(a.t.Context(), a.store, "mailer")
	return err
}

// wantUpToDate checks that the tool has left Migrate nothing to do, and that the stores are sound.
func (a app) wantUpToDate() {
	a.t.Helper()
	ok(a.t, a.useNewTables())
	ok(a.t, a.db.Migrate(a.t.Context(), core.MigrateOptions{Progress: func(p core.MigrateProgress) {
		a.t.Errorf("migration %d (%s) of the %s was missing", p.Number, p.Name, p.Store)
	}}, events.Tables(events.Options{}), ledger.Tables(ledger.Options{})))
	ok(a.t, a.store.Verify(a.t.Context()))
	ok(a.t, a.ledger.Verify(a.t.Context()))
}
