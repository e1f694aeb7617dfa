package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
)

type fakeSite struct {
	Site
	signed atomic.Pointer[Request]
}

func (*fakeSite) Motions(context.Context) ([]Motion, error) { return nil, nil }

func (*fakeSite) Audit(context.Context) (Audit, error) {
	return Audit{}, errors.New("a record is unsound")
}

func (f *fakeSite) Sign(_ context.Context, r Request) (Motion, error) {
	f.signed.Store(&r)
	return Motion{Motion: r.Kind, Needed: 3}, nil
}

func (*fakeSite) Export(_ context.Context, round string, _ bool, w io.Writer) error {
	_, err := io.WriteString(w, "the model of "+round)
	return err
}

func (*fakeSite) Backup(_ context.Context, w io.Writer) error {
	_, err := w.Write(make([]byte, 1<<16))
	return errors.Join(err, errors.New("the store failed halfway"))
}

func only(site Site) Sites {
	return func(string) (Site, func(), error) { return site, func() {}, nil }
}

func serve(t *testing.T, site Site, endpointFile string) endpoint {
	stop, err := Serve(only(site), "127.0.0.1:0", endpointFile)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
		if _, err := os.Stat(endpointFile); err == nil {
			t.Error("the token outlives the server")
		}
	})
	var d endpoint
	file, err := os.ReadFile(endpointFile)
	if err := errors.Join(err, json.Unmarshal(file, &d)); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestOnlyTheTokenAtALoopbackHostGetsIn(t *testing.T) {
	site := new(fakeSite)
	d := serve(t, site, filepath.Join(t.TempDir(), "admin.json"))
	another := serve(t, site, filepath.Join(t.TempDir(), "admin.json"))
	const motion = `{"kind": "pause"}`
	for _, c := range []struct {
		host, authorization, body string
		want                      int
	}{
		{d.Address, "", motion, http.StatusUnauthorized},
		{d.Address, "Bearer ", motion, http.StatusUnauthorized},
		{d.Address, "Bearer " + another.Token, motion, http.StatusUnauthorized},
		{"page.example:80", "Bearer " + d.Token, motion, http.StatusForbidden},
		{"127.0.0.1.page.example:80", "Bearer " + d.Token, motion, http.StatusForbidden},
		{d.Address, "Bearer " + d.Token, "pause", http.StatusBadRequest},
		{d.Address, "Bearer " + d.Token, strings.Repeat(" ", maxRequest) + motion, http.StatusBadRequest},
		{d.Address, "Bearer " + d.Token, motion, http.StatusOK},
		{"localhost:9000", "Bearer " + d.Token, motion, http.StatusOK}, // as through an SSH tunnel
		{"localhost", "Bearer " + d.Token, motion, http.StatusOK},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+d.Address+"/v1/motions", strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		request.Host = c.host // only the header: the connection goes to the test's own server
		request.Header.Set("Authorization", c.authorization)
		response, err := new(http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if signed := site.signed.Swap(nil) != nil; response.StatusCode != c.want || signed != (c.want == http.StatusOK) {
			t.Errorf("%s with %q: got status %d, want %d; signed: %v", c.host, c.authorization, response.StatusCode, c.want, signed)
		}
	}
}

func TestCheckAddress(t *testing.T) {
	for address, good := range map[string]bool{
		"127.0.0.1:0": true, "[::1]:4711": true, "localhost:4711": true,
		":4711": false, "0.0.0.0:4711": false, "[::]:4711": false, "192.0.2.1:4711": false, "site.example:4711": false,
		"127.0.0.1": false, "127.0.0.1:65536": false, "": false,
	} {
		if err := CheckAddress(address); (err == nil) != good {
			t.Errorf("%q gives %v", address, err)
		}
	}
}

func TestTokenIsTheOwnersEvenOverAStaleFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "admin.json")
	if err := os.WriteFile(path, []byte("left by a kill"), 0o644); err != nil {
		t.Fatal(err)
	}
	serve(t, new(fakeSite), path)
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("got %v and %v", info, err)
	}
}

func TestDialRefusesAnUnsoundFile(t *testing.T) {
	dir := t.TempDir()
	good := serve(t, new(fakeSite), filepath.Join(dir, "admin.json"))
	for want, d := range map[string]endpoint{
		"send the token":  {1, good.Address, "stale"},
		"not a loopback":  {1, "", good.Token},
		"another release": {2, good.Address, good.Token},
	} {
		file, err := json.Marshal(d)
		path := filepath.Join(dir, "other.json")
		if err := errors.Join(err, os.WriteFile(path, file, 0o600)); err != nil {
			t.Fatal(err)
		}
		if _, err := Dial(t.Context(), path, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestClientCarriesAnswersAndFailures(t *testing.T) {
	ctx, site, path := t.Context(), new(fakeSite), filepath.Join(t.TempDir(), "admin.json")
	serve(t, site, path)
	c, err := Dial(ctx, path, "")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	request := Request{Kind: "replace", Name: "Hôpital Sud", Card: []byte("\xff\xfea\x00"), Number: 2, Pause: true, Setting: "a=b"}
	if m, err := c.Sign(ctx, request); err != nil || m.Needed != 3 || !reflect.DeepEqual(site.signed.Load(), &request) {
		t.Errorf("got %v and %v, and the site got %v", m, err, site.signed.Load())
	}
	var file strings.Builder
	if err := c.Export(ctx, "1&round=2", false, &file); err != nil || file.String() != "the model of 1&round=2" {
		t.Errorf("got %q and %v", file.String(), err)
	}
	if _, err := c.Audit(ctx); err == nil || err.Error() != "a record is unsound" {
		t.Errorf("a failed audit gives %v", err)
	}
	if err := c.Backup(ctx, io.Discard); err == nil || !strings.Contains(err.Error(), "broke off") {
		t.Errorf("half a backup gives %v", err)
	}
}
