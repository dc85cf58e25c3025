// Package ui serves a web page that shows an event log and a ledger. It only reads.
//
// The server renders every view from a template, and each view is one level below
// the handler's root, with its subject in the query. All links are therefore
// relative, and the handler works under any path:
//
//	mux.Handle("/admin/daybook/", http.StripPrefix("/admin/daybook", handler))
//
// No view reads more of the log as the log grows: lists are paged, a filter
// searches a window of IDs at a time, and the chart is drawn from a sample.
package ui

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/query"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/ledger"
)

var catalog sqltext.Catalog

//go:embed templates static
var files embed.FS

const defaultTimeout = 10 * time.Second

// Options configures a handler. The zero value answers only to localhost, without a token.
type Options struct {
	TablePrefix string // default "daybook_"

	// CheckpointTypes are the event types that an asset's timeline marks as checkpoints, beside [events.SnapshotType].
	CheckpointTypes []string

	// Token, if set, must come with each request: as the password of basic
	// authentication, under any user name, or as a bearer token.
	Token string

	// Hosts are the names, without a port, that the handler answers to beside localhost
	// and the loopback addresses. With a Token and no Hosts, it answers to any.
	//
	// That stops another site from reading the page through its visitor's browser. It
	// is no authentication: where others can connect, set a Token or add your own.
	Hosts []string

	// Timeout is how long a view waits for the database. Default: ten seconds.
	Timeout time.Duration
}

// handler opens each store when a view first finds it there.
type handler struct {
	db        *core.DB
	opts      Options
	prefix    sqltext.Prefix
	source    query.Source
	templates *template.Template

	log    atomic.Pointer[events.Store]
	ledger atomic.Pointer[ledger.Ledger]
}

// New returns a handler for the stores in db. It does not touch the database, and needs no closing.
func New(db *core.DB, opts Options) (http.Handler, error) {
	prefix, err := sqltext.ParsePrefix(opts.TablePrefix)
	switch {
	case db == nil:
		return nil, errors.New("ui: the DB is nil")
	case err != nil:
		return nil, fmt.Errorf("ui: Options.TablePrefix: %w", err)
	case opts.Timeout < 0:
		return nil, errors.New("ui: Options.Timeout is negative")
	case opts.Timeout == 0:
		opts.Timeout = defaultTimeout
	}
	for _, host := range opts.Hosts {
		if host == "" || hostName(host) != strings.ToLower(host) || strings.Contains(host, "/") {
			return nil, fmt.Errorf("ui: Options.Hosts has %q, which is not a name without a scheme or port", host)
		}
	}
	opts.Hosts = slices.Clone(opts.Hosts)
	opts.CheckpointTypes = append(slices.Clone(opts.CheckpointTypes), events.SnapshotType)

	templates, err := template.New("").Funcs(templateFuncs).ParseFS(files, "templates/*.html")
	if err != nil {
		return nil, fmt.Errorf("ui: %w", err)
	}
	return &handler{db: db, opts: opts, prefix: prefix, source: query.New((*engine.Engine)(db), prefix), templates: templates}, nil
}

// view is one kind of page.
type view struct {
	template string
	section  string // the entry of the navigation that it belongs to
	load     func(h *handler, ctx context.Context, q url.Values) (title string, content any, err error)
}

var views = map[string]view{
	"":              {"overview", "overview", (*handler).overview},
	"events":        {"events", "events", (*handler).events},
	"event":         {"event", "events", (*handler).event},
	"asset":         {"asset", "events", (*handler).asset},
	"consumers":     {"consumers", "consumers", (*handler).consumers},
	"ledger":        {"ledger", "ledger", (*handler).unfinished},
	"payer":         {"payer", "ledger", (*handler).payer},
	"authorization": {"authorization", "ledger", (*handler).authorization},
	"charge":        {"charge", "ledger", (*handler).charge},
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.admit(w, r) {
		return
	}
	name := strings.TrimPrefix(r.URL.Path, "/")
	if name == "style.css" || name == "live.js" {
		http.ServeFileFS(w, r, files, "static/"+name)
		return
	}
	v, found := views[name]
	if !found {
		h.renderProblem(w, "", &problem{http.StatusNotFound, "No such page", "Choose one from the menu."})
		return
	}

	ctx, cancel := context.WithTimeout(r.Context(), h.opts.Timeout)
	defer cancel()
	title, content, err := v.load(h, ctx, r.URL.Query())
	if err != nil {
		h.renderProblem(w, v.section, explain(err))
		return
	}
	h.render(w, http.StatusOK, v.template, page{Title: title, Section: v.section, Content: content})
}

// page is what every template gets.
type page struct {
	Title, Section, Prefix string
	Content                any // the view's own type
}

func (h *handler) render(w http.ResponseWriter, status int, name string, p page) {
	p.Prefix = string(h.prefix)
	var body bytes.Buffer
	if err := h.templates.ExecuteTemplate(&body, name+".html", p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // A reader that has left needs no answer.
}

// problem is a page that says what is wrong, and what to do.
type problem struct {
	status        int
	title, advice string
}

func (p *problem) Error() string { return p.title + ": " + p.advice }

func (h *handler) renderProblem(w http.ResponseWriter, section string, p *problem) {
	h.render(w, p.status, "problem", page{Title: p.title, Section: section, Content: p.advice})
}

func badRequest(format string, args ...any) *problem {
	return &problem{http.StatusBadRequest, "That request is not valid", fmt.Sprintf(format, args...) + ". Go back, and correct it."}
}

func explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	switch {
	case errors.Is(err, events.ErrInvalidInput), errors.Is(err, ledger.ErrInvalidInput):
		return badRequest("%v", err)
	case errors.Is(err, events.ErrNotFound), errors.Is(err, ledger.ErrNotFound):
		return &problem{http.StatusNotFound, "Not found", fmt.Sprintf("%v. An ID must match exactly, case included.", err)}
	case errors.Is(err, core.ErrNewerFormat), errors.Is(err, core.ErrImportIncomplete), errors.Is(err, core.ErrNeedsMigration):
		return &problem{http.StatusServiceUnavailable, "The store cannot be read", err.Error() + "."}
	}
	return &problem{http.StatusServiceUnavailable, "The database did not answer", fmt.Sprintf("Check that it is running and can be reached, then reload this page. The error was: %v.", err)}
}

// missing explains a store that has no tables. Its view works, and so is no error to a client.
func (h *handler) missing(store, advice string, err error) error {
	if !errors.Is(err, core.ErrNoSchema) {
		return err
	}
	return &problem{http.StatusOK, "No " + store + " yet", fmt.Sprintf(
		"This database has no %s with the table prefix %s. %s If it has another prefix, 'daybook stats' names it.", store, h.prefix, advice)}
}

func (h *handler) openLog(ctx context.Context) (*events.Store, error) {
	if store := h.log.Load(); store != nil {
		return store, nil
	}
	store, err := events.Open(ctx, h.db, events.Options{TablePrefix: string(h.prefix), NoCreate: true})
	if err != nil {
		return nil, h.missing("event log", "Create one with 'daybook append', or with events.Open in your program.", err)
	}
	h.log.Store(store)
	return store, nil
}

func (h *handler) openLedger(ctx context.Context) (*ledger.Ledger, error) {
	if l := h.ledger.Load(); l != nil {
		return l, nil
	}
	l, err := ledger.Open(ctx, h.db, ledger.Options{TablePrefix: string(h.prefix), NoCreate: true})
	if err != nil {
		return nil, h.missing("ledger", "Create one with ledger.Open in your program.", err)
	}
	h.ledger.Store(l)
	return l, nil
}
