package postgres_test

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
	"github.com/daybook/daybook/internal/testrig/relay"
)

// Daybook probes, counts and closes the socket that lies under TLS.
func TestOverTLS(t *testing.T) {
	t.Parallel()
	server := pgtest.Local(t, pgtest.Options{TLS: true})
	t.Run("the certificate is checked", func(t *testing.T) { certificateIsChecked(t, server) })

	own, callers, viaSQL := routes[0], routes[1], routes[2]
	for _, c := range []struct {
		name    string
		run     func(*testing.T, networkRig)
		network network
		routes  []route
	}{
		// Only a pool that Open or Configure has set up counts the bytes within a statement.
		{"a slow link is not a silent one", carryLargeEvent, slowNetwork, []route{own}},
		{"everything works", useEverything, network{}, []route{own, callers, viaSQL}},
		{"silent connections are left", leaveSilentConnections, network{silenceTimeout: quickSilence}, []route{own, callers, viaSQL}},
		{"closed connections are not used", skipClosedConnections, network{}, []route{own, callers}},
	} {
		for _, r := range c.routes {
			t.Run(c.name+"/"+r.name, func(t *testing.T) {
				t.Parallel()
				c.run(t, newNetworkRig(t, server, r, c.network))
			})
		}
	}
}

type network struct {
	relay.Speed
	silenceTimeout time.Duration
}

var slowNetwork = network{relay.Speed{Delay: 10 * time.Millisecond, BytesPerSecond: 512 << 10}, 2 * time.Second}

// networkRig is a log behind a relay, in a database of its own.
type networkRig struct {
	relay *relay.Relay
	conn  conn
	db    *core.DB
	store *events.Store
}

func newNetworkRig(t *testing.T, server *pgtest.Server, r route, n network) networkRig {
	name := "db_" + strings.ToLower(rand.Text())
	ok(t, pgtest.Exec(t.Context(), server.URL, "CREATE DATABASE "+name))
	relayed, err := url.Parse(server.URL + "&dbname=" + name)
	ok(t, err)
	var rig networkRig
	rig.relay, err = relay.Start(relayed.Host, n.Speed)
	ok(t, err)
	t.Cleanup(rig.relay.Close)
	relayed.Host = rig.relay.Address

	rig.conn = r.connect(t, relayed.String(), 4)
	rig.conn.SetSilenceTimeout(n.silenceTimeout)
	rig.db, rig.store = logOn(t, rig.conn)
	t.Cleanup(rig.relay.HangUp) // Closing a pool waits for its silent connections.
	return rig
}

func certificateIsChecked(t *testing.T, server *pgtest.Server) {
	trustingNothing, _, _ := strings.Cut(server.URL, "&sslrootcert=")
	_, err := postgres.Open(t.Context(), trustingNothing)
	if _, refused := errors.AsType[x509.UnknownAuthorityError](err); !refused {
		t.Fatalf("got %v, want an unknown authority", err)
	}
}

func useEverything(t *testing.T, rig networkRig) {
	seen := follow(t, rig.store, 10*time.Millisecond)
	want(t, "the first ID", appendOne(t, rig.store), int64(1))
	want(t, "followed", receive(t, seen), int64(1))

	encrypted := core.StageSQL(driver.Statement{SQL: "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"})
	ok(t, errorOf(rig.db.Commit(t.Context(), rig.store.StageAppend(input("a")), encrypted)))
	want(t, "encrypted", encrypted.Result()[0].Values[0][0], true)
	want(t, "followed", receive(t, seen), int64(2))
}

func leaveSilentConnections(t *testing.T, rig networkRig) {
	seen := follow(t, rig.store, 10*time.Millisecond)
	appendOne(t, rig.store)
	want(t, "followed", receive(t, seen), int64(1))

	rig.relay.SilenceOpen()
	keyed := input("a")
	keyed.IdempotencyKey = "k"
	note := core.StageSQL(driver.Statement{SQL: "SELECT 7"})
	ok(t, receive(t, start(func() error {
		return errorOf(rig.db.Commit(context.Background(), rig.store.StageAppend(keyed), note))
	})))
	want(t, "the SQL's result", note.Result()[0].Values[0][0], int64(7))
	want(t, "followed", receive(t, seen), int64(2))
}

// A write without a key would be in doubt if it were sent on a connection that had ended.
func skipClosedConnections(t *testing.T, rig networkRig) {
	value(t, rig.db, "CREATE TABLE t (n integer)")
	rig.relay.HangUp()
	want(t, "inserted", value(t, rig.conn, "INSERT INTO t VALUES (1) RETURNING n"), int64(1))
}

// The event takes longer than the silence timeout to cross the link, in either direction.
func carryLargeEvent(t *testing.T, rig networkRig) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is told to limit what it has yet to send")
	}
	payload := strings.Repeat("x", 3*slowNetwork.BytesPerSecond)
	in := input("a")
	in.Data = payload
	ok(t, errorOf(rig.store.Append(t.Context(), in)))

	stored, err := rig.store.Get(t.Context(), "a", 1)
	ok(t, err)
	want(t, "read back whole", string(stored.Data) == `"`+payload+`"`, true)
}
