package hub

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// safetensorsOf is a file of 4 kB that differs for each filler.
func safetensorsOf(filler byte) []byte {
	const header = `{"w":{"dtype":"F32","shape":[1000],"data_offsets":[0,4000]}}`
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), bytes.Repeat([]byte{filler}, 4000))
}

var (
	oldFile, newFile = safetensorsOf(1), safetensorsOf(2)
	merges           = []byte("#version: 0.2\n" + strings.Repeat("a b\n", gpt2Merges))
)

func whole(file []byte, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file))
	}
}

// cut breaks off after 1000 bytes.
func cut(file []byte, tag string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", tag)
		w.Header().Set("Content-Length", fmt.Sprint(len(file)))
		_, _ = w.Write(file[:1000])
	}
}

// A mockHub gives its answers in turn, and then 503.
type mockHub struct {
	*httptest.Server
	mu   sync.Mutex
	seen []*http.Request
}

func serve(t *testing.T, answers ...http.HandlerFunc) *mockHub {
	h := new(mockHub)
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		turn := len(h.seen)
		h.seen = append(h.seen, r)
		h.mu.Unlock()
		if turn >= len(answers) || answers[turn] == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		answers[turn](w, r)
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *mockHub) headers(name string) (values []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.seen {
		values = append(values, r.Header.Get(name))
	}
	return values
}

func (h *mockHub) client(t *testing.T) *Client {
	t.Setenv("HF_ENDPOINT", h.URL+"/")
	t.Setenv("HF_TOKEN", "sesame\n")
	c, err := NewClient(nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func holds(t *testing.T, scratch string, want []byte) {
	t.Helper()
	got, _ := os.ReadFile(scratch)
	if files, _ := os.ReadDir(filepath.Dir(scratch)); !bytes.Equal(got, want) || len(files) != min(1, len(want)) {
		t.Errorf("the folder has %v, with %d bytes; want %d", files, len(got), len(want))
	}
}

func TestEachFileComesFromItsRepository(t *testing.T) {
	for name, path := range map[string]string{
		"resnet18": "/timm/resnet18.a1_in1k/resolve/main/model.safetensors", "gpt2": "/openai-community/gpt2/resolve/main/model.safetensors",
		Vocabulary: "/distilbert/distilgpt2/resolve/main/merges.txt",
	} {
		file, scratch := map[bool][]byte{false: newFile, true: merges}[name == Vocabulary], filepath.Join(t.TempDir(), "scratch")
		h := serve(t, whole(file))
		if proven, err := h.client(t).Fetch(t.Context(), name, scratch); err != nil || proven || h.seen[0].URL.Path != path {
			t.Errorf("%s gives %v and %v", name, proven, err)
		}
		holds(t, scratch, file)
	}
	var config bytes.Buffer
	c := serve(t, whole([]byte("{}")), whole([]byte("Access denied"))).client(t)
	if err := c.FetchConfig(t.Context(), "resnet18", &config); err != nil || c.FetchConfig(t.Context(), "resnet18", &config) == nil || config.String() != "{}" {
		t.Errorf("got %q and %v", config.String(), err)
	}
}

func TestWhatIsNotTheFileIsNotKept(t *testing.T) {
	page := []byte("<!DOCTYPE html><title>Blocked</title>")
	for _, c := range []struct {
		name   string
		answer http.HandlerFunc
		want   string
	}{
		{Vocabulary, whole(page, "Content-Type", "text/plain"), "a web page came"},
		{Vocabulary, whole([]byte("Sign in"), "Content-Type", "text/html"), "a web page came"},
		{Vocabulary, whole(merges[:1002]), "not GPT-2's list"},
		{Vocabulary, whole(nil), "not GPT-2's list"},
		{"gpt2", whole([]byte("version https://git-lfs.github.com/spec/v1\n")), "not a whole safetensors"},
		{"gpt2", whole(newFile[:2000]), "not a whole safetensors"},
		{"gpt2", whole(newFile, "X-Linked-Etag", `"`+hashOf(oldFile)+`"`), "SHA-256"},
		{"gpt2", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "2000000000")
			_, _ = w.Write(newFile)
		}, "larger than the limit"},
		{"gpt2", http.NotFound, "404"},
		{"gpt2", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }, "HF_TOKEN"},
		{"cnn", nil, "no published weights"},
	} {
		scratch := filepath.Join(t.TempDir(), "scratch")
		if _, err := serve(t, c.answer).client(t).Fetch(t.Context(), c.name, scratch); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gives %v, want %q", c.name, err, c.want)
		}
		holds(t, scratch, nil)
	}
}

func TestADownloadResumes(t *testing.T) {
	const rest = "bytes=1000-"
	declared := whole(newFile, "X-Linked-Etag", hashOf(newFile))
	for name, c := range map[string]struct {
		answers []http.HandlerFunc
		ranges  []string
	}{
		"at once":                 {[]http.HandlerFunc{cut(newFile, `"2"`), whole(newFile, "ETag", `"2"`)}, []string{"", rest}},
		"in a later call":         {[]http.HandlerFunc{cut(newFile, `"2"`), nil, whole(newFile, "ETag", `"2"`)}, []string{"", rest, rest}},
		"by its hash alone":       {[]http.HandlerFunc{cut(newFile, ""), declared}, []string{"", rest}},
		"not if the tag changed":  {[]http.HandlerFunc{cut(oldFile, `"1"`), whole(newFile, "ETag", `"2"`)}, []string{"", rest}},
		"not if the hash changed": {[]http.HandlerFunc{cut(oldFile, ""), declared, declared}, []string{"", rest, ""}},
		"not on a guess":          {[]http.HandlerFunc{cut(oldFile, ""), whole(newFile), whole(newFile)}, []string{"", rest, ""}},
	} {
		t.Run(name, func(t *testing.T) {
			h, scratch := serve(t, c.answers...), filepath.Join(t.TempDir(), "scratch")
			client, last := h.client(t), [2]int64{}
			client.Progress = func(have, total int64) { last = [2]int64{have, total} }
			_, err := client.Fetch(t.Context(), "resnet18", scratch)
			if c.answers[1] == nil && err != nil && strings.Contains(err.Error(), "go on from there") {
				_, err = client.Fetch(t.Context(), "resnet18", scratch)
			}
			if size := int64(len(newFile)); err != nil || !slices.Equal(h.headers("Range"), c.ranges) || last != [2]int64{size, size} {
				t.Errorf("the ranges are %q, the progress %v and the error %v", h.headers("Range"), last, err)
			}
			holds(t, scratch, newFile)
		})
	}
}

func TestSilenceTimesOut(t *testing.T) {
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.2")
	silent := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	h := serve(t, func(w http.ResponseWriter, r *http.Request) {
		cut(newFile, `"2"`)(w, r)
		w.(http.Flusher).Flush()
		silent(w, r)
	}, silent)
	if _, err := h.client(t).Fetch(t.Context(), "gpt2", filepath.Join(t.TempDir(), "scratch")); err == nil || !strings.Contains(err.Error(), "nothing came for 200ms") {
		t.Errorf("got %v", err)
	}
}

func TestTheTokenGoesToTheHubAlone(t *testing.T) {
	store := serve(t, whole(newFile), func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	away := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Linked-Etag", `"`+hashOf(newFile)+`"`)
		http.Redirect(w, r, store.URL+"/file?signature=sesame", http.StatusFound)
	}
	h := serve(t, http.RedirectHandler("/renamed", http.StatusTemporaryRedirect).ServeHTTP, away, away)
	c := h.client(t)
	if proven, err := c.Fetch(t.Context(), "gpt2", filepath.Join(t.TempDir(), "scratch")); err != nil || !proven {
		t.Errorf("got %v and %v", proven, err)
	}
	if err := c.FetchConfig(t.Context(), "resnet18", io.Discard); err == nil || strings.Contains(err.Error(), "sesame") {
		t.Errorf("got %v", err)
	}
	if at, elsewhere := h.headers("Authorization"), store.headers("Authorization"); !slices.Equal(slices.Compact(at), []string{"Bearer sesame"}) || !slices.Equal(elsewhere, []string{"", ""}) {
		t.Errorf("the hub got %q, and the store %q", at, elsewhere)
	}

	// These requests are never sent.
	for endpoint, targets := range map[string][]string{
		"https://hub.test": {"https://cdn.hub.test/file", "http://hub.test/file"}, "http://hub.test": {"http://hub.test/file"},
	} {
		t.Setenv("HF_ENDPOINT", endpoint)
		c, _ := NewClient(nil)
		for _, target := range targets {
			r := httptest.NewRequest(http.MethodGet, target, nil)
			r.Header.Set("Authorization", "as net/http copies it")
			if c.authorise(r); r.Header.Get("Authorization") != "" {
				t.Errorf("the token of %s goes to %s", endpoint, target)
			}
		}
	}
}
