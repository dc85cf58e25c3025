package main

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/ui"
)

func init() { register(groupDatabase, newUICommand) }

const (
	tokenVariable  = "DAYBOOK_UI_TOKEN"
	defaultAddress = "127.0.0.1:7070"
)

func newUICommand(a *app) *cobra.Command {
	var opts ui.Options
	address := defaultAddress
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a web page that shows the log, its consumers and the ledger",
		Long: `Serve a web page that shows the log, its consumers and the ledger, until Ctrl-C. It
only reads.

It listens on this machine alone. Any other address needs a token, from
` + tokenVariable + ` or --token, which the browser asks for as a password. The page
is plain HTTP, so across a network put it behind a proxy with TLS.`,
		Example: "  daybook ui --checkpoint snapshot\n  daybook ui --listen 127.0.0.1:8080",
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts.TablePrefix, opts.Token = a.tablePrefix, cmp.Or(opts.Token, a.getenv(tokenVariable))
			return a.serveUI(cmd.Context(), address, opts)
		},
	}
	flags := cmd.Flags()
	flags.Var(nonEmpty{&address}, "listen", "the `ADDRESS` to listen on; port 0 picks a free one")
	flags.Var(nonEmpty{&opts.Token}, "token", "the `TOKEN` that every request must have; other users can see a flag, so prefer $"+tokenVariable)
	flags.Var(repeated{&opts.Hosts}, "host", "a host `NAME` to answer to, beside localhost (repeatable)")
	flags.Var(repeated{&opts.CheckpointTypes}, "checkpoint", "an event `TYPE` to mark as a checkpoint (repeatable)")
	return cmd
}

// listenAddress refuses an address that other machines could reach without a token.
func listenAddress(address string, hasToken bool) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", usageErrorf("--listen must be a host and a port, such as %s", defaultAddress)
	}
	// A resolver might say otherwise.
	if host == "localhost" {
		return net.JoinHostPort("127.0.0.1", port), nil
	}
	ip, err := netip.ParseAddr(host)
	if !hasToken && (err != nil || !ip.IsLoopback()) {
		return "", usageErrorf("other machines could reach %s, so it needs a token; set %s, or listen on 127.0.0.1", address, tokenVariable)
	}
	return address, nil
}

func (a *app) serveUI(ctx context.Context, address string, opts ui.Options) error {
	address, err := listenAddress(address, opts.Token != "")
	if err != nil {
		return err
	}
	db, err := a.openDB(ctx, mustExist)
	if err != nil {
		return err
	}
	handler, err := ui.New(db, opts)
	if err != nil {
		return usageErrorf("%v", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	url := "http://" + listener.Addr().String() + "/"
	if err := a.report(map[string]string{"url": url}, "Showing %s at %s until Ctrl-C.", a.dbName(), url); err != nil {
		return err
	}

	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	// No request has anything to finish.
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
