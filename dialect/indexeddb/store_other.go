//go:build !js

package indexeddb

import (
	"context"
	"errors"

	"github.com/daybook/daybook/driver"
)

var errNoBrowser = driver.Mark(errors.New("IndexedDB needs a browser; build with GOOS=js GOARCH=wasm"), errors.ErrUnsupported)

func openStore(context.Context, string) (pageStore, error) { return nil, errNoBrowser }

func destroyStore(context.Context, string) error { return errNoBrowser }
