package stripe_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	stripego "github.com/stripe/stripe-go/v85"
	"github.com/stripe/stripe-mock/embedded"
	"github.com/stripe/stripe-mock/server"
)

// stripeMock checks requests against the OpenAPI description that Stripe embeds in it. It keeps no state.
var stripeMock = sync.OnceValue(func() http.Handler {
	spec := must(server.LoadSpec(embedded.OpenAPISpec, ""))
	fixtures := must(server.LoadFixtures(embedded.OpenAPIFixtures, ""))
	return http.HandlerFunc(must(server.NewStubServer(fixtures, spec, false, false)).HandleRequest)
})

// askMock returns stripe-mock's reply to a copy of r.
func askMock(r *http.Request) *httptest.ResponseRecorder {
	body := must(io.ReadAll(r.Body))
	r.Body = io.NopCloser(bytes.NewReader(body))
	copied := r.Clone(r.Context())
	copied.Body = io.NopCloser(bytes.NewReader(body))
	w := httptest.NewRecorder()
	stripeMock().ServeHTTP(w, copied)
	return w
}

// clientFor returns a client whose every backend is the server. It does not retry, so a test decides what each request meets.
func clientFor(s *httptest.Server) *stripego.Client {
	return stripego.NewClient("sk_test_123", stripego.WithBackends(stripego.NewBackendsWithConfig(&stripego.BackendConfig{
		URL: &s.URL, HTTPClient: s.Client(), MaxNetworkRetries: new(int64(0)), EnableTelemetry: new(false),
		LeveledLogger: &stripego.LeveledLogger{Level: stripego.LevelNull},
	})))
}

// startFake returns a fake that first has stripe-mock check each request, and a client for it.
func startFake(t *testing.T) (*fake, *stripego.Client) {
	f := newFake()
	f.watch = func(r *http.Request) bool {
		verdict := askMock(r)
		if verdict.Code != http.StatusOK {
			t.Errorf("stripe-mock refuses %s %s: %s", r.Method, r.URL, verdict.Body)
		}
		return verdict.Code == http.StatusOK
	}
	s := f.start()
	t.Cleanup(s.Close)
	return f, clientFor(s)
}

func TestStripeMockRefusesAWrongRequest(t *testing.T) {
	s := httptest.NewServer(stripeMock())
	defer s.Close()
	params := &stripego.PaymentIntentCaptureParams{}
	ok(t, errorOf(clientFor(s).V1PaymentIntents.Capture(t.Context(), "pi_1", params)))
	params = &stripego.PaymentIntentCaptureParams{}
	params.AddExtra("amount", "5")
	if errorOf(clientFor(s).V1PaymentIntents.Capture(t.Context(), "pi_1", params)) == nil {
		t.Error("stripe-mock took a parameter that a capture does not have")
	}
}
