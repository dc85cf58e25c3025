package clustertest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
)

const (
	// patience bounds each wait for the cluster, and is ample on a busy machine.
	patience     = 4 * time.Minute
	lookTimeout  = 30 * time.Second
	pollInterval = 250 * time.Millisecond
)

// await calls look until it succeeds.
func await(ctx context.Context, interval time.Duration, look func(context.Context) error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		return struct{}{}, look(ctx)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(interval)), backoff.WithMaxElapsedTime(patience))
	return err
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// call sends a request with a JSON body to etcd or Patroni, and wants success.
func call(ctx context.Context, method string, port int, path string, body any) ([]byte, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+address(port)+path, &encoded)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return reply, err
}

// checkEtcd fails until etcd has decided its cluster's version. A Patroni that asks any earlier exits.
func (c *Cluster) checkEtcd(ctx context.Context) error {
	if c.etcd.hasExited() {
		return backoff.Permanent(errors.New("etcd has ended"))
	}
	reply, err := call(ctx, http.MethodGet, c.ports.Etcd, "/version", nil)
	if err != nil {
		return err
	}
	if bytes.Contains(reply, []byte("not_decided")) {
		return errors.New("etcd has not decided its version")
	}
	return nil
}

// stored returns one of Patroni's keys in etcd, and the lease that it lasts for.
func (c *Cluster) stored(ctx context.Context, name string) (value []byte, lease string, err error) {
	key := []byte("/service/" + scope + "/" + name)
	reply, err := call(ctx, http.MethodPost, c.ports.Etcd, "/v3/kv/range", map[string]any{"key": key})
	if err != nil {
		return nil, "", err
	}
	var found struct {
		KVs []struct {
			Value []byte
			Lease string
		}
	}
	if err := json.Unmarshal(reply, &found); err != nil {
		return nil, "", err
	}
	if len(found.KVs) == 0 {
		return nil, "", fmt.Errorf("etcd has no key %s", key)
	}
	return found.KVs[0].Value, found.KVs[0].Lease, nil
}

func (c *Cluster) node(name string) (*Node, error) {
	for _, n := range c.Nodes {
		if n.Name == name {
			return n, nil
		}
	}
	return nil, fmt.Errorf("there is no node %q", name)
}

// Primary returns the node that holds the lease.
func (c *Cluster) Primary(ctx context.Context) (*Node, error) {
	name, _, err := c.stored(ctx, "leader")
	if err != nil {
		return nil, err
	}
	return c.node(string(name))
}

// Standbys returns the nodes that commits wait for, and that a failover could promote. There is at least one.
func (c *Cluster) Standbys(ctx context.Context) ([]*Node, error) {
	value, _, err := c.stored(ctx, "sync")
	if err != nil {
		return nil, err
	}
	var state struct {
		Names string `json:"sync_standby"`
	}
	if err := json.Unmarshal(value, &state); err != nil {
		return nil, err
	}
	var standbys []*Node
	for name := range strings.SplitSeq(state.Names, ",") {
		n, err := c.node(name)
		if err != nil {
			return nil, err
		}
		standbys = append(standbys, n)
	}
	return standbys, nil
}

const wholeSQL = `SELECT NOT pg_is_in_recovery() AND count(*) = 2
	FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = 'sync'`

// checkWhole fails unless the cluster could lose its primary and go on.
func (c *Cluster) checkWhole(ctx context.Context) error {
	for _, p := range c.processes() {
		if p.hasExited() {
			return backoff.Permanent(fmt.Errorf("%s has ended", p.command[0]))
		}
	}
	standbys, err := c.Standbys(ctx)
	if err != nil {
		return err
	}
	if len(standbys) < nodeCount-1 {
		return fmt.Errorf("only %s is a synchronous standby", standbys[0].Name)
	}
	for _, n := range standbys {
		if _, err := call(ctx, http.MethodGet, n.apiPort, "/synchronous", nil); err != nil {
			return err
		}
	}
	return errors.Join(check(ctx, c.ProxyURL, wholeSQL), check(ctx, c.StandbysURL, "SELECT pg_is_in_recovery()"))
}

// check fails unless a query gives true.
func check(ctx context.Context, url, query string) error {
	answers, err := ask[bool](ctx, url, query)
	if err == nil && !answers[0] {
		return fmt.Errorf("this is false: %s", query)
	}
	return err
}

// ask returns the one column of a query.
func ask[T any](ctx context.Context, url, query string, args ...any) ([]T, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, query, args...) // The rows have its error too.
	return pgx.CollectRows(rows, pgx.RowTo[T])
}
