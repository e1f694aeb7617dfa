package admin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"consilium/model/metrics"
	"consilium/xai"
)

const (
	maxUpload = 64 << 20
	// ReportStart is how every report's file starts.
	ReportStart = "<!DOCTYPE html>\n<html lang=\"en\" class=\"consilium-report\">"
)

//go:embed pages
var pageFiles embed.FS

// pages are parsed when first shown, which most commands never do.
var pages = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(pageFuncs).ParseFS(pageFiles, "pages/*.html"))
})

var pageFuncs = template.FuncMap{
	"three":   func(v float64) string { return fmt.Sprintf("%.3f", v) },
	"percent": func(v float64) string { return fmt.Sprintf("%.0f%%", 100*v) },
	"bytes":   func(n int64) string { return humanize.Bytes(uint64(max(n, 0))) },
	"int64":   func(n int) int64 { return int64(n) },
	"value":   func(v *float64) float64 { return *v },
	"list":    func(names []string) string { return strings.Join(names, ", ") },
	"has":     slices.Contains[[]string],
	"shade":   func(count, of int) int { return 4 * count / max(1, of) },
	"png": func(file []byte) template.URL {
		return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(file))
	},
	"json": func(value any) (string, error) {
		text, err := json.Marshal(value)
		return string(text), err
	},
	"style":       embedded[template.CSS],
	"script":      embedded[template.JS],
	"keyColours":  keyColours,
	"maxUpload":   func() int { return maxUpload },
	"comma":       humanize.Comma,
	"figure":      figure,
	"command":     Command,
	"headlines":   headlines,
	"curves":      curves,
	"roc":         rocChart,
	"lastScored":  lastScored,
	"reliability": reliabilityChart,
}

// embedded puts a style or a script into a page, since a report is one file and a browser sends no token for a link.
func embedded[T ~string](name string) (T, error) {
	text, err := pageFiles.ReadFile("pages/" + name)
	return T(text), err
}

// keyColours are the heat maps' colours, from least to most.
func keyColours() template.CSS {
	const steps = 10
	var colours []string
	for i := range steps + 1 {
		c := xai.KeyColour(float32(i) / steps)
		colours = append(colours, fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B))
	}
	return template.CSS("background: linear-gradient(to right, " + strings.Join(colours, ", ") + ")")
}

func lastScored(history []Round) *Round {
	for i, r := range slices.Backward(history) {
		if r.Validation != nil && r.Validation.Legible() {
			return &history[i]
		}
	}
	return nil
}

// A Report is what a page shows. Gather fills it from a site, and a simulation adds what only it knows.
type Report struct {
	ModelCard
	Status   Status
	Peers    []Peer
	History  []Round
	Motions  []Motion
	Evidence []Probed

	Simulated bool
	Data      []string // sentences on the images
	Warnings  []string
	LastTest  *metrics.Metrics // if the last round is not the chosen one
	Compare   map[string]metrics.Metrics
}

// Gather asks a site for its report, with patients' images only if so told.
func Gather(ctx context.Context, site Site, images bool) (r Report, err error) {
	var errs [6]error
	r.ModelCard, errs[0] = site.ModelCard(ctx)
	r.Status, errs[1] = site.Status(ctx)
	r.Peers, errs[2] = site.Peers(ctx)
	r.History, errs[3] = site.History(ctx)
	r.Motions, errs[4] = site.Motions(ctx)
	if images {
		r.Evidence, errs[5] = site.Evidence(ctx)
	}
	return r, cmp.Or(errs[:]...)
}

// ForSharing drops the notices, which are this site's exact scores, and the trainer's lines, which may name patients.
func (r Report) ForSharing() Report {
	r.Status.Notices, r.Status.Trainer = nil, nil
	return r
}

// Write gives the model card as one HTML file, which has no script and asks for nothing else.
func (r Report) Write(w io.Writer) error { return pages().ExecuteTemplate(w, "report.html", r) }

// part serves a piece of the dashboard. The server writes all of its HTML, so names are escaped in one place.
func part[T any](name string, ask func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var page bytes.Buffer
		value, err := ask(r)
		if err == nil {
			err = pages().ExecuteTemplate(&page, name, value)
		}
		if errors.As(err, new(*http.MaxBytesError)) {
			http.Error(w, fmt.Sprintf("that file is over %d MiB; choose a smaller one, or use 'consilium explain'", maxUpload>>20), http.StatusRequestEntityTooLarge)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		} else {
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			_, _ = page.WriteTo(w) // the browser has gone
		}
	}
}

func dashboardRoutes(mux *http.ServeMux, site Site) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		nonce := rand.Text()
		w.Header().Set("Content-Security-Policy",
			"default-src 'none'; img-src data:; style-src 'unsafe-inline'; connect-src 'self'; frame-ancestors 'none'; script-src 'nonce-"+nonce+"'")
		part("dashboard.html", func(*http.Request) (string, error) { return nonce, nil })(w, r)
	})
	mux.Handle("GET /dashboard/live", part("live", func(r *http.Request) (dashboard, error) { return gatherDashboard(r.Context(), site) }))
	mux.Handle("GET /dashboard/evidence", part("evidence", func(r *http.Request) ([]Probed, error) { return site.Evidence(r.Context()) }))
	mux.Handle("POST /dashboard/explain", part("explained", func(r *http.Request) (e explained, err error) {
		if e.HeatMap, err = explainUpload(r, site); err == nil {
			e.Card, err = site.ModelCard(r.Context())
		}
		return e, err
	}))
	mux.Handle("GET /dashboard/report", part("report.html", func(r *http.Request) (Report, error) {
		report, err := Gather(r.Context(), site, false)
		return report.ForSharing(), err
	}))
	mux.Handle("GET /dashboard/model", stream(func(ctx context.Context, w io.Writer) error {
		report, err := Gather(ctx, site, false)
		if err != nil {
			return err
		}
		if !report.OffersModel() {
			return errors.New("the dashboard gives only the model of a finished study, and only if that passed its checks; an admin can use 'consilium export'")
		}
		return site.Export(ctx, "best", false, w)
	}))
}

func explainUpload(r *http.Request, site Site) (HeatMap, error) {
	if r.ContentLength > maxUpload {
		return HeatMap{}, &http.MaxBytesError{Limit: maxUpload}
	}
	return site.Explain(r.Context(), http.MaxBytesReader(nil, r.Body, maxUpload))
}
