//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/testrig/d1test"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

const (
	replicas      = 3
	orders        = 250
	eventsOfOrder = 4
	webhooks      = orders * eventsOfOrder

	// patience turns a hang into a failure.
	patience = 5 * time.Minute

	replicaVariable = "ORDERS_TEST_REPLICA"
)

// TestMain makes the test binary a replica, if it was started as one. It inherits its listener, so its address outlives it.
func TestMain(m *testing.M) {
	if os.Getenv(replicaVariable) == "" {
		os.Exit(m.Run())
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		log.Fatal(err)
	}
	lease, err := time.ParseDuration(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	if err := run(listener, config{databaseURL: os.Args[1], webhookURL: os.Args[2], lease: lease}); err != nil {
		log.Fatal(err)
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// receiver records webhooks. A replica posts them to its own number.
type receiver struct {
	t *testing.T

	mu         sync.Mutex
	deliveries int
	newest     map[string]int64 // the highest version of each order
	distinct   int
	lastSender int
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var e events.Event
	if err := json.NewDecoder(request.Body).Decode(&e); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest) // Its sender was killed halfway.
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deliveries++
	r.lastSender, _ = strconv.Atoi(strings.TrimPrefix(request.URL.Path, "/"))
	newest := r.newest[e.AssetID]
	if e.Version > newest+1 {
		r.t.Errorf("version %d of %s came before version %d", e.Version, e.AssetID, newest+1)
	}
	if e.Version > newest {
		r.newest[e.AssetID] = e.Version
		r.distinct++
	}
}

// await returns the latest sender, once so many different webhooks have come.
func (r *receiver) await(ctx context.Context, distinct int) (sender int) {
	r.t.Helper()
	for {
		r.mu.Lock()
		got, sender := r.distinct, r.lastSender
		r.mu.Unlock()
		if got >= distinct {
			return sender
		}
		if ctx.Err() != nil {
			r.t.Fatalf("%d different webhooks have come, want %d: %v", got, distinct, context.Cause(ctx))
		}
		time.Sleep(time.Millisecond)
	}
}

// cluster is replicas in processes of their own, and the receiver of their webhooks.
type cluster struct {
	t                       *testing.T
	databaseURL, webhookURL string
	lease                   time.Duration
	receiver                *receiver

	addresses [replicas]string
	listeners [replicas]*os.File
	processes [replicas]*exec.Cmd
}

func startCluster(t *testing.T, databaseURL string, lease time.Duration) *cluster {
	t.Helper()
	c := &cluster{t: t, databaseURL: databaseURL, lease: lease, receiver: &receiver{t: t, newest: map[string]int64{}}}
	server := httptest.NewServer(c.receiver)
	t.Cleanup(server.Close)
	c.webhookURL = server.URL
	for i := range replicas {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		ok(t, err)
		c.addresses[i] = listener.Addr().String()
		c.listeners[i], err = listener.File()
		ok(t, err)
		ok(t, listener.Close())
		c.start(i)
		t.Cleanup(func() {
			_ = c.end(i, syscall.SIGKILL) // It has ended already, unless the test has failed.
			ok(t, c.listeners[i].Close())
		})
	}
	return c
}

func (c *cluster) start(i int) {
	cmd := exec.CommandContext(c.t.Context(), os.Args[0], c.databaseURL, fmt.Sprint(c.webhookURL, "/", i), c.lease.String())
	cmd.Env = append(os.Environ(), replicaVariable+"=1")
	cmd.ExtraFiles, cmd.Stderr = []*os.File{c.listeners[i]}, c.t.Output()
	ok(c.t, cmd.Start())
	c.processes[i] = cmd
}

func (c *cluster) end(i int, signal syscall.Signal) error {
	if err := c.processes[i].Process.Signal(signal); err != nil {
		return err
	}
	return c.processes[i].Wait()
}

// stop asks each replica to stop, once it serves, and wants it to do so cleanly.
func (c *cluster) stop(ctx context.Context) {
	for i := range replicas {
		_, _, err := c.send(ctx, i, "GET /orders/0", "", "")
		ok(c.t, err)
		ok(c.t, c.end(i, syscall.SIGTERM))
	}
}

// client keeps no connection open, since a server waits for those that have had no request before it stops.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (c *cluster) send(ctx context.Context, replica int, route, key, body string) (status int, reply string, err error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.addresses[replica%replicas]+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(bytes.TrimSpace(text)), err
}

// command sends a request to one replica after another, until one answers it.
func (c *cluster) command(ctx context.Context, replica int, path, body, wantStatus string) error {
	for ; ctx.Err() == nil; replica++ {
		status, reply, err := c.send(ctx, replica, "POST "+path, path, body)
		if err != nil || status == http.StatusServiceUnavailable {
			continue
		}
		if status != http.StatusOK || !strings.Contains(reply, wantStatus) {
			return fmt.Errorf("%s: got %d %s, want the status %s", path, status, reply, wantStatus)
		}
		return nil
	}
	return ctx.Err()
}

// trade takes every order from placed to delivered in the background, each step on another replica.
func (c *cluster) trade(ctx context.Context) (_ context.Context, wait func() error) {
	const customers = 10
	ctx, fail := context.WithCancelCause(ctx)
	var group errgroup.Group
	for customer := range customers {
		group.Go(func() error {
			body := fmt.Sprintf(`{"customer":"c-%d","cents":100}`, customer)
			for order := customer; order < orders; order += customers {
				for n, step := range [eventsOfOrder][2]string{{"", "placed"}, {"/pay", "paid"}, {"/ship", "shipped"}, {"/deliver", "delivered"}} {
					if err := c.command(ctx, order+n, fmt.Sprint("/orders/", order, step[0]), body, step[1]); err != nil {
						fail(err)
						return err
					}
				}
			}
			return nil
		})
	}
	c.t.Cleanup(func() {
		fail(nil)
		_ = group.Wait()
	})
	return ctx, group.Wait
}

// wantAllDelivered checks the projection, through each replica.
func (c *cluster) wantAllDelivered(ctx context.Context) {
	for replica := range replicas {
		_, reply, err := c.send(ctx, replica, fmt.Sprintf("GET /customers/c-%d/orders", replica), "", "")
		ok(c.t, err)
		if strings.Count(reply, `"delivered"`) != orders/10 {
			c.t.Errorf("replica %d lists %s, want %d delivered orders", replica, reply, orders/10)
		}
	}
}

func onEachBackend(t *testing.T, test func(ctx context.Context, t *testing.T, databaseURL string)) {
	t.Helper()
	for name, url := range map[string]func(*testing.T) string{
		"sqlite":   func(t *testing.T) string { t.Helper(); return "sqlite:" + filepath.Join(t.TempDir(), "orders.db") },
		"postgres": func(t *testing.T) string { t.Helper(); return pgtest.URL(t) },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			test(ctx, t, url(t))
		})
	}
}

func TestThreeReplicasDeliverEachWebhookOnce(t *testing.T) {
	onEachBackend(t, func(ctx context.Context, t *testing.T, databaseURL string) {
		t.Helper()
		c := startCluster(t, databaseURL, patience)
		ctx, wait := c.trade(ctx)
		ok(t, wait())
		c.wantAllDelivered(ctx)
		c.receiver.await(ctx, webhooks)
		c.stop(ctx)

		c.receiver.mu.Lock()
		defer c.receiver.mu.Unlock()
		if c.receiver.deliveries != webhooks {
			t.Errorf("%d deliveries of %d webhooks", c.receiver.deliveries, webhooks)
		}
	})
}

func TestReplicasThatAreKilledMissNoWebhookAndKeepEachOrdersSequence(t *testing.T) {
	onEachBackend(t, func(ctx context.Context, t *testing.T, databaseURL string) {
		t.Helper()
		c := startCluster(t, databaseURL, time.Second)
		ctx, wait := c.trade(ctx)
		random := rand.New(rand.NewPCG(1, 2))
		for kills, due := 0, 20; due < webhooks; kills, due = kills+1, due+50+random.IntN(150) {
			// Every other victim is the one that sends the webhooks.
			victim := c.receiver.await(ctx, due)
			if kills%2 == 1 {
				victim = random.IntN(replicas)
			}
			_ = c.end(victim, syscall.SIGKILL) // Its error is that it was killed.
			c.start(victim)
		}
		ok(t, wait())
		c.receiver.await(ctx, webhooks)
		c.wantAllDelivered(ctx)
		c.stop(ctx)
	})
}

func TestAnswersAndRefusals(t *testing.T) { onEachBackend(t, checkAnswersAndRefusals) }

func TestAnswersAndRefusalsOnD1(t *testing.T) {
	d1 := d1test.Start(t).REST
	t.Setenv("CLOUDFLARE_API_TOKEN", d1.Token)
	checkAnswersAndRefusals(t.Context(), t, d1.URL())
}

func checkAnswersAndRefusals(ctx context.Context, t *testing.T, databaseURL string) {
	t.Helper()
	c := startCluster(t, databaseURL, patience)
	const order = `{"customer":"c-1","cents":1}`
	for i, step := range []struct {
		route, key, body string
		status           int
		reply            string
	}{
		{"GET /orders/1", "", "", http.StatusNotFound, "no such order"},
		{"POST /orders/1", "", `{"customer":"\u0000","cents":1}`, http.StatusBadRequest, "customer"},
		{"POST /orders/1", "", `{`, http.StatusBadRequest, "EOF"},
		{"POST /orders/%00", "", order, http.StatusBadRequest, "asset ID"},
		{"POST /orders/1", "k", order, http.StatusOK, "placed"},
		{"POST /orders/1/cancel", "", "", http.StatusOK, "cancelled"},
		{"GET /customers/c-1/orders", "", "", http.StatusOK, `{"1":"cancelled"}`},
		{"POST /orders/1", "k", order, http.StatusOK, "placed"},
		{"POST /orders/1/pay", "", "", http.StatusConflict, "the order is cancelled"},
	} {
		status, reply, err := c.send(ctx, i, step.route, step.key, step.body)
		ok(t, err)
		if status != step.status || !strings.Contains(reply, step.reply) {
			t.Errorf("%s: got %d %s, want %d and %s", step.route, status, reply, step.status, step.reply)
		}
	}
	c.stop(ctx)
}
