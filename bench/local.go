package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/daybook/daybook/internal/testrig/d1test"
	"github.com/daybook/daybook/internal/testrig/pgtest"
	"github.com/daybook/daybook/internal/workload"
)

// openTarget takes a URL, or the name of a kind of database to start on a
// temporary folder. A target is named without its URL, which may hold a password.
func openTarget(ctx context.Context, url string) (t *workload.Target, remove func() error, err error) {
	switch url {
	case "sqlite":
		folder, err := os.MkdirTemp("", "daybook-bench")
		return &workload.Target{Name: "SQLite", URL: "sqlite:" + filepath.Join(folder, "bench.db")}, func() error { return os.RemoveAll(folder) }, err
	case "postgres":
		server, err := pgtest.Start(ctx, pgtest.Options{Durable: true})
		if err != nil {
			return nil, nil, err
		}
		return &workload.Target{Name: "PostgreSQL", URL: server.URL}, server.Close, nil
	case "d1":
		server, err := d1test.Launch(ctx)
		if err != nil {
			return nil, nil, err
		}
		if err := os.Setenv("CLOUDFLARE_API_TOKEN", server.Gateway.Token); err != nil {
			return nil, nil, errors.Join(err, server.Close())
		}
		return &workload.Target{Name: "D1 on local workerd", URL: server.Gateway.URL()}, server.Close, nil
	}
	scheme, _, found := strings.Cut(url, ":")
	if !found {
		return nil, nil, errors.New(`-db takes a URL such as sqlite:PATH, or "sqlite", "postgres" or "d1"`)
	}
	return &workload.Target{Name: scheme, URL: url}, func() error { return nil }, nil
}
