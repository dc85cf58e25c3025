//go:build unix

package howto

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/d1http"
)

const gatewaySecret = "the-secret"

var readyPattern = regexp.MustCompile(`Ready on (http://127\.0\.0\.1:\d+)`)

// startGateway serves a local D1 database with wrangler dev, from a copy of the gateway's folder.
func startGateway(sh *shell) *core.DB {
	t := sh.t
	for _, name := range []string{"worker.js", "wrangler.toml"} {
		sh.write(name, readFile(t, root+"/dialect/d1http/gateway/"+name))
	}
	home := t.TempDir()
	sh.export(
		// With no login, no telemetry, no check for updates and no sample request, wrangler stays on this machine.
		"HOME="+home, "XDG_CONFIG_HOME="+home, "XDG_CACHE_HOME="+home,
		"WRANGLER_SEND_METRICS=false", "WRANGLER_SEND_ERROR_REPORTS=false", "DO_NOT_TRACK=1",
		"WRANGLER_HIDE_BANNER=true", "CLOUDFLARE_CF_FETCH_ENABLED=false", "NO_COLOR=1",
	)

	logPath := filepath.Join(home, "dev.log")
	log, err := os.Create(logPath)
	ok(t, err)
	defer log.Close()
	// The manual's commands, on ports that are free.
	script := strings.TrimSpace(steps(t, "docs/d1.md", "wrangler dev")) + " --ip 127.0.0.1 --port 0 --inspector-port 0"
	dev := sh.command(script)
	dev.Stdout, dev.Stderr = log, log
	dev.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dev.Cancel = func() error { return syscall.Kill(-dev.Process.Pid, syscall.SIGKILL) }
	ok(t, dev.Start())
	ended := make(chan struct{})
	go func() {
		_ = dev.Wait() // It is killed when the test ends.
		close(ended)
	}()
	t.Cleanup(func() { <-ended })

	timeout := time.After(5 * time.Minute)
	for {
		if match := readyPattern.FindStringSubmatch(readFile(t, logPath)); match != nil {
			conn, err := d1http.New(d1http.Options{Account: "gateway", Database: "DB", Token: gatewaySecret, Endpoint: match[1], Rate: d1http.Unpaced})
			ok(t, err)
			return core.New(conn, d1http.Dialect(), core.Options{})
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ended:
			t.Fatalf("wrangler dev ended:\n%s", readFile(t, logPath))
		case <-timeout:
			t.Fatalf("wrangler dev is not ready:\n%s", readFile(t, logPath))
		}
	}
}
