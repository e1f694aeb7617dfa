package admin

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"consilium/model/external"
)

// viewersToken is the one in the dashboard's link.
func viewersToken(t *testing.T, d endpoint) string {
	var status Status
	_, text := request(t, d, http.MethodGet, "/v1/status", nil, "Authorization", "Bearer "+d.Token)
	if err := json.Unmarshal([]byte(text), &status); err != nil {
		t.Fatal(err, text)
	}
	_, token, _ := strings.Cut(status.DashboardURL, "?token=")
	return token
}

// keyedSite has secrets to give.
type keyedSite struct{ namedSite }

func (*keyedSite) Backup(_ context.Context, w io.Writer) error {
	_, err := io.WriteString(w, "signing_key")
	return err
}

func (*keyedSite) Sign(context.Context, Request) (Motion, error) { return Motion{}, nil }

func TestEachTokenOpensItsOwnRoutes(t *testing.T) {
	dir := t.TempDir()
	d := serve(t, new(keyedSite), filepath.Join(dir, "admin.json"))
	monitors, err := os.ReadFile(filepath.Join(dir, "admin.token"))
	if err != nil {
		t.Fatal(err)
	}
	given := tokens{monitor: string(monitors), viewer: viewersToken(t, d), administrator: d.Token}
	for route, least := range map[string]role{
		"GET /metrics": monitor, "GET /": viewer, "GET /dashboard/evidence": viewer, "GET /v1/status": viewer, "GET /v1/motions": viewer,
		"GET /v1/backup": administrator, "HEAD /v1/backup": administrator, "POST /v1/motions": administrator,
	} {
		method, path, _ := strings.Cut(route, " ")
		for role, token := range given {
			want := http.StatusOK
			if role < least {
				want = http.StatusForbidden
			}
			status, text := request(t, d, method, path, strings.NewReader("{}"), "Authorization", "Bearer "+token)
			if status != want || strings.Contains(text, d.Token) {
				t.Errorf("%s gives role %d the status %d, want %d: %.200s", route, role, status, want, text)
			}
		}
	}
	for _, route := range []string{"GET /v1/model", "GET /v1/invitation", "POST /v1/reload", "GET /dashboard/../v1/backup", "GET /metrics/%2e%2e/v1/backup"} {
		method, path, _ := strings.Cut(route, " ")
		if status, _ := request(t, d, method, path, nil, "Authorization", "Bearer "+given[viewer]); status != http.StatusForbidden {
			t.Errorf("%s gives a viewer the status %d", route, status)
		}
	}
}

// patientsSite has a file that is named after a patient.
type patientsSite struct{ namedSite }

func (*patientsSite) Evidence(context.Context) ([]Probed, error) {
	return []Probed{{Name: "Lovelace.png"}}, nil
}

func (*patientsSite) Status(context.Context) (Status, error) {
	return Status{Trainer: &external.Health{Problem: "the trainer ended", LastLines: []string{"cannot open Lovelace.png"}}}, nil
}

func TestOnlyTheAdministratorSeesFileNames(t *testing.T) {
	d := serve(t, new(patientsSite), filepath.Join(t.TempDir(), "admin.json"))
	for _, path := range []string{"/dashboard/live", "/dashboard/evidence", "/v1/status", "/v1/evidence"} {
		for token, sees := range map[string]bool{viewersToken(t, d): false, d.Token: true} {
			status, text := request(t, d, http.MethodGet, path, nil, "Authorization", "Bearer "+token)
			if status != http.StatusOK || strings.Contains(text, "Lovelace") != sees {
				t.Errorf("%s gives %d, and should name the file: %t: %.300s", path, status, sees, text)
			}
		}
	}
}

func TestMonitorsTokenAndItsModeOutliveARestart(t *testing.T) {
	dir := t.TempDir()
	endpointFile, tokenFile := filepath.Join(dir, "admin.json"), filepath.Join(dir, "admin.token")
	stop, err := Serve(only(new(namedSite)), "127.0.0.1:0", endpointFile)
	if err != nil {
		t.Fatal(err)
	}
	token, _ := os.ReadFile(tokenFile)
	modeIs := func(want os.FileMode) {
		if info, err := os.Stat(tokenFile); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != want {
			t.Errorf("the token's file is %v (%v), want the mode %v", info, err, want)
		}
	}
	modeIs(0o600)
	if os.Chmod(tokenFile, 0o640) != nil || stop() != nil {
		t.Fatal("the first server did not stop")
	}
	d := serve(t, new(namedSite), endpointFile)
	if status, _ := request(t, d, http.MethodGet, "/metrics", nil, "Authorization", "Bearer "+string(token)); status != http.StatusOK {
		t.Errorf("the old token gets the status %d", status)
	}
	modeIs(0o640)

	if err := os.WriteFile(tokenFile, []byte("\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Serve(only(new(namedSite)), "127.0.0.1:0", endpointFile); err == nil || !strings.Contains(err.Error(), "holds no token") {
		t.Errorf("an emptied file gives %v", err)
	}
}
