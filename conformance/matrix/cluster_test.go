package matrix

import (
	"testing"

	"github.com/daybook/daybook/internal/testrig/clustertest"
)

func init() {
	addRow("postgres-cluster", func(t *testing.T, r *row) {
		cluster, err := clustertest.Start(t.Context())
		r.require(t, err)
		t.Cleanup(func() { ok(t, cluster.Close()) })
		r.note("three Patroni nodes, with synchronous replication")

		// The suite makes no failover, so it can wait for a host that is only busy.
		url := cluster.URL + "&connect_timeout=30"
		wantAnswer(t, url, "SELECT CAST(count(*) AS text) FROM pg_stat_replication WHERE sync_state = 'sync'", "2")
		r.pgx(t, url)
	})
}
