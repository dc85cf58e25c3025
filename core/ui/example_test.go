package ui_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ui"
)

func ExampleNew() {
	db, err := core.Open(context.Background(), "memory:", core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	mux, token := http.NewServeMux(), "a long random token"

	page, err := ui.New(db, ui.Options{Token: token})
	if err != nil {
		log.Panic(err)
	}
	mux.Handle("/admin/daybook/", http.StripPrefix("/admin/daybook", page))

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/admin/daybook/events", nil))
	fmt.Print(response.Body)
	// Output: This page needs its token. Give it as the password, with any user name.
}
