// Package hub fetches pretrained weights from the Hugging Face hub, and knows the published ones by their hashes.
package hub

import (
	"path/filepath"
	"strings"
)

// published holds, for each backbone and decoder, the repository of its weights on the Hugging Face hub.
// A backbone has its config's normalisation and its file's SHA-256, so that the file may travel alone.
var published = map[string]struct{ repository, normalise, hash string }{
	"resnet18":                     {"timm/resnet18.a1_in1k", "imagenet", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"},
	"resnet50":                     {"timm/resnet50.a1_in1k", "imagenet", "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"},
	"densenet121":                  {"timm/densenet121.ra_in1k", "imagenet", "eae900d8ae5b3716efa7f443fcc692aeb5a7f01f72581835c03c8c495f9eda10"},
	"mobilenetv3_large_100":        {"timm/mobilenetv3_large_100.ra_in1k", "imagenet", "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"},
	"efficientnet_b0":              {"timm/efficientnet_b0.ra_in1k", "imagenet", "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd"},
	"vit_tiny_patch16_224":         {"timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", "0.5/0.5", "fecf81b492bd13ee7a5297cb74d1d417aac8bf7e1b7d96aed89c4691984587ed"},
	"vit_base_patch16_224":         {"google/vit-base-patch16-224", "0.5/0.5", "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d"},
	"vit_small_patch14_dinov2":     {"facebook/dinov2-small", "imagenet", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"},
	"swin_tiny_patch4_window7_224": {"timm/swin_tiny_patch4_window7_224.ms_in1k", "imagenet", "fb01861f793143135fa0d6cd97b1631e4b33eaa3ee162bbea9e62de1c76ebac1"},
	"distilgpt2":                   {repository: "distilbert/distilgpt2"},
	"gpt2":                         {repository: "openai-community/gpt2"},
}

// Published reports whether Fetch knows weights for a backbone.
func Published(backbone string) bool { return published[backbone].repository != "" }

// Normalisation is that of the published file with this SHA-256, and empty for any other.
func Normalisation(hash string) string {
	for _, p := range published {
		if p.hash == hash {
			return p.normalise
		}
	}
	return ""
}

// Vocabulary is what Fetch calls GPT-2's list of merges, which every decoder of reports needs.
const Vocabulary = "merges.txt"

const vocabularyHash = "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5"

// ConfigPath is where the config of a file of weights lies in a folder that holds several.
func ConfigPath(path string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + ".config.json"
}
