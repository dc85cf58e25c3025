package matrix

import (
	"testing"

	"example.com/outside"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/driver"
)

func init() {
	addRow("outside-module", func(t *testing.T, r *row) {
		r.note("the dialect in examples/dialect, which can use only exported names")
		url := r.schema(t, anyVersion)
		connect := func(t *testing.T) driver.Conn { return outside.NewConn(openPool(t, libpq, url)) }
		r.suite(t, func(t *testing.T) conformance.Database {
			return conformance.Database{Conn: connect(t), Dialect: outside.Dialect(), Connect: connect}
		})
	})
}
