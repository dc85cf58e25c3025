package d1http_test

import (
	"testing"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/driver"
)

func TestConformance(t *testing.T) {
	front := workerd(t).REST
	conformance.Run(t, func(t *testing.T) conformance.Database {
		connect := func(t *testing.T) driver.Conn { return front.Connect(t) }
		return conformance.Database{Conn: connect(t), Dialect: d1http.Dialect(), Connect: connect}
	})
}
