package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"consilium/model/internal/nn"
	"consilium/model/internal/weights"
	"consilium/model/internal/zoo"
)

// MaxFileBytes is the size of the largest file of weights.
const MaxFileBytes = weights.MaxBytes

// Backbones names those whose pretrained weights the model takes: its own, or one for each branch of a hybrid.
func (s Spec) Backbones() (names []string) {
	a, _ := architecture(s.Name)
	for _, branch := range a.Branches {
		names = append(names, branch.Backbone)
	}
	return names
}

// HasViT reports whether the model or a branch of it is a ViT.
func (s Spec) HasViT() bool {
	return slices.ContainsFunc(s.Backbones(), func(name string) bool { return strings.HasPrefix(name, "vit_") })
}

// IsPair reports whether a transformer and a CNN each see the image.
func (s Spec) IsPair() bool {
	a, _ := architecture(s.Name)
	return len(a.Branches) == 2 && a.Branches[0].Prefix != ""
}

// Adopt replaces the model's weights by pretrained ones, from a safetensors file for each of its backbones
// or from one that Save wrote. The classifier stays as it is, unless such a file has the same classes.
// The result is the same on every CPU.
func (m *Model) Adopt(paths ...string) error {
	a, _ := architecture(m.spec.Name)
	files := map[*weights.File]string{}
	var ordered []*weights.File
	for _, path := range paths {
		file, err := weights.Read(path)
		if err != nil {
			return fmt.Errorf("weights %s: %w", path, err)
		}
		files[file], ordered = path, append(ordered, file)
	}
	branches := a.Branches
	if len(ordered) == 1 && ordered[0].Metadata[weights.ArchitectureKey] == a.Name {
		branches = []zoo.Branch{{Backbone: a.Name}}
	}
	if len(ordered) != len(branches) {
		return fmt.Errorf("%s takes %d files of weights, and has %d; give one for each of %s, separated by a comma",
			a.Name, len(branches), len(ordered), strings.Join(m.spec.Backbones(), " and "))
	}
	if len(ordered) == 2 && ordered[1].IsTransformer() {
		slices.Reverse(ordered)
	}
	state := slices.Clone(m.state)
	for i, file := range ordered {
		params, leftOut := m.paramsOf(a, branches, i)
		if err := file.Adopt(params, branches[i].Prefix, state, leftOut...); err != nil {
			return fmt.Errorf("weights %s: %w; give those of %s, as timm, torchvision or Consilium saves them", files[file], err, branches[i].Backbone)
		}
		if len(branches) == 2 && i == 0 && m.spec.IsPair() {
			m.renormalise(params, state, cmp.Or(m.spec.TransformerNormalise, file.Metadata[normaliseKey], file.NormaliseByNames()))
		}
	}
	if file := ordered[0]; len(ordered) == 1 && file.Metadata[m.spec.classesKey()] == m.spec.classList() && (file.Metadata[headKey] == "mlp") == m.plan.MLP {
		head := slices.DeleteFunc(slices.Clone(m.params), func(p nn.Param) bool { return !isHead(a, p) })
		if err := file.Fill(head, state); err != nil {
			return fmt.Errorf("weights %s: %w", files[file], err)
		}
	}
	return m.SetState(state)
}

func isHead(a zoo.Architecture, p nn.Param) bool { return strings.HasPrefix(p.Name, a.Head+".") }

// paramsOf lists what a branch's file must hold, and how the names start of what it may hold besides.
func (m *Model) paramsOf(a zoo.Architecture, branches []zoo.Branch, i int) (params []nn.Param, leftOut []string) {
	// Where one branch lies within the other, it takes the place of the patch embedding.
	nested := len(branches) == 2 && branches[0].Prefix == ""
	if nested {
		leftOut = []string{"patch_embed.proj", "layer4."}[i : i+1]
	}
	for _, p := range m.params {
		if strings.HasPrefix(p.Name, branches[i].Prefix) && !isHead(a, p) && (!nested || i == 1 || !strings.HasPrefix(p.Name, "patch_embed.")) {
			params = append(params, p)
		}
	}
	return params, leftOut
}

// renormalise lets a transformer that was trained with one normalisation share the CNN's. Its first
// layer has no padding, so the difference folds into that layer exactly.
func (m *Model) renormalise(params []nn.Param, state []float32, trainedWith string) {
	own, _ := parseNormalisation(trainedWith, 3)
	given := m.normalisation
	if own == (normalisation{}) || given == (normalisation{}) {
		return
	}
	weight, bias := params[0].Of(state), params[1].Of(state)
	for i, w := range weight {
		c := i % 3
		bias[i/(len(weight)/len(bias))] += float32(w * float32((given.mean[c]-own.mean[c])/own.std[c]))
		weight[i] = w * float32(given.std[c]/own.std[c])
	}
}
