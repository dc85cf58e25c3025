package matrix

import (
	"errors"
	"os"
	"testing"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/d1test"
)

// These name a hosted database for the suite to fill and empty. Nothing else reads
// them, and the suite reads no other, so no one's everyday credentials are used by accident.
const (
	hostedAccount  = "DAYBOOK_TEST_D1_ACCOUNT"
	hostedDatabase = "DAYBOOK_TEST_D1_DATABASE"
	hostedToken    = "DAYBOOK_TEST_D1_TOKEN"
)

func init() {
	addRow("d1-rest", func(t *testing.T, r *row) {
		r.note("workerd, behind a stand-in for the REST API")
		r.d1(t, r.workerd(t).REST.Options())
	})
	addRow("d1-gateway", func(t *testing.T, r *row) {
		r.note("workerd, behind the gateway Worker")
		r.d1(t, r.workerd(t).Gateway.Options())
	})
	hosted := d1http.Options{Account: os.Getenv(hostedAccount), Database: os.Getenv(hostedDatabase), Token: os.Getenv(hostedToken)}
	if hosted != (d1http.Options{}) {
		addRow("d1-hosted", func(t *testing.T, r *row) {
			r.note("Cloudflare's API, at the default pacing")
			r.d1(t, hosted)
		})
	}
}

func (r *row) workerd(t *testing.T) *d1test.Server {
	t.Helper()
	server, err := d1test.Launch(t.Context())
	if errors.Is(err, d1test.ErrNoNode) {
		r.missing(t, err.Error())
	}
	ok(t, err)
	t.Cleanup(func() { ok(t, server.Close()) })
	return server
}

func (r *row) d1(t *testing.T, opts d1http.Options) {
	t.Helper()
	connect := func(t *testing.T) driver.Conn { return d1test.Connect(t, opts) }
	r.suite(t, func(t *testing.T) conformance.Database {
		return conformance.Database{Conn: connect(t), Dialect: d1http.Dialect(), Connect: connect}
	})
}
