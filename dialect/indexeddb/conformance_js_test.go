package indexeddb_test

import (
	"io"
	"testing"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/indexeddb"
	_ "github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func TestConformance(t *testing.T) {
	// The cases share a database, and the cache is small, so that they also read what IndexedDB holds.
	conn := openConn(t, newName(t), indexeddb.Options{CacheBytes: 256 << 10})
	conformance.Run(t, func(*testing.T) conformance.Database {
		return conformance.Database{Conn: conn, Dialect: indexeddb.Dialect()}
	})
}

func TestConformanceInMemory(t *testing.T) {
	conn, dialect, err := driver.Open(t.Context(), "memory:")
	ok(t, err)
	if closer, is := conn.(io.Closer); is {
		t.Cleanup(func() { ok(t, closer.Close()) })
	}
	conformance.Run(t, func(*testing.T) conformance.Database {
		return conformance.Database{Conn: conn, Dialect: dialect}
	})
}
