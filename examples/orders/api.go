package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/daybook/daybook/core/events"
)

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /orders/{id}", endpoint(func(r *http.Request) (any, error) {
		var p Placed
		if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
			return nil, fmt.Errorf("%w: %w", errBadRequest, err)
		}
		return s.update(r, place(p))
	}))
	for name, decide := range steps {
		mux.Handle("POST /orders/{id}/"+name, endpoint(func(r *http.Request) (any, error) { return s.update(r, decide) }))
	}
	mux.Handle("GET /orders/{id}", endpoint(func(r *http.Request) (any, error) {
		order, _, err := s.orders.Load(r.Context(), r.PathValue("id"))
		if err == nil && order.Status == "" {
			return nil, errNoOrder
		}
		return order, err
	}))
	mux.Handle("GET /customers/{name}/orders", endpoint(func(r *http.Request) (any, error) {
		if !isCustomerName(r.PathValue("name")) {
			return nil, fmt.Errorf("%w: that is no customer's name", errBadRequest)
		}
		return s.statusesOf(r.Context(), r.PathValue("name"))
	}))
	return http.MaxBytesHandler(mux, 64<<10)
}

// update runs a command. A request that repeats an Idempotency-Key gets the first one's answer.
func (s *service) update(r *http.Request, decide command) (order Order, err error) {
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		order, _, err = s.orders.UpdateOnce(r.Context(), r.PathValue("id"), key, decide)
	} else {
		order, _, err = s.orders.Update(r.Context(), r.PathValue("id"), decide)
	}
	return order, err
}

// endpoint answers with its result as JSON, or with the status that fits its error.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := e(r)
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // It fails only if the client has gone.
	case errors.Is(err, errBadRequest), errors.Is(err, events.ErrInvalidInput):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, errNoOrder):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, errNotAllowed):
		http.Error(w, err.Error(), http.StatusConflict)
	default:
		log.Printf("%s %q: %q", r.Method, r.URL.Path, err)
		http.Error(w, "try again, with the same Idempotency-Key", http.StatusServiceUnavailable)
	}
}
