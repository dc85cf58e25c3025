package pgtest

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// FaultKind is what a [Proxy] does to a connection.
type FaultKind int

// The kinds of fault.
const (
	// Silence passes on half of the message, and then nothing either way. Both ends stay open.
	Silence FaultKind = iota
	// Cut passes on half of the message, and closes both ends.
	Cut
	// Orphan is Cut, except that the server is not told.
	Orphan
	// SilenceReply lets the transaction commit, and goes silent in place of the reply.
	SilenceReply
	// Answer lets the transaction commit, and then answers with an error and hangs up, as a pooler that has lost the server does.
	Answer
)

// AnswerMessage is the text of the error with which a proxy answers for the server.
const AnswerMessage = "the proxy has lost the server"

// Fault befalls the next connection whose client sends a message that holds Marker.
type Fault struct {
	Kind   FaultKind
	Marker string
	Skip   int // how many such messages pass first

	// For Answer: the error, and how many of the server's last messages are held back, or 0 for all of them.
	Severity, Code string
	Withheld       int
}

// Proxy stands between clients and a server, and fails as poolers and networks do.
type Proxy struct {
	// URL is the server's, with the proxy's address and without TLS.
	URL string

	network, address string // the server's
	running          sync.WaitGroup
	silentForAll     atomic.Bool

	mu     sync.Mutex
	links  []*link
	faults []Fault
	closed bool
}

// NewProxy starts a proxy on loopback, which ends with the test.
func NewProxy(t testing.TB, serverURL string) *Proxy {
	t.Helper()
	config, err := pgconn.ParseConfig(serverURL)
	Require(t, err)
	parsed, err := url.Parse(serverURL)
	Require(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Require(t, err)

	query := parsed.Query()
	query.Set("sslmode", "disable")
	parsed.Host, parsed.RawQuery = listener.Addr().String(), query.Encode()
	p := &Proxy{URL: parsed.String()}
	p.network, p.address = pgconn.NetworkAddress(config.Host, config.Port)
	p.running.Go(func() { p.accept(listener) })
	t.Cleanup(func() {
		_ = listener.Close()
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		p.HangUp()
		p.running.Wait()
	})
	return p
}

// Inject adds a fault, which strikes once.
func (p *Proxy) Inject(f Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
}

// Withdraw removes the faults that have not struck, and returns how many there were.
func (p *Proxy) Withdraw() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiting := len(p.faults)
	p.faults = nil
	return waiting
}

// Opened returns how many connections have been opened since the last HangUp.
func (p *Proxy) Opened() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// SilenceOpen silences the connections that are open. New ones work.
func (p *Proxy) SilenceOpen() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.silent.Store(true)
	}
}

// Freeze silences the open connections and all new ones, as if the server had been stopped by a signal.
func (p *Proxy) Freeze() {
	p.silentForAll.Store(true)
	p.SilenceOpen()
}

// HangUp closes both ends of every connection.
func (p *Proxy) HangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.close()
	}
	p.links = nil
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial(p.network, p.address)
		if err != nil {
			_ = client.Close()
			continue
		}
		l := &link{client: client, server: server}
		p.mu.Lock()
		l.silent.Store(p.silentForAll.Load())
		p.links = append(p.links, l)
		if p.closed {
			l.close()
		}
		p.mu.Unlock()
		p.running.Go(func() { l.carryRequests(p.takeFault) })
		p.running.Go(l.carryReplies)
	}
}

func (p *Proxy) takeFault(message []byte) *Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, f := range p.faults {
		switch {
		case !bytes.Contains(message, []byte(f.Marker)):
		case f.Skip > 0:
			p.faults[i].Skip--
		default:
			p.faults = slices.Delete(p.faults, i, i+1)
			return &f
		}
	}
	return nil
}

// link is one client's connection. A write that fails is not reported, since the next read fails too.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
	atCommit       atomic.Pointer[Fault]
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

// end passes on the end of one side, unless the link is silent.
func (l *link) end() {
	if !l.silent.Load() {
		l.close()
	}
}

func (l *link) carryRequests(takeFault func(message []byte) *Fault) {
	defer l.end()
	from, to := bufio.NewReader(l.client), bufio.NewWriter(l.server)
	// Only the first message has no type.
	for typeBytes := 0; ; typeBytes = 1 {
		message, err := readMessage(from, typeBytes)
		if err != nil || l.silent.Load() {
			return
		}
		var fault *Fault
		if typeBytes > 0 {
			fault = takeFault(message)
		}
		switch {
		case fault == nil:
			_, _ = to.Write(message)
		case fault.Kind == Answer || fault.Kind == SilenceReply:
			l.atCommit.Store(fault)
			_, _ = to.Write(message)
		default:
			l.silent.Store(fault.Kind != Cut)
			_, _ = to.Write(message[:len(message)/2])
			_ = to.Flush()
			if fault.Kind == Orphan {
				_ = l.client.Close()
			}
			return
		}
		if from.Buffered() == 0 {
			_ = to.Flush()
		}
	}
}

func (l *link) carryReplies() {
	defer l.end()
	from := bufio.NewReader(l.server)
	var held [][]byte
	for {
		message, err := readMessage(from, 1)
		if err != nil || l.silent.Load() {
			return
		}
		held = append(held, message)
		fault := l.atCommit.Load()
		switch {
		case fault == nil && from.Buffered() > 0, fault != nil && message[0] != 'Z':
			continue
		case fault != nil && endsTransaction(held):
			l.replace(held, fault)
			return
		}
		_, _ = l.client.Write(slices.Concat(held...))
		held = nil
	}
}

// endsTransaction reports whether replies, of which the last is ReadyForQuery, hold a commit or leave no transaction open.
func endsTransaction(replies [][]byte) bool {
	isCommit := func(message []byte) bool { return message[0] == 'C' && string(message[5:]) == "COMMIT\x00" }
	return replies[len(replies)-1][5] == 'I' || slices.ContainsFunc(replies, isCommit)
}

func (l *link) replace(replies [][]byte, fault *Fault) {
	if fault.Kind == SilenceReply {
		l.silent.Store(true)
		return
	}
	var answer []byte
	if fault.Withheld > 0 {
		answer = slices.Concat(replies[:max(len(replies)-fault.Withheld, 0)]...)
	}
	failure := pgproto3.ErrorResponse{Severity: fault.Severity, SeverityUnlocalized: fault.Severity, Code: fault.Code, Message: AnswerMessage}
	answer, _ = failure.Encode(answer) // It fails only for a message of gigabytes.
	_, _ = l.client.Write(answer)
}

// readMessage returns one whole message: its type if it has one, its length, and its body.
func readMessage(from *bufio.Reader, typeBytes int) ([]byte, error) {
	header, err := from.Peek(typeBytes + 4)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(header[typeBytes:])
	if length < 4 || length > 1<<30 {
		return nil, errors.New("this is not PostgreSQL's protocol")
	}
	message := make([]byte, typeBytes+int(length))
	_, err = io.ReadFull(from, message)
	return message, err
}
