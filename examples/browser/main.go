// Browser serves a sprite editor whose strokes are events, kept in the
// browser's IndexedDB. The editor is the Go program in ./editor; this command
// only builds it for WebAssembly and serves files, on loopback.
//
//	go run ./examples/browser
package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const editorPackage = "github.com/daybook/daybook/examples/browser/editor"

//go:embed web
var web embed.FS

func main() {
	// A browser keeps a site's data by host and port, so the port is the same from run to run.
	port := flag.Int("port", 8421, "the port to serve on; each has its own drawing")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*port); err != nil {
		log.Fatal(err)
	}
}

func run(port int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w (choose another port with -port)", err)
	}
	defer listener.Close()
	dir, err := os.MkdirTemp("", "daybook-browser")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	log.Print("Building the editor. The first time, that takes a minute or two.")
	site, err := build(ctx, dir)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	} else if err != nil {
		return err
	}
	log.Printf("Open http://%s/ (Ctrl-C stops the server).", listener.Addr())
	server := &http.Server{Handler: site, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// build compiles the editor into dir, and returns the site.
func build(ctx context.Context, dir string) (http.Handler, error) {
	path := filepath.Join(dir, "editor.wasm")
	compile := exec.CommandContext(ctx, "go", "build", "-ldflags=-s", "-o", path, editorPackage)
	compile.Env, compile.Stderr = append(os.Environ(), "GOOS=js", "GOARCH=wasm"), os.Stderr
	if err := compile.Run(); err != nil {
		return nil, fmt.Errorf("building the editor: %w", err)
	}
	program, err := serveProgram(path)
	if err != nil {
		return nil, err
	}
	// The script that starts a Go program must come from the Go that built it.
	goroot, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("finding wasm_exec.js: %w", err)
	}
	page, err := fs.Sub(web, "web")
	if err != nil {
		return nil, err
	}
	site := http.NewServeMux()
	site.Handle("GET /", http.FileServerFS(page))
	site.Handle("GET /editor.wasm", program)
	site.Handle("GET /wasm_exec.js", http.FileServer(http.Dir(filepath.Join(strings.TrimSpace(string(goroot)), "lib", "wasm"))))
	return site, nil
}

// serveProgram serves a WebAssembly file, compressed to about a quarter of its
// size. A browser that has this build already does not fetch it again.
func serveProgram(path string) (http.HandlerFunc, error) {
	plain, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	if _, err := compressor.Write(plain); err != nil {
		return nil, err
	}
	if err := compressor.Close(); err != nil {
		return nil, err
	}
	digest := sha256.Sum256(plain)

	return func(w http.ResponseWriter, r *http.Request) {
		content, encoding := plain, "identity"
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			content, encoding = compressed.Bytes(), "gzip"
			w.Header().Set("Content-Encoding", encoding)
		}
		w.Header().Set("Content-Type", "application/wasm")
		w.Header().Set("Vary", "Accept-Encoding")
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", fmt.Sprintf(`"%x-%s"`, digest[:16], encoding))
		// A page sees the bytes only once they are decompressed, so its progress bar needs this length.
		w.Header().Set("Uncompressed-Length", strconv.Itoa(len(plain)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}, nil
}
