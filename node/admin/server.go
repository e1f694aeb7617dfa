package admin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/google/renameio/v2/maybe"
)

const (
	endpointFormat = 1
	maxRequest     = 64 << 10
	maxAnswer      = 2 << 20 // a proposal, with each byte escaped
)

// endpoint is the file through which a command finds a running node.
type endpoint struct {
	Format  int    `json:"format"`
	Address string `json:"address"`
	Token   string `json:"token"`
}

// CheckAddress refuses any HOST:PORT but a loopback one.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if _, portErr := net.LookupPort("tcp", port); err != nil || portErr != nil || !isLoopback(host) {
		return fmt.Errorf("the admin address %q is not a loopback HOST:PORT; use one like 127.0.0.1:4711, and SSH to reach it from elsewhere", address)
	}
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// Sites gives a site at the study with a name, or at its newest, until that is released.
type Sites func(study string) (site Site, release func(), err error)

// Serve answers for a site at a loopback address, until stop is called. It writes the address and a fresh
// administrator's token to endpointFile, and keeps the monitor's beside it. Only the owner can read them.
func Serve(sites Sites, address, endpointFile string) (stop func() error, err error) {
	if err := CheckAddress(address); err != nil {
		return nil, err
	}
	t := tokens{viewer: rand.Text(), administrator: rand.Text()}
	if t[monitor], err = lastingToken(strings.TrimSuffix(endpointFile, ".json") + ".token"); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("the admin address %s is unavailable (%w); stop what uses it, or change admin in site.toml", address, err)
	}
	d := endpoint{Format: endpointFormat, Address: listener.Addr().String(), Token: t[administrator]}
	encoded, err := json.Marshal(d)
	_ = os.Remove(endpointFile) // a file left by a kill must not lend its permissions
	if err := errors.Join(err, maybe.WriteFile(endpointFile, encoded, 0o600)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	link := "http://" + d.Address + "/?token=" + t[viewer]
	server := &http.Server{
		Handler:           guard(t, sites, link),
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	go func() { _ = server.Serve(listener) }() // it ends when the server is shut down
	return func() error {
		cancel()
		grace, done := context.WithTimeout(context.Background(), 2*time.Second)
		defer done()
		_ = server.Shutdown(grace) // Close ends whatever outlasts the grace
		return errors.Join(server.Close(), os.Remove(endpointFile))
	}, nil
}

// guard checks the Host too, so that a web page cannot reach the API by rebinding its name.
// There is no cookie: a browser has the token in the dashboard's link, and its script sends it on.
func guard(t tokens, sites Sites, dashboardURL string) http.Handler {
	mux := routes(unnamed{new(client)}, "") // only to name the route
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		given := r.Header.Get("Authorization")
		if r.URL.Path == "/" && given == "" {
			given = "Bearer " + r.URL.Query().Get("token")
		}
		_, route := mux.Handler(r)
		switch role := t.roleOf(given); {
		case !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "the admin API answers at a loopback address only", http.StatusForbidden)
		case role >= roleFor(route):
			serveAs(role, sites, dashboardURL, w, r)
		case role == anyone:
			http.Error(w, "send the token from admin.json in the site's home, as 'Authorization: Bearer TOKEN'; for the dashboard, open the link in 'consilium status'", http.StatusUnauthorized)
		default:
			http.Error(w, "that token is not for this route: admin.token opens /metrics, and the dashboard's link only views; "+
				"send the token from admin.json in the site's home", http.StatusForbidden)
		}
	}))
}

func serveAs(role role, sites Sites, dashboardURL string, w http.ResponseWriter, r *http.Request) {
	var study string
	if role >= viewer {
		study = r.URL.Query().Get("study")
	}
	site, release, err := sites(study)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	defer release()
	if role != administrator {
		site = unnamed{site}
	}
	routes(site, dashboardURL).ServeHTTP(w, r)
}

func routes(site Site, dashboardURL string) *http.ServeMux {
	mux := http.NewServeMux()
	dashboardRoutes(mux, site)
	mux.Handle("GET /metrics", serveMetrics(site))
	mux.Handle("GET /healthz", serveHealth(site))
	mux.Handle("GET /v1/status", answer(func(ctx context.Context) (Status, error) {
		status, err := site.Status(ctx)
		status.DashboardURL = dashboardURL
		return status, err
	}))
	mux.Handle("GET /v1/card", answer(site.ModelCard))
	mux.Handle("GET /v1/evidence", answer(site.Evidence))
	mux.HandleFunc("POST /v1/explain", func(w http.ResponseWriter, r *http.Request) {
		answer(func(context.Context) (HeatMap, error) { return explainUpload(r, site) })(w, r)
	})
	mux.Handle("GET /v1/peers", answer(site.Peers))
	mux.Handle("GET /v1/history", answer(site.History))
	mux.Handle("GET /v1/checkpoints", answer(site.Checkpoints))
	mux.Handle("GET /v1/audit", answer(site.Audit))
	mux.Handle("GET /v1/disclosure", answer(site.Disclosure))
	mux.Handle("GET /v1/motions", answer(site.Motions))
	mux.Handle("POST /v1/reload", answer(site.Reload))
	mux.Handle("GET /v1/invitation", stream(site.Invitation))
	mux.Handle("GET /v1/backup", stream(site.Backup))
	mux.HandleFunc("GET /v1/model", func(w http.ResponseWriter, r *http.Request) {
		stream(func(ctx context.Context, w io.Writer) error {
			return site.Export(ctx, r.FormValue("round"), r.FormValue("force") == "true", w)
		})(w, r)
	})
	mux.Handle("POST /v1/motions", posted("a motion", maxRequest, site.Sign))
	mux.Handle("GET /v1/members", answer(site.Members))
	mux.Handle("GET /v1/studies", answer(site.Studies))
	mux.Handle("POST /v1/studies", posted("an answer to a study", maxAnswer, site.Answer))
	return mux
}

func posted[Request, T any](what string, limit int64, ask func(context.Context, Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit)).Decode(&request); err != nil {
			http.Error(w, fmt.Sprintf("the request is not %s in JSON of at most %d KiB: %v", what, limit>>10, err), http.StatusBadRequest)
			return
		}
		answer(func(ctx context.Context) (T, error) { return ask(ctx, request) })(w, r)
	}
}

func answer[T any](ask func(context.Context) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := ask(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // the caller has gone
	}
}

func stream(write func(context.Context, io.Writer) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		body := &startedWriter{Writer: w}
		if err := write(r.Context(), body); err != nil && body.started {
			panic(http.ErrAbortHandler) // breaks the connection, so a part is never taken for the whole
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		}
	}
}

type startedWriter struct {
	io.Writer
	started bool
}

func (w *startedWriter) Write(p []byte) (int, error) {
	w.started = true
	return w.Writer.Write(p)
}
