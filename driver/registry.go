package driver

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Opener connects to the database that a URL names. If the Conn is an
// io.Closer, whoever opened it closes it. Errors must not repeat the URL's secrets.
type Opener func(ctx context.Context, url string) (Conn, Dialect, error)

var (
	openersMu sync.RWMutex
	openers   = map[string]Opener{}

	schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*):`)
)

// Register adds a URL scheme; importing a dialect package does so.
// It panics if the scheme is taken.
func Register(scheme string, open Opener) {
	openersMu.Lock()
	defer openersMu.Unlock()
	scheme = strings.ToLower(scheme)
	if _, taken := openers[scheme]; taken {
		panic("driver: the URL scheme " + scheme + " is registered twice")
	}
	openers[scheme] = open
}

// Open connects through the Opener registered for the URL's scheme. It is for
// code that wraps a Conn; others use core.Open.
func Open(ctx context.Context, url string) (Conn, Dialect, error) {
	open, err := openerFor(url)
	if err != nil {
		return nil, Dialect{}, err
	}
	return open(ctx, url)
}

// openerFor quotes only the scheme in its errors, since the rest may hold a password.
func openerFor(url string) (Opener, error) {
	openersMu.RLock()
	defer openersMu.RUnlock()
	problem := "the database URL has no scheme"
	if match := schemePattern.FindStringSubmatch(url); match != nil {
		if open, ok := openers[strings.ToLower(match[1])]; ok {
			return open, nil
		}
		problem = fmt.Sprintf("unknown database URL scheme %q", match[1])
	}
	return nil, fmt.Errorf("driver: %s (the imported dialect packages provide %v)", problem, slices.Sorted(maps.Keys(openers)))
}
