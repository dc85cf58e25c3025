package d1http_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/d1http"
)

// New sends nothing, so a wrong token shows when a store is opened. Here a
// local server stands in for Cloudflare; leave out Endpoint to reach the real one.
func ExampleNew() {
	cloudflare := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"success":false,"errors":[{"code":10000,"message":"Authentication error"}]}`)
	}))
	defer cloudflare.Close()

	conn, err := d1http.New(d1http.Options{Account: "account-id", Database: "database-id", Token: "expired", Endpoint: cloudflare.URL})
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	db := core.New(conn, d1http.Dialect(), core.Options{})
	defer db.Close()

	_, err = events.Open(context.Background(), db, events.Options{})
	if refusal, ok := errors.AsType[*d1http.Error](err); ok {
		fmt.Println(refusal.Status, refusal.Code)
	}
	fmt.Println("requests:", conn.Usage().Requests)
	// Output:
	// 401 10000
	// requests: 1
}
