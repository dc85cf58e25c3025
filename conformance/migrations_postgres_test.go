package conformance_test

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// indexBuild is a Migrate that is halfway through building the type index.
type indexBuild struct {
	stores
	url    string
	resume func()
	cancel func()
	done   chan error
}

// stallIndexBuild holds the build up with a transaction, which it must wait for as it would for any writer.
func stallIndexBuild(t *testing.T) indexBuild {
	b := indexBuild{url: format1Copies["postgres"](t), done: make(chan error, 1)}
	b.stores = mustOpenStores(t, openDB(t, b.url), false)
	ok(t, b.db.Migrate(t.Context(), core.MigrateOptions{}, tables("")...))

	conn, err := pgx.Connect(t.Context(), b.url)
	ok(t, err)
	b.resume = func() { ok(t, conn.Close(context.Background())) }
	t.Cleanup(b.resume)
	ok(t, errorOf(conn.Exec(t.Context(), "BEGIN; LOCK daybook_events IN ROW EXCLUSIVE MODE")))

	ctx, cancel := context.WithCancel(t.Context())
	b.cancel = cancel
	migrator, reports, underWay := openDB(t, b.url), 0, make(chan struct{})
	go func() {
		b.done <- migrator.Migrate(ctx, core.MigrateOptions{Indexes: []string{"type"}, Progress: func(core.MigrateProgress) {
			// The first report is the start. The second says that the server shows a build.
			reports++
			if reports == 2 {
				close(underWay)
			}
		}}, tables("")...)
	}()
	select {
	case <-underWay:
	case err := <-b.done:
		t.Fatalf("Migrate did not wait: %v", err)
	}
	return b
}

func (b indexBuild) wantInvalidIndexes(t *testing.T, want int) {
	t.Helper()
	rows, err := b.db.Execute(t.Context(), driver.Statement{
		SQL: "SELECT indexrelid::text FROM pg_index WHERE indrelid = 'daybook_events'::regclass AND NOT indisvalid", ReadOnly: true,
	})
	ok(t, err)
	if len(rows.Values) != want {
		t.Fatalf("%d indexes are unfinished, want %d", len(rows.Values), want)
	}
}

func TestWritersGoOnWhileAnIndexIsBuilt(t *testing.T) {
	b := stallIndexBuild(t)
	b.wantInvalidIndexes(t, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	ok(t, useAsReleased(ctx, b.stores, "meanwhile"))
	ok(t, errorOf(openStores(ctx, openDB(t, b.url), "")))

	b.resume()
	ok(t, <-b.done)
	b.wantInvalidIndexes(t, 0)
	if left := migrateAll(t, b.db); !slices.Equal(left, []string{"time"}) {
		t.Errorf("still to migrate: %q", left)
	}
}

func TestAnInterruptedIndexIsBuiltAgain(t *testing.T) {
	for name, interrupt := range map[string]func(indexBuild) error{
		"the client gives up": func(b indexBuild) error {
			b.cancel()
			return nil
		},
		"the server ends the session": func(b indexBuild) error {
			return pgtest.Exec(t.Context(), b.url,
				"SELECT pg_terminate_backend(pid) FROM pg_stat_progress_create_index WHERE relid = 'daybook_events'::regclass")
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := stallIndexBuild(t)
			ok(t, interrupt(b))
			if err := <-b.done; err == nil {
				t.Fatal("the interrupted Migrate reported success")
			}
			b.wantInvalidIndexes(t, 1)
			b.resume()

			ok(t, useAsReleased(t.Context(), b.stores, "afterwards"))
			if applied := migrateAll(t, b.db); !slices.Equal(applied, optionalIndexes) {
				t.Errorf("the rerun applied %q", applied)
			}
			b.wantInvalidIndexes(t, 0)
		})
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got error %v, want one with %q", err, phrase)
		}
	}
}

// Roles belong to a whole server, so this test has its own.
func TestARoleWithoutCreate(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{})
	ok(t, pgtest.Exec(t.Context(), server.URL, fixture(t, "postgres.sql"),
		"REVOKE CREATE ON SCHEMA public FROM PUBLIC",
		"CREATE ROLE app LOGIN PASSWORD 'app'",
		"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app"))
	asApp, err := url.Parse(server.URL)
	ok(t, err)
	asApp.User = url.UserPassword("app", "app")
	app := openDB(t, asApp.String())

	s := mustOpenStores(t, app, false)
	wantFormat1(t, s)
	ok(t, useAsReleased(t.Context(), s, "before"))
	wantError(t, app.Migrate(t.Context(), core.MigrateOptions{}, tables("")...), "migration 2", "permission denied")

	wantError(t, parkEvent(t, s), core.ErrNeedsMigration.Error(), "daybook migrate", "permission denied")

	// The new tables get the privileges of the old, so the program needs no grant and no restart.
	migrateAll(t, openDB(t, server.URL))
	if left := migrateAll(t, app); len(left) > 0 {
		t.Errorf("the role sees %q as missing", left)
	}
	ok(t, useAsReleased(t.Context(), s, "after"))
	ok(t, useAsReleased(t.Context(), mustOpenStores(t, app, false), "reopened"))
	ok(t, parkEvent(t, s))
	ok(t, errorOf(app.Verify(t.Context(), core.VerifyOptions{}, tables("")...)))
}

func TestSearchPathNeverSharesAStoreUnasked(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{})
	ok(t, pgtest.Exec(t.Context(), server.URL, fixture(t, "postgres.sql"), "CREATE SCHEMA tenant", "CREATE SCHEMA postgres"))
	on := func(path string) *core.DB { return openDB(t, server.URL+"&search_path="+url.QueryEscape(path)) }
	ctx, tenant := t.Context(), on("tenant,public")

	for _, err := range []error{
		errorOf(events.Open(ctx, tenant, events.Options{})),
		errorOf(ledger.Open(ctx, tenant, ledger.Options{})),
		tenant.Migrate(ctx, core.MigrateOptions{}, tables("")...),
		errorOf(tenant.Import(ctx, strings.NewReader(fixture(t, "export.jsonl")), core.TransferOptions{}, tables("")...)),
	} {
		wantError(t, err, "schema tenant", "schema public", "search_path=tenant", "NoCreate")
	}

	// Each of these has asked for the store in public. Its migrations go there too.
	ok(t, useAsReleased(ctx, mustOpenStores(t, on("tenant,public"), true), "no-create"))
	for _, path := range []string{`"$user",public`, "absent,public", "public,tenant"} {
		db := on(path)
		ok(t, useAsReleased(ctx, mustOpenStores(t, db, false), path))
		migrateAll(t, db)
	}
	strays, err := tenant.Execute(ctx, driver.Statement{SQL: "SELECT tablename::text FROM pg_tables WHERE schemaname IN ('tenant', 'postgres')", ReadOnly: true})
	if err != nil || len(strays.Values) > 0 {
		t.Fatalf("tables outside public: %v (%v)", strays.Values, err)
	}

	// Once the tenant has tables of its own, the DB that was refused opens them, and migrates only them.
	public := on("public")
	before := export(t, public, "")
	mustOpenStores(t, on("tenant"), false)
	ok(t, pgtest.Exec(ctx, server.URL, "UPDATE public.daybook_event_format SET importing = 1"))
	own := mustOpenStores(t, tenant, false)
	ok(t, pgtest.Exec(ctx, server.URL, "UPDATE public.daybook_event_format SET importing = 0"))
	if applied := migrateAll(t, tenant); !slices.Equal(applied, optionalIndexes) {
		t.Errorf("the tenant's migrations were %q", applied)
	}
	first, err := own.log.Append(ctx, input("a", "edited", 1))
	ok(t, errors.Join(err, charge(ctx, own, "own")))
	if first.ID != 1 || export(t, public, "") != before || len(migrateAll(t, public)) > 0 {
		t.Error("the tenant has touched the stores in public")
	}
}
