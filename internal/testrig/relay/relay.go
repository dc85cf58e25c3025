// Package relay stands in for a network between two programs on loopback: one that
// is slow, goes silent or hangs up. It knows no protocol, so it can carry TLS.
package relay

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Speed is that of each connection, in each direction. The zero value is as fast as loopback.
type Speed struct {
	Delay          time.Duration
	BytesPerSecond int
}

// Relay passes the connections that it accepts on to a target. It is safe for concurrent use.
type Relay struct {
	// Address is the host and port that stand for the target.
	Address string

	target   string
	speed    Speed
	listener *net.TCPListener
	running  sync.WaitGroup

	mu          sync.Mutex
	links       map[*link]bool
	cut, closed bool
}

// Start listens on a free port of loopback. The caller closes the Relay.
func Start(target string, speed Speed) (*Relay, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	r := &Relay{Address: listener.Addr().String(), target: target, speed: speed, listener: listener, links: map[*link]bool{}}
	r.running.Go(r.accept)
	return r, nil
}

// SilenceOpen makes the open connections carry nothing more, not even their end. New ones work.
func (r *Relay) SilenceOpen() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		l.silent.Store(true)
	}
}

// Cut silences the open connections, and all new ones until HangUp.
func (r *Relay) Cut() {
	r.mu.Lock()
	r.cut = true
	r.mu.Unlock()
	r.SilenceOpen()
}

// HangUp closes both ends of every connection. New ones work.
func (r *Relay) HangUp() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = false
	for l := range r.links {
		l.close()
	}
	clear(r.links)
}

// Close hangs up for good. It is idempotent.
func (r *Relay) Close() {
	_ = r.listener.Close() // It fails only the second time.
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.HangUp()
	r.running.Wait()
}

func (r *Relay) accept() {
	for {
		client, err := r.listener.AcceptTCP()
		if err != nil {
			return
		}
		if r.speed.BytesPerSecond > 0 {
			// Loopback's own buffer would take megabytes from the client at once.
			_ = client.SetReadBuffer(slowWindow)
		}
		server, err := net.Dial("tcp", r.target)
		if err != nil {
			_ = client.Close()
			continue
		}
		l := &link{client: client, server: server}
		r.add(l)
		r.running.Go(func() { r.carry(l, client, server) })
		r.running.Go(func() { r.carry(l, server, client) })
	}
}

func (r *Relay) add(l *link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l.silent.Store(r.cut)
	r.links[l] = true
	if r.closed {
		l.close()
	}
}

// link is one client's connection.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

// packet is some bytes on their way.
type packet struct {
	bytes   []byte
	arrives time.Time
}

const (
	packetSize        = 8 << 10
	maxPacketsOnRoute = 64
	slowWindow        = 64 << 10
)

// carry passes one direction on, and then its end.
func (r *Relay) carry(l *link, from, to net.Conn) {
	packets := make(chan packet, maxPacketsOnRoute)
	r.running.Go(func() { r.send(from, packets) })
	for p := range packets {
		time.Sleep(time.Until(p.arrives))
		if !l.silent.Load() {
			_, _ = to.Write(p.bytes) // If this fails, so does the other direction's read.
		}
	}
	if !l.silent.Load() {
		l.close()
	}
}

// send reads no faster than the link carries, so that the sender has to wait.
func (r *Relay) send(from net.Conn, packets chan<- packet) {
	defer close(packets)
	for {
		bytes := make([]byte, packetSize)
		n, err := from.Read(bytes)
		if err != nil {
			return
		}
		if r.speed.BytesPerSecond > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(r.speed.BytesPerSecond))
		}
		packets <- packet{bytes[:n], time.Now().Add(r.speed.Delay)}
	}
}
