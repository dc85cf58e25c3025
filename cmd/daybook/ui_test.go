package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"
)

func TestUINeedsATokenBeyondLoopback(t *testing.T) {
	for address, open := range map[string]bool{
		"127.0.0.1:80": true, "[::1]:80": true, "localhost:80": true, ":80": false, "0.0.0.0:80": false, "[::]:80": false, "localhost.test:80": false,
	} {
		_, err := listenAddress(address, false)
		want(t, address+" is allowed without a token", err == nil, open)
		_, err = listenAddress(address, true)
		want(t, address+" is allowed with one", err == nil, true)
	}
	newCLI(t).run("ui", "--listen", "8080").expect(t, exitUsage, "a host and a port")
}

func TestUIServesUntilInterrupted(t *testing.T) {
	c := withLog(t)
	output, stdout := io.Pipe()
	c.stdout = stdout
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan result, 1)
	go func() {
		defer stdout.Close()
		ended <- c.runContext(ctx, "ui", "--listen", "127.0.0.1:0", "--token", "sesame")
	}()
	var started struct{ URL string }
	if err := json.NewDecoder(output).Decode(&started); err != nil {
		t.Fatal(err, <-ended)
	}

	for token, status := range map[string]int{"sesame": http.StatusOK, "wrong": http.StatusUnauthorized} {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, started.URL+"events", nil)
		must(err)
		request.Close = true
		request.SetBasicAuth("", token)
		response, err := http.DefaultClient.Do(request)
		must(err)
		response.Body.Close()
		want(t, "status", response.StatusCode, status)
	}
	interrupt()
	(<-ended).expect(t, exitDone)
}
