package matrix

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/testrig/pgtest"
)

const (
	anyVersion     = 0
	maxConnections = "max_connections=300"
)

// declinedError is why a source has no server to offer, so that the next is tried.
type declinedError string

func (e declinedError) Error() string { return string(e) }

// server is a PostgreSQL server that rows share.
type server struct {
	url, origin string
	stop        func() error
}

// sources are tried in order.
var sources = []func(ctx context.Context, major int) (*server, error){fromVariable, fromContainer, fromInstallation}

// servers holds what each version's search gave.
var servers = struct {
	sync.Mutex
	found  map[int]*server
	failed map[int]error
}{found: map[int]*server{}, failed: map[int]error{}}

// server returns the URL of a server of a major version, or of any, and notes where it came from.
func (r *row) server(t *testing.T, major int) string {
	t.Helper()
	s, err := sharedServer(major)
	r.require(t, err)
	r.note(s.origin)
	return s.url
}

// require skips the row if err says that something is not installed.
func (r *row) require(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, pgtest.ErrNotInstalled) {
		r.missing(t, err.Error())
	}
	ok(t, err)
}

func sharedServer(major int) (*server, error) {
	servers.Lock()
	defer servers.Unlock()
	if servers.found[major] == nil && servers.failed[major] == nil {
		if s, err := findServer(context.Background(), major); err != nil {
			servers.failed[major] = err
		} else {
			servers.found[major] = s
		}
	}
	return servers.found[major], servers.failed[major]
}

func findServer(ctx context.Context, major int) (*server, error) {
	var passedOver []string
	for _, source := range sources {
		s, err := source(ctx, major)
		if reason, declined := errors.AsType[declinedError](err); declined {
			passedOver = append(passedOver, string(reason))
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s; %w", strings.Join(passedOver, "; "), err)
		}
		version, err := ask(ctx, s.url, "SELECT CAST(CAST(current_setting('server_version_num') AS integer) / 10000 AS text)")
		if err == nil && (major == anyVersion || version == strconv.Itoa(major)) {
			s.origin = "PostgreSQL " + version + " " + s.origin
			return s, nil
		}
		if err := errors.Join(err, s.stop()); err != nil {
			return nil, fmt.Errorf("the server %s: %w", s.origin, err)
		}
		passedOver = append(passedOver, "the server "+s.origin+" is version "+version)
	}
	return nil, errors.New(strings.Join(passedOver, "; "))
}

func stopServers() error {
	servers.Lock()
	defer servers.Unlock()
	var err error
	for _, s := range servers.found {
		err = errors.Join(err, s.stop())
	}
	clear(servers.found)
	return err
}

func fromVariable(context.Context, int) (*server, error) {
	url := os.Getenv(pgtest.URLVariable)
	if url == "" {
		return nil, declinedError(pgtest.URLVariable + " is not set")
	}
	return &server{url: url, origin: "at " + pgtest.URLVariable, stop: func() error { return nil }}, nil
}

func fromInstallation(ctx context.Context, major int) (*server, error) {
	local, err := pgtest.Start(ctx, pgtest.Options{Major: major, Settings: []string{maxConnections}})
	if err != nil {
		return nil, err
	}
	return &server{url: local.URL, origin: "from " + local.Bin, stop: local.Close}, nil
}

// ask returns the one text that a query gives.
func ask(ctx context.Context, url, query string) (answer string, err error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, query).Scan(&answer)
	return answer, err
}
