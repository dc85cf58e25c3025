package clustertest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"

	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// scope is the cluster's name in etcd.
const scope = "daybook"

// patroniSettings takes the scope, the node's name, its API's address, etcd's
// address, its server's address, its data folder, the bin folder, the password, a file for that,
// and the addresses by which the other nodes reach its API and its server.
//
// A killed process loses nothing that it has written, so fsync can be off.
const patroniSettings = `scope: %[1]s
name: %[2]s
restapi: {listen: "%[3]s", connect_address: "%[10]s"}
etcd3: {hosts: "%[4]s", use_proxies: true} # Otherwise it asks etcd for an address, and passes a relay by.
watchdog: {mode: "off"}
bootstrap:
  initdb: [data-checksums, no-sync, {encoding: UTF8}, {locale: C}, {wal-segsize: "4"}]
  dcs:
    ttl: 60
    loop_wait: 1
    retry_timeout: 25
    synchronous_mode: true
    synchronous_mode_strict: true
    synchronous_node_count: 2
    postgresql:
      use_pg_rewind: true
      use_slots: false
      parameters:
        max_connections: 200
        wal_keep_size: 256MB
        wal_retrieve_retry_interval: 200ms
        hot_standby_feedback: "on"
postgresql:
  listen: "%[5]s"
  connect_address: "%[11]s"
  data_dir: %[6]q
  bin_dir: %[7]q
  pgpass: %[9]q
  authentication:
    superuser: {username: postgres, password: "%[8]s"}
    replication: {username: replicator, password: "%[8]s"}
  pg_hba:
    - host all all 127.0.0.1/32 md5
    - host replication replicator 127.0.0.1/32 md5
  basebackup: [no-sync, {checkpoint: fast}]
  remove_data_directory_on_rewind_failure: true
  remove_data_directory_on_diverged_timelines: true
  parameters:
    unix_socket_directories: ""
    dynamic_shared_memory_type: mmap
    password_encryption: md5
    shared_buffers: 32MB
    fsync: "off"
`

const haproxySettings = `global
  maxconn 1000
  nbthread 1
defaults
  mode tcp
  timeout connect 5s
  timeout check 5s
  timeout client 30m
  timeout server 30m
  default-server inter 1s fall 3 rise 1 on-marked-down shutdown-sessions
`

// programs has the paths of what a cluster runs.
type programs struct{ etcd, patroni, haproxy, postgresBin string }

func findPrograms(ctx context.Context) (programs, error) {
	if !canSignal {
		return programs{}, fmt.Errorf("a cluster runs on Linux, which is %w", pgtest.ErrNotInstalled)
	}
	var found programs
	var errs [4]error
	found.etcd, errs[0] = findProgram("etcd", "etcd-server")
	found.patroni, errs[1] = findProgram("patroni", "patroni and python3-etcd")
	found.haproxy, errs[2] = findProgram("haproxy", "haproxy")
	found.postgresBin, errs[3] = pgtest.Find(ctx, 0)
	return found, errors.Join(errs[:]...)
}

func findProgram(name, packages string) (string, error) {
	// Debian keeps some servers outside a user's PATH.
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w (on Debian, install %s)", name, pgtest.ErrNotInstalled, packages)
}

// configure gives each program its folder and its settings.
func (c *Cluster) configure() error {
	clients, peers := "http://"+address(c.ports.Etcd), "http://"+address(c.ports.EtcdPeers)
	c.etcd = process{folder: filepath.Join(c.Folder, "etcd"), command: []string{
		c.programs.etcd, "--name=etcd", "--data-dir=data", "--initial-cluster=etcd=" + peers,
		"--listen-client-urls=" + clients, "--advertise-client-urls=" + clients,
		"--listen-peer-urls=" + peers, "--initial-advertise-peer-urls=" + peers,
	}}

	c.haproxy = process{folder: filepath.Join(c.Folder, "haproxy"), command: []string{c.programs.haproxy, "-db", "-f", settingsFile}}
	c.haproxy.settings = haproxySettings + c.proxySection("primary", c.ports.Primary) + c.proxySection("replica", c.ports.Standbys)

	for _, n := range c.Nodes {
		if err := c.configureNode(n); err != nil {
			return err
		}
	}

	for _, p := range c.processes() {
		if err := p.prepare(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) configureNode(n *Node) error {
	etcd, etcdErr := c.route(n, c.ports.Etcd)
	api, apiErr := c.route(n, n.apiPort)
	server, serverErr := c.route(n, n.port)
	n.patroni = process{folder: filepath.Join(c.Folder, n.Name), command: []string{c.programs.patroni, settingsFile}}
	n.patroni.settings = fmt.Sprintf(patroniSettings, scope, n.Name, address(n.apiPort), etcd, address(n.port),
		n.dataFolder(), c.programs.postgresBin, c.password, filepath.Join(n.patroni.folder, "pgpass"), api, server)
	return errors.Join(etcdErr, apiErr, serverErr)
}

// proxySection sends a port's connections to the nodes that Patroni says have a role.
func (c *Cluster) proxySection(role string, port int) string {
	section := fmt.Sprintf("listen %s\n  bind %s\n  option httpchk OPTIONS /%s\n", role, address(port), role)
	for _, n := range c.Nodes {
		section += fmt.Sprintf("  server %s %s check port %d\n", n.Name, address(n.port), n.apiPort)
	}
	return section
}

func address(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// listenOnLowPort takes a free port below those that Linux hands out by itself.
// One of those could go to any connection while its node is down.
func listenOnLowPort() (listener net.Listener, port int, err error) {
	const first, count, tries = 10_000, 20_000, 100
	for range tries {
		port = first + rand.IntN(count)
		listener, err = net.Listen("tcp", address(port))
		if err == nil {
			break
		}
	}
	return listener, port, err
}
