package clustertest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/testrig/relay"
)

// LocalWithRelays is [Local] for a cluster that can be partitioned. A relay carries
// each node's connections to etcd, and the other nodes' connections to it.
// Clients and HAProxy reach the nodes directly.
func LocalWithRelays(t testing.TB) *Cluster {
	t.Helper()
	return local(t, true)
}

// Partition cuts the primary off from etcd and its standbys, while clients still
// reach it. It returns the time of the promotion that follows.
//
// Since the lease is ended early, there are two primaries for a while: until the
// old one's Patroni gives up on etcd, after its retry_timeout, and demotes it.
func (c *Cluster) Partition(ctx context.Context) (promoted time.Time, err error) {
	if !c.relayed {
		return time.Time{}, errors.New("this cluster has no relays to cut")
	}
	return c.losePrimary(ctx, (*Node).cutOff)
}

// route returns the address by which the cluster's own traffic, to or from a node, reaches a port.
func (c *Cluster) route(n *Node, port int) (string, error) {
	if !c.relayed {
		return address(port), nil
	}
	r, err := relay.Start(address(port), relay.Speed{})
	if err != nil {
		return "", err
	}
	n.relays = append(n.relays, r)
	return r.Address, nil
}

func (n *Node) cutOff() error {
	n.isCutOff = true
	for _, r := range n.relays {
		r.Cut()
	}
	return nil
}

func (n *Node) reconnect() {
	if !n.isCutOff {
		return
	}
	n.isCutOff = false
	for _, r := range n.relays {
		r.HangUp()
	}
}
