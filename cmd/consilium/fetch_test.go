package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"consilium/model"
)

func TestFetchKeepsOnlyTheFileAskedFor(t *testing.T) {
	var cnn bytes.Buffer
	m, err := model.New(model.Spec{Name: "cnn", Size: 28, Channels: 1, Classes: []string{"a", "b"}}, 1)
	if err != nil || m.Save(&cnn) != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, served, want, kept string }{
		{"merges.txt", "<html>This site is blocked</html>", "a web page came", ""},
		{"resnet18", cnn.String(), "is not this model, and was not kept", ""},
		{"merges.txt", "#version: 0.2\n" + strings.Repeat("a b\n", 50_000), "200 kB of 200 kB (100%)", "merges.txt"},
	} {
		hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(c.served))
		}))
		t.Cleanup(hub.Close)
		t.Setenv("HF_ENDPOINT", hub.URL)
		var stdout, stderr strings.Builder
		dir, kept := t.TempDir(), ""
		status := execute(t.Context(), []string{"models", "fetch", c.name, "--dir", dir}, &stdout, &stderr)
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			kept += filepath.Base(file.Name())
		}
		if (status == 0) != (c.kept != "") || kept != c.kept || !strings.Contains(stderr.String(), c.want) {
			t.Errorf("%s: the status is %d, %q is kept, and it says %s", c.name, status, kept, stderr.String())
		}
	}
}
