package weights

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A naming turns timm's name of a tensor into a file's. It must hear the names in the network's order.
// Where it gives several, those tensors lie one after another.
type naming func(name string) []string

// rewriting applies pairs of a pattern and its replacement in turn.
func rewriting(rules ...string) func(string) string {
	var patterns []*regexp.Regexp
	for i := 0; i < len(rules); i += 2 {
		patterns = append(patterns, regexp.MustCompile(rules[i]))
	}
	return func(name string) string {
		for i, pattern := range patterns {
			name = pattern.ReplaceAllString(name, rules[2*i+1])
		}
		return name
	}
}

func single(rename func(string) string) naming {
	return func(name string) []string { return []string{rename(name)} }
}

// Has reports whether the file holds a tensor of this name.
func (f *File) Has(name string) bool { return f.tensors[name] != nil }

func (f *File) isTorchvisionViT() bool       { return f.Has("class_token") }
func (f *File) isTorchvisionMobileNet() bool { return f.Has("features.1.block.0.0.weight") }

// naming knows a file's origin by a tensor that only such files have. torchvision's ResNets have timm's names.
func (f *File) naming() naming {
	switch {
	case f.Has("dinov2.embeddings.cls_token"):
		return huggingFace("dinov2.", dinov2Blocks)
	case f.Has("encoder.layer.0.layer_scale1.lambda1"):
		return huggingFace("", dinov2Blocks)
	case f.Has("vit.embeddings.cls_token"):
		return huggingFace("vit.", vitBlocks)
	case f.Has("embeddings.cls_token"):
		return huggingFace("", vitBlocks)
	case f.isTorchvisionViT():
		mlp := []string{`mlp\.fc1`, "mlp.0", `mlp\.fc2`, "mlp.3"}
		if f.Has("encoder.layers.encoder_layer_0.mlp.linear_1.weight") { // as the released weights have it
			mlp = []string{`mlp\.fc`, "mlp.linear_"}
		}
		return single(rewriting(append(mlp, `^cls_token`, "class_token", `^pos_embed`, "encoder.pos_embedding", `^patch_embed\.proj`, "conv_proj",
			`^blocks\.`, "encoder.layers.encoder_layer_", `\.norm(\d)`, ".ln_$1", `^norm`, "encoder.ln",
			`attn\.qkv\.`, "self_attention.in_proj_", `attn\.proj`, "self_attention.out_proj")...))
	case f.Has("features.1.0.attn.qkv.weight"):
		return single(rewriting(`^patch_embed\.proj`, "features.0.0", `^patch_embed\.norm`, "features.0.2", `mlp\.fc1`, "mlp.0", `mlp\.fc2`, "mlp.3",
			`^layers\.0\.blocks`, "features.1", `^layers\.1\.downsample`, "features.2", `^layers\.1\.blocks`, "features.3", `^layers\.2\.downsample`, "features.4",
			`^layers\.2\.blocks`, "features.5", `^layers\.3\.downsample`, "features.6", `^layers\.3\.blocks`, "features.7"))
	case f.Has("layers.0.downsample.norm.weight"): // Swin as first released, merging at the end of a stage
		return single(rewriting(`^layers\.1\.down`, "layers.0.down", `^layers\.2\.down`, "layers.1.down", `^layers\.3\.down`, "layers.2.down"))
	case f.Has("features.denseblock1.denselayer1.norm.1.weight"): // torchvision's released DenseNet
		return single(rewriting(`(denselayer\d+\.(norm|conv))(\d)`, "$1.$3"))
	case f.isTorchvisionMobileNet():
		return torchvisionBlocks(false, rewriting(`^conv_stem`, "features.0.0", `^bn1`, "features.0.1",
			`^blocks\.6\.0\.conv`, "features.16.0", `^blocks\.6\.0\.bn1`, "features.16.1", `^conv_head`, "classifier.0"))
	case f.Has("features.1.0.block.0.0.weight"):
		return torchvisionBlocks(true, rewriting(`^conv_stem`, "features.0.0", `^bn1`, "features.0.1", `^conv_head`, "features.8.0", `^bn2`, "features.8.1"))
	}
	return single(rewriting())
}

// The rules in which Hugging Face's transformers differ from each other.
var (
	vitBlocks    = []string{`\.norm1`, ".layernorm_before", `\.norm2`, ".layernorm_after", `mlp\.fc1`, "intermediate.dense", `mlp\.fc2`, "output.dense"}
	dinov2Blocks = []string{`ls(\d)\.gamma`, "layer_scale$1.lambda1"}
)

func huggingFace(prefix string, blocks []string) naming {
	rename := rewriting(append([]string{`^cls_token`, "embeddings.cls_token", `^pos_embed`, "embeddings.position_embeddings",
		`^patch_embed\.proj`, "embeddings.patch_embeddings.projection", `^blocks`, "encoder.layer", `^norm`, "layernorm",
		`attn\.proj`, "attention.output.dense"}, blocks...)...)
	return func(name string) (names []string) {
		before, after, fused := strings.Cut(prefix+rename(name), "attn.qkv")
		if !fused {
			return []string{before}
		}
		for _, part := range []string{"query", "key", "value"} {
			names = append(names, before+"attention.attention."+part+after)
		}
		return names
	}
}

var invertedBlock = regexp.MustCompile(`^blocks\.(\d)\.(\d)\.(.+)\.(\w+)$`)

// torchvisionBlocks numbers the units of each inverted block in order: a convolution with its norm, or the gate.
func torchvisionBlocks(grouped bool, others func(string) string) naming {
	var current string
	var blocks, units int
	return single(func(name string) string {
		found := invertedBlock.FindStringSubmatch(others(name))
		if found == nil {
			return others(name)
		}
		group, place, layer, kind := found[1], found[2], found[3], found[4]
		if current != group+place {
			current, blocks, units = group+place, blocks+1, 0
		}
		if kind == "weight" && !strings.HasPrefix(layer, "bn") && layer != "se.conv_expand" {
			units++
		}
		block := strconv.Itoa(blocks)
		if grouped {
			block = fmt.Sprint(group[0]-'0'+1, ".", place)
		}
		return fmt.Sprintf("features.%s.block.%d.%s.%s", block, units-1, withinUnit(layer), kind)
	})
}

var withinUnit = rewriting(`^se\.conv_reduce`, "fc1", `^se\.conv_expand`, "fc2", `^conv.*`, "0", `^bn.*`, "1")
