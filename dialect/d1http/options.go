package d1http

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/daybook/daybook/driver"
)

// Unpaced is the [Options.Rate] for an endpoint that has no quota, such as the gateway.
const Unpaced = -1

const (
	tokenVariable        = "CLOUDFLARE_API_TOKEN"
	defaultEndpoint      = "https://api.cloudflare.com/client/v4"
	defaultMaxReplyBytes = 64 << 20

	// With its burst, this is at most 1,057 of the 1,200 requests allowed in
	// five minutes, which leaves some for the user's other tools.
	defaultRate = 3.5

	minRate, maxRate = 0.001, 1_000_000
)

// Options configures a Conn. Account, Database and Token are required.
type Options struct {
	// Account and Database are the IDs that Cloudflare shows, not the names. For
	// the gateway, Account is any word and Database is the name of its D1 binding.
	Account, Database string

	// Token is an API token that may edit D1, or the gateway's secret.
	Token string

	// Endpoint is the base URL. Plain http is allowed on loopback only.
	// Default: https://api.cloudflare.com/client/v4.
	Endpoint string

	// Rate is how many requests are sent in a second, or [Unpaced]. After a lull,
	// two seconds' worth may go at once. The Conns of a process that have the same
	// endpoint and rate share it, if they have the same account or the same token.
	// Default: 3.5, inside Cloudflare's quota.
	Rate float64

	// Client sends the requests. Its transport must not repeat a POST, and
	// redirects are never followed. Default: a client that gives up after two minutes.
	Client *http.Client

	// MaxResponseBytes bounds the size of one reply. Default: 64 MiB.
	MaxResponseBytes int64
}

var (
	idPattern    = regexp.MustCompile(`^[\w-]{1,128}$`)
	tokenPattern = regexp.MustCompile(`^[!-~]+$`)
)

// checked fills in the defaults. Its errors quote no value, since a secret may be in the wrong field.
func (o Options) checked() (Options, error) {
	// A token read from a file often ends in a newline.
	o.Token = strings.TrimSpace(o.Token)
	o.Endpoint = strings.TrimRight(cmp.Or(o.Endpoint, defaultEndpoint), "/")
	o.Rate = cmp.Or(o.Rate, defaultRate)
	o.MaxResponseBytes = min(cmp.Or(o.MaxResponseBytes, defaultMaxReplyBytes), math.MaxInt64-1)
	switch {
	case !idPattern.MatchString(o.Account):
		return o, errors.New("the account ID is missing, or holds something other than letters, digits, - and _")
	case !idPattern.MatchString(o.Database):
		return o, errors.New("the database ID is missing, or holds something other than letters, digits, - and _")
	case o.Token == "":
		return o, errors.New("the token is missing; give an API token that may edit D1, or the gateway's secret")
	case !tokenPattern.MatchString(o.Token):
		return o, errors.New(`the token holds a space or a character that is not printable ASCII; give it alone, without "Bearer"`)
	case o.Rate != Unpaced && !validRate(o.Rate):
		return o, fmt.Errorf("the rate must be Unpaced, or from %v to %v requests a second", minRate, maxRate)
	case o.MaxResponseBytes < 0:
		return o, errors.New("MaxResponseBytes is negative")
	}
	return o, checkEndpoint(o.Endpoint)
}

func (o Options) queryURL() string {
	return o.Endpoint + "/accounts/" + o.Account + "/d1/database/" + o.Database + "/query"
}

func validRate(rate float64) bool { return minRate <= rate && rate <= maxRate }

func checkEndpoint(endpoint string) error {
	u, err := url.Parse(endpoint)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return errors.New("the endpoint is not a URL that starts with https://")
	case u.User != nil || strings.ContainsAny(endpoint, "?#"):
		return errors.New("the endpoint must not have a user, a password, a query or a fragment")
	case u.Scheme == "http" && !isLoopback(u.Hostname()):
		return errors.New("the endpoint must use https unless it is on loopback: plain http would expose the token")
	}
	return nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func init() { driver.Register("d1", openURL) }

func openURL(_ context.Context, rawURL string) (driver.Conn, driver.Dialect, error) {
	opts, err := parseURL(rawURL)
	if err != nil {
		return nil, driver.Dialect{}, fmt.Errorf("d1http: %w", err)
	}
	opts.Token = os.Getenv(tokenVariable)
	if strings.TrimSpace(opts.Token) == "" {
		return nil, driver.Dialect{}, fmt.Errorf("d1http: no token; set %s to an API token that may edit D1, or to the gateway's secret", tokenVariable)
	}
	conn, err := New(opts)
	if err != nil {
		return nil, driver.Dialect{}, err
	}
	return conn, Dialect(), nil
}

func parseURL(rawURL string) (Options, error) {
	malformed := errors.New("the URL must look like d1://ACCOUNT/DATABASE[?endpoint=URL][&rate=N|off]")
	u, err := url.Parse(rawURL)
	if err != nil || u.Host == "" || u.Fragment != "" {
		return Options{}, malformed
	}
	if u.User != nil {
		return Options{}, errors.New("the URL must not hold credentials; the token comes from " + tokenVariable)
	}
	opts := Options{Account: u.Host, Database: strings.Trim(u.Path, "/")}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || opts.Database == "" {
		return Options{}, malformed
	}
	for name, values := range query {
		if err := opts.setParameter(name, values); err != nil {
			return Options{}, err
		}
	}
	return opts, nil
}

func (o *Options) setParameter(name string, values []string) error {
	const longestTypo = 16 // anything longer may be a secret, and is not quoted
	switch value := values[0]; {
	case name != "endpoint" && name != "rate":
		if len(name) > longestTypo {
			name = "…"
		}
		return fmt.Errorf("unknown URL parameter %q; there are endpoint and rate, and the token comes from %s", name, tokenVariable)
	case len(values) > 1 || value == "":
		// An empty endpoint is an unset variable, and must not send a gateway's secret to the default.
		return fmt.Errorf("the URL parameter %s needs exactly one value", name)
	case name == "endpoint":
		o.Endpoint = value
	case value == "off":
		o.Rate = Unpaced
	default:
		rate, err := strconv.ParseFloat(value, 64)
		if err != nil || !validRate(rate) {
			return fmt.Errorf("the URL parameter rate must be off, or from %v to %v requests a second", minRate, maxRate)
		}
		o.Rate = rate
	}
	return nil
}
