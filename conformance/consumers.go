package conformance

import (
	"context"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func ignorePage(context.Context, []events.Event) ([]driver.Statement, error) { return nil, nil }
