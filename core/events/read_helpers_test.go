package events_test

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

// readRig is a database in memory that counts its reads.
type readRig struct {
	driver.Conn
	t  *testing.T
	db *core.DB

	reads, rows, textBytes atomic.Int64
}

func newReadRig(t *testing.T) *readRig {
	t.Helper()
	conn, _, err := driver.Open(t.Context(), "memory:")
	r := &readRig{Conn: conn, t: t}
	r.ok(err)
	r.db = core.New(r, sqlite.Dialect(), core.Options{})
	t.Cleanup(func() {
		r.ok(r.db.Close())
		if closer, is := conn.(io.Closer); is {
			r.ok(closer.Close())
		}
	})
	return r
}

func (r *readRig) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	rows, err := r.Conn.Execute(ctx, s)
	r.reads.Add(1)
	r.rows.Add(int64(len(rows.Values)))
	for _, value := range slices.Concat(rows.Values...) {
		text, _ := value.(string)
		r.textBytes.Add(int64(len(text)))
	}
	return rows, err
}

func (r *readRig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *readRig) open(prefix string) *events.Store {
	r.t.Helper()
	s, err := events.Open(r.t.Context(), r.db, events.Options{TablePrefix: prefix})
	r.ok(err)
	return s
}

// add appends n events in one call.
func (r *readRig) add(s *events.Store, n int, in events.Input) {
	r.t.Helper()
	_, err := s.AppendAll(r.t.Context(), slices.Repeat([]events.Input{in}, n))
	r.ok(err)
}

func anEvent(assetID, eventType string) events.Input {
	return events.Input{AssetType: "thing", AssetID: assetID, Type: eventType, Data: 1, Actor: events.User("u1")}
}
