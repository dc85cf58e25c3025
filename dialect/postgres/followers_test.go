package postgres_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func TestFollowedLogsStayWithinThePool(t *testing.T) {
	const logs, poolSize = 12, 2
	url, name := newSchema(t), rand.Text()
	db := openDB(t, fmt.Sprintf("%s&pool_max_conns=%d&application_name=%s", url, poolSize, name), core.Options{})
	other := openDB(t, url, core.Options{})
	var writers []*events.Store
	var followed []<-chan any
	for i := range logs {
		opts := events.Options{TablePrefix: fmt.Sprintf("log%d_", i)}
		store, err := events.Open(t.Context(), db, opts)
		ok(t, err)
		writer, err := events.Open(t.Context(), other, opts)
		ok(t, err)
		writers, followed = append(writers, writer), append(followed, follow(t, store, 0))
	}
	for i, writer := range writers {
		id := appendOne(t, writer)
		want(t, "followed ID", receive(t, followed[i]), id)
	}
	// One more listens for notifications.
	within := value(t, other, "SELECT count(*) BETWEEN 1 AND CAST(? AS BIGINT) FROM pg_stat_activity WHERE application_name = ?", int64(poolSize+1), name)
	want(t, "connections within the pool", within, true)
}
