// Package d1test runs a D1 database on loopback, on Cloudflare's own runtime
// (workerd, through a pinned miniflare). It needs Node.js and npm, and installs
// its packages into the user's cache folder on first use.
//
//	server := d1test.Start(t)
//	db := core.New(server.REST.Connect(t), d1http.Dialect(), core.Options{})
package d1test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/internal/testrig/testenv"
)

// ErrNoNode matches a failure to start because Node.js or npm is not installed.
var ErrNoNode = errors.New("D1 on workerd needs Node.js and npm")

// Server is one database, empty at first, with several ways in. They all take the same token.
type Server struct {
	REST    Front // a stand-in for Cloudflare's REST API
	Gateway Front // the gateway Worker

	// SecretlessGateway is the gateway as deployed before its secret is set.
	SecretlessGateway Front

	stop func() error
}

// Front is a way to reach the database.
type Front struct{ Endpoint, Account, Database, Token string }

// Options returns what d1http.New needs, without pacing.
func (f Front) Options() d1http.Options {
	return d1http.Options{Endpoint: f.Endpoint, Account: f.Account, Database: f.Database, Token: f.Token, Rate: d1http.Unpaced}
}

// URL returns a database URL without pacing. Whoever opens it needs Token in CLOUDFLARE_API_TOKEN.
func (f Front) URL() string {
	return "d1://" + f.Account + "/" + f.Database + "?rate=off&endpoint=" + url.QueryEscape(f.Endpoint)
}

// Connect returns a Conn without pacing, whose connections end with the test.
func (f Front) Connect(t testing.TB) *d1http.Conn {
	t.Helper()
	return Connect(t, f.Options())
}

// Connect returns a Conn whose connections end with the test.
func Connect(t testing.TB, opts d1http.Options) *d1http.Conn {
	t.Helper()
	if opts.Client == nil {
		// workerd drops a connection after five idle seconds, and a write sent just then would have an unknown outcome.
		opts.Client = &http.Client{Transport: &http.Transport{IdleConnTimeout: 2 * time.Second, MaxConnsPerHost: 32, MaxIdleConnsPerHost: 32}}
		t.Cleanup(opts.Client.CloseIdleConnections)
	}
	conn, err := d1http.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

// Start returns a Server that stops with the test. Without Node.js it skips
// the test, or fails it under CI=true.
func Start(t testing.TB) *Server {
	t.Helper()
	testenv.SkipIfShort(t)
	server, err := Launch(t.Context())
	Require(t, err)
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}

// Require ends a test whose server [Launch] could not start, as [Start] does.
func Require(t testing.TB, launchErr error) {
	t.Helper()
	if errors.Is(launchErr, ErrNoNode) {
		testenv.Missing(t, launchErr.Error())
	}
	if launchErr != nil {
		t.Fatal(launchErr)
	}
}

// Launch starts a Server for a program, or for TestMain; ctx bounds only the start.
// Its processes end on Close, or when this process dies.
func Launch(ctx context.Context) (*Server, error) {
	server, err := launch(ctx)
	if err != nil {
		return nil, fmt.Errorf("d1test: %w", err)
	}
	return server, nil
}

// Close stops the processes and removes the database. It is idempotent.
func (s *Server) Close() error { return s.stop() }

type worker struct {
	Name     string            `json:"name"`
	Script   string            `json:"script"`
	Bindings map[string]string `json:"bindings,omitempty"`
}

func launch(ctx context.Context) (*Server, error) {
	for _, program := range []string{"node", "npm"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNoNode, err)
		}
	}
	dir, err := install(ctx)
	if err != nil {
		return nil, err
	}
	gateway, err := gatewayScript(ctx)
	if err != nil {
		return nil, err
	}
	const account, database = "test-account", "test-db"
	token := rand.Text()
	urls, stop, err := runWorkers(ctx, dir, []worker{
		{"rest", restScript, map[string]string{"TOKEN": token, "ACCOUNT": account, "DATABASE": database}},
		{"gateway", gateway, map[string]string{"DAYBOOK_SECRET": token}},
		{"secretless", gateway, nil},
	})
	if err != nil {
		return nil, err
	}
	return &Server{
		REST:              Front{urls["rest"] + "/client/v4", account, database, token},
		Gateway:           Front{urls["gateway"], "gateway", "DB", token},
		SecretlessGateway: Front{urls["secretless"], "gateway", "DB", token},
		stop:              stop,
	}, nil
}

// runWorkers starts server/main.js, and returns each worker's URL by name.
func runWorkers(ctx context.Context, dir string, workers []worker) (urls map[string]string, stop func() error, err error) {
	running, end := context.WithCancel(context.Background())
	node := exec.CommandContext(running, "node", "--input-type=module", "--eval", mainScript)
	var log bytes.Buffer
	node.Dir, node.Stderr = dir, &log
	stdin, inErr := node.StdinPipe()
	stdout, outErr := node.StdoutPipe()
	// Node is asked to stop, because killing it would orphan workerd.
	node.Cancel, node.WaitDelay = func() error { return stdin.Close() }, time.Minute
	if err = errors.Join(inErr, outErr); err == nil {
		err = node.Start()
	}
	if err != nil {
		end()
		return nil, nil, err
	}
	stop = sync.OnceValue(func() error {
		end()
		if err := node.Wait(); !errors.Is(err, context.Canceled) && err != nil {
			return fmt.Errorf("miniflare: %w\n%s", err, &log)
		}
		return nil
	})

	defer context.AfterFunc(ctx, end)()
	if err = json.NewEncoder(stdin).Encode(workers); err == nil {
		err = json.NewDecoder(stdout).Decode(&urls)
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("starting workerd: %w", err), stop())
	}
	return urls, stop, nil
}
