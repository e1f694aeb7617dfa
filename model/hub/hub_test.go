package hub

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestFetch(t *testing.T) {
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/timm/resnet18.a1_in1k/resolve/main/model.safetensors":
			_, _ = io.WriteString(w, "weights")
		case "/timm/resnet18.a1_in1k/resolve/main/config.json":
			_, _ = io.WriteString(w, "config")
		case "/distilbert/distilgpt2/resolve/main/merges.txt", "/distilbert/distilgpt2/resolve/main/model.safetensors", "/openai-community/gpt2/resolve/main/model.safetensors":
			_, _ = io.WriteString(w, r.URL.Path)
		case "/timm/resnet50.a1_in1k/resolve/main/model.safetensors":
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "wei")
		default:
			http.NotFound(w, r)
		}
	}))
	defer hub.Close()
	t.Setenv("HF_ENDPOINT", hub.URL+"/")
	var got bytes.Buffer
	if err := Fetch(t.Context(), "resnet18", &got); err != nil || got.String() != "weights" {
		t.Errorf("got %q and %v", got.String(), err)
	}
	for name, want := range map[string]string{Vocabulary: "/merges.txt", "distilgpt2": "/distilgpt2/resolve/main/model", "gpt2": "/gpt2/resolve/main/model"} {
		got.Reset()
		if err := Fetch(t.Context(), name, &got); err != nil || !bytes.Contains(got.Bytes(), []byte(want)) {
			t.Errorf("%s: got %q and %v", name, got.String(), err)
		}
	}
	got.Reset()
	if err := FetchConfig(t.Context(), "resnet18", &got); err != nil || got.String() != "config" {
		t.Errorf("got %q and %v", got.String(), err)
	}
	for backbone, cause := range map[string]string{"resnet50": "unexpected EOF", "vit_tiny_patch16_224": "404", "cnn": "no published weights"} {
		if err := Fetch(t.Context(), backbone, io.Discard); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v, want %q", backbone, err, cause)
		}
	}
}
