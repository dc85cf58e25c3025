// Serve runs a replicated PostgreSQL cluster on loopback until it is stopped, for `make cluster`.
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/daybook/daybook/internal/testrig/clustertest"
)

const help = "Type switchover, kill, freeze or stall for a fault, and heal to undo it. Ctrl-C stops the cluster and removes its data."

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := serve(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(ctx context.Context) error {
	fmt.Println("Starting etcd, three Patroni nodes and HAProxy.")
	cluster, err := clustertest.Start(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("The primary, among all nodes:  %s\n", cluster.URL)
	fmt.Printf("The primary, through HAProxy:  %s\n", cluster.ProxyURL)
	fmt.Printf("The standbys, through HAProxy: %s\n", cluster.StandbysURL)
	fmt.Printf("Settings and logs:             %s\n%s\n", cluster.Folder, help)

	commands := make(chan string)
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			commands <- strings.TrimSpace(lines.Text())
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return cluster.Close()
		case command := <-commands:
			if err := obey(ctx, cluster, command); err != nil {
				fmt.Fprintln(os.Stderr, err)
			}
		}
	}
}

func obey(ctx context.Context, cluster *clustertest.Cluster, command string) error {
	began := time.Now()
	var err error
	switch command {
	case "switchover":
		_, err = cluster.Switchover(ctx)
	case "kill":
		_, err = cluster.Kill(ctx)
	case "freeze":
		_, err = cluster.Freeze(ctx)
	case "stall":
		err = cluster.StallReplication(ctx)
	case "heal":
		err = cluster.Heal(ctx)
	default:
		err = fmt.Errorf("no such command. %s", help)
	}
	if err != nil {
		return err
	}
	primary, err := cluster.Primary(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s took %.1f s. The primary is %s.\n", command, time.Since(began).Seconds(), primary.Name)
	return nil
}
