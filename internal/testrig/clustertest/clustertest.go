// Package clustertest runs a replicated PostgreSQL cluster on loopback, from
// installed programs: one etcd, three nodes under Patroni, and HAProxy. One node is
// the primary, and each commit waits for the standbys that are up, and for one at least.
//
// Patroni's own timeouts are long, so that a busy machine causes no failover. A fault
// (faults.go) ends the primary's lease in etcd early, in place of waiting for it to run out.
//
// If the program that started a cluster is killed, the cluster stops too, but for processes that a fault holds still.
package clustertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/testrig/pgtest"
)

const nodeCount = 3

// Cluster is a running cluster. Its methods are for one goroutine at a time.
type Cluster struct {
	// Each URL is a superuser's, and has a query, so more parameters can follow an &.
	URL         string // lists every node, and asks for the primary
	ProxyURL    string // HAProxy's port for the primary
	StandbysURL string // HAProxy's port for the standbys

	Nodes  []*Node
	Folder string // has a folder for each program, with its settings and its log

	programs      programs
	password      string
	relayed       bool // see LocalWithRelays
	etcd, haproxy process
	ports         struct{ Etcd, EtcdPeers, Primary, Standbys int }
}

// Start creates a cluster, and waits until it is whole. The caller closes it.
// If a program is missing, the error matches [pgtest.ErrNotInstalled].
func Start(ctx context.Context) (*Cluster, error) { return create(ctx, false) }

func create(ctx context.Context, relayed bool) (*Cluster, error) {
	found, err := findPrograms(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{programs: found, password: rand.Text(), relayed: relayed}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Local is [Start] for a test. If the test fails, it shows the end of each log.
func Local(t testing.TB) *Cluster {
	t.Helper()
	return local(t, false)
}

func local(t testing.TB, relayed bool) *Cluster {
	t.Helper()
	c, err := create(t.Context(), relayed)
	pgtest.Require(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.logTails())
		}
		pgtest.Require(t, c.Close())
	})
	return c
}

func (c *Cluster) start(ctx context.Context) error {
	var err error
	c.Folder, err = os.MkdirTemp("", "daybook-cluster-")
	if err != nil {
		return err
	}
	if _, err := pgtest.HandOver(c.Folder); err != nil {
		return err
	}
	if err := c.choosePorts(); err != nil {
		return err
	}
	if err := c.configure(); err != nil {
		return err
	}
	if err := c.startPrograms(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, c.logTails())
	}
	return nil
}

func (c *Cluster) startPrograms(ctx context.Context) error {
	if err := c.etcd.start(); err != nil {
		return err
	}
	if err := await(ctx, pollInterval, c.checkEtcd); err != nil {
		return fmt.Errorf("waiting for etcd: %w", err)
	}
	if err := c.haproxy.start(); err != nil {
		return err
	}
	for _, n := range c.Nodes {
		if err := n.patroni.start(); err != nil {
			return err
		}
	}
	return c.Heal(ctx)
}

func (c *Cluster) choosePorts() error {
	ports := []*int{&c.ports.Etcd, &c.ports.EtcdPeers, &c.ports.Primary, &c.ports.Standbys}
	for i := range nodeCount {
		n := &Node{Name: fmt.Sprint("node", i+1)}
		c.Nodes = append(c.Nodes, n)
		ports = append(ports, &n.port, &n.apiPort)
	}
	for _, port := range ports {
		listener, free, err := listenOnLowPort()
		if err != nil {
			return err
		}
		defer listener.Close() // Until then, no other of them can be given its port.
		*port = free
	}

	var nodePorts []int
	for _, n := range c.Nodes {
		n.URL = c.urlOf(n.port)
		nodePorts = append(nodePorts, n.port)
	}
	c.URL = c.urlOf(nodePorts...) + "&target_session_attrs=read-write"
	c.ProxyURL = c.urlOf(c.ports.Primary)
	c.StandbysURL = c.urlOf(c.ports.Standbys)
	return nil
}

func (c *Cluster) urlOf(ports ...int) string {
	var hosts []string
	for _, port := range ports {
		hosts = append(hosts, address(port))
	}
	return fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", c.password, strings.Join(hosts, ","))
}

func (c *Cluster) processes() []*process {
	all := []*process{&c.etcd, &c.haproxy}
	for _, n := range c.Nodes {
		all = append(all, &n.patroni)
	}
	return all
}

// routinePattern matches the lines that would crowd out the rest of a log: SQL, and Patroni's heartbeat.
var routinePattern = regexp.MustCompile(`^\t|STATEMENT:|daybook_refused|no action|Lock owner`)

func (c *Cluster) logTails() string {
	const tailLines = 20
	var text strings.Builder
	for _, p := range c.processes() {
		log, _ := p.log() // One that never started has none.
		lines := slices.DeleteFunc(strings.Split(log, "\n"), routinePattern.MatchString)
		tail := lines[max(len(lines)-tailLines, 0):]
		fmt.Fprintf(&text, "--- %s\n%s\n", filepath.Base(p.folder), strings.Join(tail, "\n"))
	}
	return text.String()
}

// Close ends every process, and removes the folder. It is idempotent.
func (c *Cluster) Close() error {
	var err error
	for _, n := range c.Nodes {
		err = errors.Join(err, n.shutDown())
		for _, r := range n.relays {
			r.Close()
		}
	}
	return errors.Join(err, c.haproxy.kill(), c.etcd.kill(), os.RemoveAll(c.Folder))
}
