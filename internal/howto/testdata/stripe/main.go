// A user's program, which has only fetched contrib/stripe.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/daybook/daybook/contrib/stripe"
)

func main() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": {"type": "invalid_request_error", "code": "resource_missing"}}`, http.StatusNotFound)
	}))
	defer server.Close()
	backends := stripego.NewBackendsWithConfig(&stripego.BackendConfig{URL: &server.URL, EnableTelemetry: new(false)})
	rail, err := stripe.New("stripe", stripego.NewClient("sk_test_123", stripego.WithBackends(backends)))
	if err != nil {
		log.Fatal(err)
	}
	_, err = rail.Verify(context.Background(), "pi_123", "cus_123")
	fmt.Println(err)
}
