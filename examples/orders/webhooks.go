package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"strconv"
	"time"

	"github.com/daybook/daybook/core/events"
)

var webhookClient = &http.Client{Timeout: 30 * time.Second}

// sendWebhook posts an event. The worker retries it after an error, and may repeat
// it after a crash, so the receiver gets the event's ID to recognise it by.
func (s *service) sendWebhook(ctx context.Context, e events.Event) error {
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if s.webhookURL == "" {
		log.Printf("webhook: %q", body)
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.webhookURL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", strconv.FormatInt(e.ID, 10))
	response, err := webhookClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %s", response.Status)
	}
	return nil
}
