package ui

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// securityHeaders allow the page its own style sheet, script and requests, and nothing inline or from elsewhere.
var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
}

// admit reports whether a request may be served. Otherwise it has answered it.
func (h *handler) admit(w http.ResponseWriter, r *http.Request) bool {
	for name, value := range securityHeaders {
		w.Header().Set(name, value)
	}
	switch {
	case !h.answersTo(hostName(r.Host)):
		http.Error(w, "This page does not answer to that host name. Use localhost, or name the host with --host or Options.Hosts.", http.StatusForbidden)
	case !h.hasToken(r):
		w.Header().Set("WWW-Authenticate", `Basic realm="Daybook", charset="UTF-8"`)
		http.Error(w, "This page needs its token. Give it as the password, with any user name.", http.StatusUnauthorized)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "This page only reads.", http.StatusMethodNotAllowed)
	default:
		return true
	}
	return false
}

// hostName returns the name in a Host header, in lower case and without its port.
func hostName(host string) string {
	if _, err := netip.ParseAddr(host); err == nil {
		return strings.ToLower(host)
	}
	return strings.ToLower((&url.URL{Host: host}).Hostname())
}

func (h *handler) answersTo(name string) bool {
	address, err := netip.ParseAddr(name)
	if name == "localhost" || err == nil && address.IsLoopback() {
		return true
	}
	if len(h.opts.Hosts) == 0 {
		// A browser gives a token only to the host that it was typed for.
		return h.opts.Token != ""
	}
	return slices.ContainsFunc(h.opts.Hosts, func(host string) bool { return strings.EqualFold(host, name) })
}

func (h *handler) hasToken(r *http.Request) bool {
	if h.opts.Token == "" {
		return true
	}
	given, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !isBearer {
		_, given, _ = r.BasicAuth()
	}
	// Digests have one length, so the time of the comparison tells nothing.
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(h.opts.Token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
