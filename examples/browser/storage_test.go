package main

import (
	"bytes"
	"image/color"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/testrig/browsertest"
)

func openDamaged(u user) {
	for _, damage := range []string{
		`pages.delete(1);`,
		// The database is sound, but the stroke's first pixel is off the canvas.
		`pages.openCursor().onsuccess = ({target: {result: cursor}}) => {
			if (!cursor) return;
			const at = String.fromCharCode(...cursor.value).indexOf('"pixels":[');
			if (at >= 0) cursor.update(cursor.value.with(at + '"pixels":['.length, "9".charCodeAt(0)));
			cursor.continue();
		};`,
	} {
		u.stroke(1, "Red", 1, 12)
		u.withPages(damage)
		u.Run("transactionDone")
		u.reload()
		u.waitForStatus("The saved drawing is damaged.")
		u.check(`document.querySelector("#add-tag").disabled`, "it offers to write to a damaged database")
		u.screenshot("damaged")
		u.startOver()
	}
	u.stroke(1, "Blue", 1, 1)
	u.wantHistory("v1 Blue, 1 pixel")
}

func failToSave(u user) {
	u.stroke(1, "Red", 1, 1)
	saved := u.picture()
	// Chromium enforces a new quota late, so this one is forged. The backend's own tests use up a real one.
	u.Run(`window.put = IDBObjectStore.prototype.put;
		IDBObjectStore.prototype.put = () => { throw new DOMException("", "QuotaExceededError"); }`)
	u.drag(5, 5)
	u.waitForStatus("Not saved: the browser has no room left.")
	u.wantPicture(saved)
	u.Run(`IDBObjectStore.prototype.put = put`)
	u.stroke(2, "Blue", 5, 5)
	saved = u.picture()

	// With its storage gone, the picture stays on the canvas, to be downloaded.
	u.Call("Storage.clearDataForOrigin", browsertest.Params{"origin": u.origin, "storageTypes": "indexeddb"}, nil)
	u.drag(9, 9)
	u.waitForStatus("The browser has cleared or closed its storage.")
	u.wantPicture(saved)
	u.download("download-picture", "sprite.png")
}

func askToKeep(u user) {
	const isPersisted = "navigator.storage.persisted()"
	u.Run(`window.requests = 0;
		navigator.storage.persist = function () { requests++; return StorageManager.prototype.persist.call(this); }`)
	u.waitForText("#kept", "may clear the drawing")
	u.Call("Browser.grantPermissions", browsertest.Params{"origin": u.origin, "permissions": []string{"durableStorage"}}, nil)
	u.stroke(1, "Red", 1, 1)
	u.stroke(2, "Red", 2, 2)
	u.waitForText("#kept", "keeps the drawing")
	u.check("requests === 1", "the browser was not asked exactly once")
	if !browsertest.Eval[bool](u.Tab, isPersisted) {
		u.t.Fatal("the page promises what the browser does not")
	}
}

// download presses a button, and returns the file that arrives.
func (u user) download(action, name string) []byte {
	u.t.Helper()
	dir := u.t.TempDir()
	u.Call("Page.setDownloadBehavior", browsertest.Params{"behavior": "allow", "downloadPath": dir}, nil)
	u.press(action)
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		// The file gets its name once it is whole.
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil && len(content) > 0 {
			return content
		}
	}
	u.t.Fatalf("%s never arrived", name)
	return nil
}

func downloadDrawing(u user) {
	u.stroke(1, "Red", 3, 2)
	picture, err := png.Decode(bytes.NewReader(u.download("download-picture", "sprite.png")))
	if err != nil {
		u.t.Fatal(err)
	}
	red, transparent := color.NRGBA{R: 0xdf, G: 0x4a, B: 0x4a, A: 0xff}, color.NRGBA{}
	if picture.Bounds().Dx() != 16 || picture.At(3, 2) != red || picture.At(2, 3) != transparent {
		u.t.Fatalf("the picture is %v, with %v painted and %v unpainted", picture.Bounds(), picture.At(3, 2), picture.At(2, 3))
	}
	export := string(u.download("download-history", "sprite-history.jsonl"))
	if !strings.Contains(export, "sprite.stroked") || !strings.Contains(export, "[35]") {
		u.t.Fatalf("the history lacks the stroke:\n%s", export)
	}
}

func loadSlowly(u user) {
	request := httptest.NewRequest(http.MethodGet, "/editor.wasm", nil)
	request.Header.Set("Accept-Encoding", "gzip, br")
	whole := httptest.NewRecorder()
	u.site.ServeHTTP(whole, request)
	program := whole.Body.Bytes()
	u.t.Logf("%s bytes are sent as %d", whole.Header().Get("Uncompressed-Length"), len(program))
	plainLength, err := strconv.Atoi(whole.Header().Get("Uncompressed-Length"))
	if err != nil || len(program) > plainLength/3 {
		u.t.Fatal("the program is not compressed")
	}

	// This link stalls halfway through the program.
	resumed := make(chan struct{})
	resume := sync.OnceFunc(func() { close(resumed) })
	defer resume()
	link := http.NewServeMux()
	link.Handle("/", u.site)
	link.HandleFunc("/editor.wasm", func(w http.ResponseWriter, _ *http.Request) {
		for name, values := range whole.Header() {
			w.Header()[name] = values
		}
		_, _ = w.Write(program[:len(program)/2])
		<-resumed
		_, _ = w.Write(program[len(program)/2:])
	})
	u = u.visit(link)
	u.WaitFor(`(bar => bar.checkVisibility() && bar.value > .2 && bar.value < .9)(document.querySelector("progress"))`)
	u.screenshot("loading")
	resume()
	u.waitForEditor()
	u.check(`document.querySelector("progress").hidden`, "the progress bar stays")

	link = http.NewServeMux()
	link.Handle("/", u.site)
	link.HandleFunc("/editor.wasm", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	u.visit(link).waitForStatus("could not be loaded. Check your connection")
}
