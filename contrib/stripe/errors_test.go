package stripe_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/daybook/daybook/contrib/stripe"
)

func TestAReplyThatCannotBeDecodedIsNotQuoted(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusBadRequest} {
		for _, body := range []string{`{"client_secret": "pi_1_secret_2", "amount": `, `{"client_secret": "pi_1_secret_2", "amount": "x"}`} {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(status)
				_, _ = io.WriteString(w, body)
			}))
			t.Cleanup(server.Close)
			backends := stripego.NewBackendsWithConfig(&stripego.BackendConfig{
				URL: &server.URL, HTTPClient: server.Client(), MaxNetworkRetries: new(int64(0)),
				LeveledLogger: &stripego.LeveledLogger{Level: stripego.LevelNull},
			})
			rail := must(stripe.New("stripe", stripego.NewClient("sk_test_1", stripego.WithBackends(backends))))
			_, err := rail.Verify(t.Context(), "pi_1", customer)
			if err == nil || strings.Contains(err.Error(), "_secret_") {
				t.Errorf("status %d: got error %v, want one without the secret", status, err)
			}

			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			wantErr(t, errorOf(rail.Verify(ctx, "pi_1", customer)), context.Canceled)
		}
	}
}
