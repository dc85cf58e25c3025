package d1http

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/daybook/daybook/driver"
)

// These tests are internal so that they can parse without a Conn: nothing here sends a request.

const testToken = "secret-0123456789-abcdefghij"

func optionsOf(rawURL string) (Options, error) {
	opts, err := parseURL(rawURL)
	if err != nil {
		return Options{}, err
	}
	opts.Token = testToken
	return opts.checked()
}

var (
	goodURLs = map[string]Options{
		"d1://acc/0a-1b":        {Database: "0a-1b", Endpoint: defaultEndpoint, Rate: defaultRate},
		"d1://acc/db/?rate=0.5": {Database: "db", Endpoint: defaultEndpoint, Rate: 0.5},
		"d1://acc/DB?endpoint=https://gateway.example/&rate=off": {Database: "DB", Endpoint: "https://gateway.example", Rate: Unpaced},
		"d1://acc/db?endpoint=http%3A%2F%2F%5B::1%5D:8787%2Fv4":  {Database: "db", Endpoint: "http://[::1]:8787/v4", Rate: defaultRate},
	}
	badURLs = map[string]string{
		"d1:":                            "must look like",
		"d1:acc/db":                      "must look like",
		"d1://acc":                       "must look like",
		"d1://acc/db#x":                  "must look like",
		"d1://acc/db?rate=%":             "must look like",
		"d1://acc:80/db":                 "account ID",
		"d1://acc/db/query":              "database ID",
		"d1://acc/..":                    "database ID",
		"d1://acc/db?rat=1":              `parameter "rat"`,
		"d1://acc/db?rate=0":             "rate must be",
		"d1://acc/db?rate=-1":            "rate must be",
		"d1://acc/db?rate=NaN":           "rate must be",
		"d1://acc/db?rate=1&rate=2":      "exactly one value",
		"d1://acc/db?endpoint=":          "exactly one value",
		"d1://acc/db?endpoint=x.example": "starts with https://",

		"d1://acc/db?endpoint=http://gateway.example":           "would expose the token",
		"d1://acc/db?endpoint=http://127.0.0.1.gateway.example": "would expose the token",

		"d1://" + testToken + "@acc/db":                              "must not hold credentials",
		"d1://acc:" + testToken + "/db":                              "must look like",
		"d1://acc/db?token=" + testToken:                             `parameter "token"`,
		"d1://acc/db?" + testToken:                                   "unknown URL parameter",
		"d1://acc/db?endpoint=https://u:" + testToken + "@x.example": "must not have a user",
	}
)

func TestURLs(t *testing.T) {
	for rawURL, want := range goodURLs {
		want.Account, want.Token, want.MaxResponseBytes = "acc", testToken, defaultMaxReplyBytes
		if got, err := optionsOf(rawURL); err != nil || got != want {
			t.Errorf("%s gave %+v, %v; want %+v", rawURL, got, err, want)
		}
	}
	for rawURL, phrase := range badURLs {
		if _, err := optionsOf(rawURL); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), testToken) {
			t.Errorf("%s gave %v, want %q and no token", rawURL, err, phrase)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for phrase, opts := range map[string]Options{
		"account ID is missing":  {Database: "d", Token: testToken},
		"database ID is missing": {Account: "a", Token: testToken},
		"token is missing":       {Account: "a", Database: "d", Token: "\n"},
		`without "Bearer"`:       {Account: "a", Database: "d", Token: "Bearer " + testToken},
		"rate must be":           {Account: "a", Database: "d", Token: testToken, Rate: -2},
		"is negative":            {Account: "a", Database: "d", Token: testToken, MaxResponseBytes: -1},
	} {
		if _, err := opts.checked(); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), testToken) {
			t.Errorf("got %v, want %q and no token", err, phrase)
		}
	}
}

// FuzzURL checks that an accepted URL leads to the query route of its endpoint, and never exposes the token.
func FuzzURL(f *testing.F) {
	for rawURL := range goodURLs {
		f.Add(rawURL)
	}
	for rawURL := range badURLs {
		f.Add(rawURL)
	}
	f.Fuzz(func(t *testing.T, rawURL string) {
		opts, err := optionsOf(rawURL)
		if err != nil {
			if strings.Contains(err.Error(), testToken) {
				t.Fatalf("the error quotes the token: %v", err)
			}
			return
		}
		u, err := url.Parse(opts.queryURL())
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasSuffix(u.Path, "/accounts/"+opts.Account+"/d1/database/"+opts.Database+"/query") ||
			u.User != nil || u.Scheme != "https" && !isLoopback(u.Hostname()) {
			t.Fatalf("requests would go to %s", u)
		}
		if opts.Rate != Unpaced && !(opts.Rate > 0) {
			t.Fatalf("the rate is %v", opts.Rate)
		}
	})
}

// FuzzReply checks that a reply gives whole rows or an error, and that a success is never taken for a rollback.
func FuzzReply(f *testing.F) {
	for _, body := range []string{
		`{"success":true,"result":[{"results":[{"a":1,"b":"x"},{"a":null,"b":[1,2]}],"meta":{"rows_read":2}}]}`,
		`{"success":true,"result":[{"results":[{"a":9223372036854775807},{"a":1e400},{"b":{}}]}]}`,
		`{"success":true,"result":[{"results":null}]}`,
		`{"success":false,"errors":[{"code":7500,"message":"` + testToken + `: SQLITE_ERROR"}]}`,
		`<html><title>` + testToken + `</title>`,
		`{"success":tr`,
		``,
	} {
		f.Add(http.StatusOK, []byte(body))
		f.Add(http.StatusBadRequest, []byte(body))
	}
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		r := reply{status: status, body: body, token: new(secret(testToken))}
		results, _, err := r.decode(1)
		var said struct{ Success bool }
		succeeded := json.Unmarshal(body, &said) == nil && said.Success && status == http.StatusOK
		switch {
		case err != nil && strings.Contains(err.Error(), testToken):
			t.Fatalf("the error quotes the token: %v", err)
		case err != nil && succeeded && errors.Is(err, driver.ErrRolledBack):
			t.Fatalf("a success was taken for a rollback: %v", err)
		case err != nil:
			return
		case !succeeded || len(results) != 1:
			t.Fatalf("got %d results and no error", len(results))
		}
		for _, values := range results[0].Values {
			if len(values) != len(results[0].Columns) {
				t.Fatalf("the row %v does not fit the columns %q", values, results[0].Columns)
			}
		}
	})
}
