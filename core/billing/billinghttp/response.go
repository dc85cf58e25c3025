package billinghttp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/daybook/daybook/core/events"
)

// response is what a handler wrote.
type response struct {
	status int
	header http.Header
	body   []byte
}

// send keeps the headers that outer middleware has set, unless the response has its own of that name.
func (r response) send(w http.ResponseWriter, chargeID string) {
	maps.Copy(w.Header(), r.header)
	if chargeID != "" {
		w.Header().Set(chargeHeader, chargeID)
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // A client that has gone can retry with its key.
}

var errResponseTooLarge = errors.New("billinghttp: the response is larger than MaxResponseBytes")

// buffer is a ResponseWriter that holds everything back. It cannot be flushed,
// hijacked or unwrapped, so a handler has no way around it.
type buffer struct {
	response
	pendingHeader http.Header
	room          int64 // negative once the response is too large
}

func newBuffer(limit int64) *buffer { return &buffer{pendingHeader: http.Header{}, room: limit} }

func (b *buffer) Header() http.Header { return b.pendingHeader }

// WriteHeader drops informational responses, and panics for an invalid status as net/http does, but before it is paid for.
func (b *buffer) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("billinghttp: invalid status %d", status))
	}
	if b.status != 0 || status < http.StatusOK {
		return
	}
	b.status = status
	b.header = b.pendingHeader.Clone()
	for name, values := range b.header {
		for _, value := range values {
			b.room -= int64(len(name) + len(value))
		}
	}
}

func (b *buffer) Write(p []byte) (int, error) {
	b.WriteHeader(http.StatusOK)
	b.room -= int64(len(p))
	if b.room < 0 {
		return 0, errResponseTooLarge
	}
	b.body = append(b.body, p...)
	return len(p), nil
}

// end is called when the handler has returned.
func (b *buffer) end() error {
	_, err := b.Write(nil)
	return err
}

// storedResponse is the payload of a response's event. Header values are bytes, like the body, since they need not be UTF-8.
type storedResponse struct {
	Status int                 `json:"status"`
	Header map[string][][]byte `json:"header"`
	Body   []byte              `json:"body"`
}

// responseAsset returns the ID of the asset whose first event is a charge's response.
func responseAsset(chargeID string) string { return "response/" + chargeID }

// toEvent leaves out cookies, which may be secrets.
func (r response) toEvent(chargeID string) events.Input {
	stored := storedResponse{Status: r.status, Header: map[string][][]byte{}, Body: r.body}
	for name, values := range r.header {
		if http.CanonicalHeaderKey(name) == "Set-Cookie" {
			continue
		}
		// A name without values tells net/http to leave that header out.
		stored.Header[name] = nil
		for _, value := range values {
			stored.Header[name] = append(stored.Header[name], []byte(value))
		}
	}
	return events.Input{
		AssetType: "response", AssetID: responseAsset(chargeID), Type: "response.stored",
		Data: stored, Actor: events.System("billinghttp"),
	}
}

// loadResponse returns [events.ErrNotFound] for a response that was erased.
func loadResponse(ctx context.Context, log *events.Store, assetID string) (response, error) {
	event, err := log.Get(ctx, assetID, 1)
	if err != nil {
		return response{}, err
	}
	var stored storedResponse
	if err := json.Unmarshal(event.Data, &stored); err != nil {
		return response{}, fmt.Errorf("billinghttp: reading %s: %w", assetID, err)
	}
	if stored.Status < http.StatusOK || stored.Status >= http.StatusBadRequest {
		return response{}, fmt.Errorf("billinghttp: %s holds no response that was paid for", assetID)
	}
	loaded := response{status: stored.Status, header: http.Header{}, body: stored.Body}
	for name, values := range stored.Header {
		loaded.header[name] = nil
		for _, value := range values {
			loaded.header[name] = append(loaded.header[name], string(value))
		}
	}
	return loaded, nil
}
