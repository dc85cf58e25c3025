package pgtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// PgBouncer starts the installed PgBouncer in transaction mode in front of the
// server at serverURL, and returns a URL for it that asks for nothing special.
func PgBouncer(t testing.TB, serverURL string) string {
	t.Helper()
	var d daemon
	t.Cleanup(func() { Require(t, errors.Join(d.signal(syscall.SIGKILL), os.RemoveAll(d.folder))) })
	pooled, err := startPgBouncer(t.Context(), &d, serverURL)
	Require(t, err)
	return pooled
}

// FindPgBouncer returns the installed program.
func FindPgBouncer() (string, error) {
	// Debian keeps it outside a user's PATH.
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if program, err := exec.LookPath(name); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("PgBouncer is %w", ErrNotInstalled)
}

func startPgBouncer(ctx context.Context, d *daemon, serverURL string) (string, error) {
	program, err := FindPgBouncer()
	if err != nil {
		return "", err
	}
	server, err := pgconn.ParseConfig(serverURL)
	if err != nil {
		return "", err
	}
	if err := d.prepare(); err != nil {
		return "", err
	}
	password := cmp.Or(server.Password, "unused")
	users, err := d.writeFile("users", fmt.Sprintf("%q %q\n", server.User, password))
	if err != nil {
		return "", err
	}
	// Round robin moves a client to another session at each transaction, as a busy pooler does.
	config, err := d.writeFile("pgbouncer.ini", fmt.Sprintf(`[databases]
pooled = host=%s port=%d dbname=%s connect_query='SET search_path = %s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = plain
auth_file = %s
pool_mode = transaction
server_round_robin = 1
server_tls_sslmode = prefer
max_client_conn = 500
log_connections = 0
log_disconnections = 0
`, server.Host, server.Port, cmp.Or(server.Database, server.User), cmp.Or(server.RuntimeParams["search_path"], "public"), d.port, users))
	if err != nil {
		return "", err
	}
	d.program = []string{program, config}
	pooled := url.URL{Scheme: "postgres", User: url.UserPassword(server.User, password), Host: "127.0.0.1:" + d.port, Path: "pooled", RawQuery: "sslmode=disable"}
	return pooled.String(), d.start(ctx, pooled.String())
}
