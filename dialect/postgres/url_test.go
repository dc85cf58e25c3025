package postgres

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// These tests only parse; nothing is dialled.

// visible is all that errors can show of a URL: its refusal, or the parts that are named when it cannot connect.
func visible(url string) string {
	config, err := parseURL(url)
	if err != nil {
		return fmt.Sprintf("%v %+v", err, err)
	}
	c := config.ConnConfig
	text := fmt.Sprint(c.User, c.Host, c.Database, slices.Collect(maps.Keys(c.RuntimeParams)))
	for _, other := range c.Fallbacks {
		text += other.Host
	}
	return text
}

// namesPart matches a parameter whose value errors do name.
var namesPart = regexp.MustCompile(`[?&](user|host|dbname|database)=`)

// FuzzURLHidesPassword puts any text in the middle of a password, without the encoding that it needs.
func FuzzURLHidesPassword(f *testing.F) {
	for _, middle := range []string{"", "@", "/", "?", "#", ":", "%", "%zz", " ", "'", "\n", "@x/", "/x@", "?x=", "@x?", "/x?y=", "@x?y=", "@x/y?z=", "@/?", "@x/y?z=1&", "[", ",", "\x00"} {
		f.Add(middle)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		if namesPart.MatchString(middle) {
			t.Skip("this is a well-formed URL, whose user, host or database has an @")
		}
		const head, tail = "HEADSECRET", "TAILSECRET"
		for _, rest := range []string{"127.0.0.1", "127.0.0.1:5432/shop", "127.0.0.1/shop?sslmode=bogus", "127.0.0.1:port/shop", "/shop?host=127.0.0.1"} {
			url := "postgres://app:" + head + middle + tail + "@" + rest
			if text := visible(url); strings.Contains(text, head) || strings.Contains(text, tail) {
				t.Errorf("%q shows %q", url, text)
			}
		}
	})
}

// FuzzURLKeepsEncodedParts shows that a URL that is encoded as it should be is never refused.
func FuzzURLKeepsEncodedParts(f *testing.F) {
	f.Add("app@tenant", "p@ss/w:rd?#%&=", "shop")
	f.Fuzz(func(t *testing.T, user, password, database string) {
		if all := user + password + database; user == "" || password == "" || database == "" || !utf8.ValidString(all) || strings.Contains(all, "\x00") {
			t.Skip()
		}
		encode := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
		for _, url := range []string{
			"postgres://" + encode(user) + ":" + encode(password) + "@127.0.0.1:5432/" + encode(database),
			"postgres://127.0.0.1:5432/" + encode(database) + "?user=" + encode(user) + "&password=" + encode(password),
		} {
			config, err := parseURL(url)
			if err != nil {
				t.Fatalf("%q: %v", url, err)
			}
			if c := config.ConnConfig; c.User != user || c.Password != password || c.Database != database {
				t.Errorf("%q gave %q, %q and %q", url, c.User, c.Password, c.Database)
			}
		}
	})
}

func TestRefusedURLNamesTheCause(t *testing.T) {
	for url, cause := range map[string]string{
		"postgres://app:SECRET@127.0.0.1/shop?sslmode=bogus":             "sslmode",
		"postgres://127.0.0.1/shop?sslmode=bogus&password=SECRET":        "sslmode",
		"postgres://127.0.0.1/shop?password=SECRET&sslmode=bogus":        "after its password",
		"postgres://127.0.0.1/shop?sslpassword=SECRET%zz":                "percent-encode",
		"postgres://app:SECRET@127.0.0.1:port/shop":                      "port",
		"postgres://app:SECRET@127.0.0.1/shop?pool_max_conns=0":          "pool_max_conns",
		"postgres://app:my@SECRET@127.0.0.1/shop":                        "%40",
		"host=127.0.0.1 sslmode=bogus password='with a SECRET' user=app": "sslmode",
	} {
		_, err := parseURL(url)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s gave %v, want an error about %q without the password", url, err, cause)
		}
	}
}
