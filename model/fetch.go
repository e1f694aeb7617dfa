package model

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

// published holds, for each backbone and decoder, the repository of its weights on the Hugging Face hub.
var published = map[string]string{
	"resnet18":                     "timm/resnet18.a1_in1k",
	"resnet50":                     "timm/resnet50.a1_in1k",
	"densenet121":                  "timm/densenet121.ra_in1k",
	"mobilenetv3_large_100":        "timm/mobilenetv3_large_100.ra_in1k",
	"efficientnet_b0":              "timm/efficientnet_b0.ra_in1k",
	"vit_tiny_patch16_224":         "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
	"vit_base_patch16_224":         "google/vit-base-patch16-224",
	"swin_tiny_patch4_window7_224": "timm/swin_tiny_patch4_window7_224.ms_in1k",
	"distilgpt2":                   "distilbert/distilgpt2",
	"gpt2":                         "openai-community/gpt2",
}

// Published reports whether Fetch knows weights for a backbone.
func Published(backbone string) bool { return published[backbone] != "" }

// Vocabulary is what Fetch calls GPT-2's list of merges, which every decoder of reports needs.
const Vocabulary = "merges.txt"

// Fetch downloads a backbone's or a decoder's pretrained weights, or the Vocabulary, from huggingface.co, or from $HF_ENDPOINT, to w.
func Fetch(ctx context.Context, backbone string, w io.Writer) error {
	file := "model.safetensors"
	if backbone == Vocabulary {
		backbone, file = "distilgpt2", Vocabulary // gpt2 has the same
	}
	repository, known := published[backbone]
	if !known {
		return fmt.Errorf("%s has no published weights; train it from scratch, or give model.init a model that Consilium exported", backbone)
	}
	url := strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/") + "/" + repository + "/resolve/main/" + file
	if err := download(ctx, url, w); err != nil {
		return fmt.Errorf("%s cannot be fetched (%w); download it on another machine, and give that file as model.init", url, err)
	}
	return nil
}

func download(ctx context.Context, url string, w io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close() //nolint:errcheck // only read
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the answer is %s", response.Status)
	}
	_, err = io.Copy(w, http.MaxBytesReader(nil, response.Body, MaxFileBytes))
	return err
}
