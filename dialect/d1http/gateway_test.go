package d1http_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/daybook/daybook/driver"
)

func TestGatewayRunsOnlyWellFormedRequestsThatHoldItsSecret(t *testing.T) {
	s := workerd(t)
	table := newPrefix() + "t"
	create := `{"sql":"CREATE TABLE ` + table + ` (id)"}`
	const route = "/accounts/gateway/d1/database/DB/query"
	gateway, secretless, bearer := s.Gateway.Endpoint, s.SecretlessGateway.Endpoint, "Bearer "+s.Gateway.Token
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

	send := func(t *testing.T, method, url, authorization, body string) (status int, message string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
		must(t, err)
		if authorization != "" {
			request.Header.Set("Authorization", authorization)
		}
		response, err := client.Do(request)
		must(t, err)
		defer response.Body.Close()
		var reply struct{ Errors []struct{ Message string } }
		must(t, json.NewDecoder(response.Body).Decode(&reply))
		for _, e := range reply.Errors {
			message += e.Message
		}
		return response.StatusCode, message
	}

	for _, c := range []struct {
		name, method, url, authorization, body string
		status                                 int
		phrase                                 string
	}{
		{"no secret set, none given", "POST", secretless + route, "", create, 401, "has no secret"},
		{"no secret set, an empty one given", "POST", secretless + route, "Bearer ", create, 401, "has no secret"},
		{"no secret set, its name in JavaScript given", "POST", secretless + route, "Bearer undefined", create, 401, "has no secret"},
		{"no secret set, one given", "POST", secretless + route, bearer, create, 401, "wrangler secret put"},
		{"no secret set, another route", "GET", secretless + "/", "", "", 401, "has no secret"},
		{"no secret given", "POST", gateway + route, "", create, 401, "Authentication"},
		{"most of the secret", "POST", gateway + route, bearer[:len(bearer)-1], create, 401, "Authentication"},
		{"more than the secret", "POST", gateway + route, bearer + "x", create, 401, "Authentication"},
		{"another method", "PUT", gateway + route, bearer, create, 404, "No route"},
		{"another route", "POST", gateway + "/", bearer, create, 404, "No route"},
		{"unknown binding", "POST", gateway + strings.Replace(route, "DB", "OTHER", 1), bearer, create, 404, "no D1 binding named OTHER"},
		{"binding that is no database", "POST", gateway + strings.Replace(route, "DB", "DAYBOOK_SECRET", 1), bearer, create, 404, "no D1 binding"},
		{"not JSON", "POST", gateway + route, bearer, create[1:], 400, "malformed"},
		{"empty batch", "POST", gateway + route, bearer, `{"batch":[]}`, 400, "batch must be"},
		{"no SQL", "POST", gateway + route, bearer, `{"batch":[` + create + `,{}]}`, 400, "sql must be"},
		{"a number", "POST", gateway + route, bearer, `{"batch":[` + create + `,{"sql":"SELECT ?","params":[1]}]}`, 400, "strings and nulls"},
	} {
		t.Run(c.name, func(t *testing.T) {
			status, message := send(t, c.method, c.url, c.authorization, c.body)
			if status != c.status || !strings.Contains(message, c.phrase) || strings.Contains(message, s.Gateway.Token) {
				t.Errorf("got %d %q, want %d and %q", status, message, c.status, c.phrase)
			}
		})
	}

	// This would find the table there already if any request above had run.
	if status, message := send(t, "POST", gateway+route, bearer, create); status != http.StatusOK {
		t.Errorf("a good request got %d %q", status, message)
	}
}

func TestLargeWriteHearsWhyTheGatewayRefusedIt(t *testing.T) {
	_, err := workerd(t).SecretlessGateway.Connect(t).Execute(t.Context(), driver.Statement{SQL: "SELECT ?", Args: []any{strings.Repeat("x", 2_000_000)}})
	wantMeaning(t, err, turnedAway)
	wantPhrases(t, err, "wrangler secret put DAYBOOK_SECRET")
}
