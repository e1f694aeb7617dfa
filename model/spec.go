package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"consilium/model/data"
	"consilium/model/internal/nn"
	"consilium/model/internal/zoo"
)

const (
	maxClasses = 10000
	// DefaultPatch is the one in the names of the vision transformers.
	DefaultPatch = 16
	// maxPatches to a side bounds attention, whose memory grows with their fourth power.
	maxPatches = 64
	// Stages is how many stages Spec.Freeze can name.
	Stages = zoo.Stages
	// commonStep gives sizes that every backbone takes.
	commonStep = 32
)

// Norms are the choices of Spec.Norm, in the order of nn.Normalisation.
var Norms = []string{"batch", "fixed", "group"}

// A Spec says which classifier to build, for square images of Size pixels a side.
type Spec struct {
	Name           string
	Size, Channels int
	Classes        []string
	// Multilabel says that the classes are findings, each with a sigmoid of its own.
	Multilabel bool
	// Patch is a vision transformer's, in pixels: 4, 8, 16 or 32. Zero means DefaultPatch, which is also what an
	// architecture has here whose patch cannot be chosen.
	Patch int
	// Head is "linear" or "mlp". Empty means linear. The cnn and the pairs have heads of their own.
	Head string
	// Norm is what stands where the architecture has BatchNorm: "batch", "group", or "fixed" for
	// BatchNorm whose statistics never change. Empty means batch.
	Norm string
	// Freeze is how many of the backbone's stages, from the first, do not train.
	Freeze int
	// Unit is what it answers for, as in data.Options.
	Unit string
	// Window and CLAHE are as in data.Options.
	Window string
	CLAHE  float64
	// Normalise is one of Normalisations. Empty means DefaultNormalise.
	Normalise string
	// TransformerNormalise is what the pretrained transformer of a pair was trained with.
	TransformerNormalise string
}

// DataOptions prepares images as the model takes them.
func (s Spec) DataOptions() data.Options {
	o := data.Options{Size: cmp.Or(s.Size, s.DefaultSize()), Channels: s.Channels, Unit: s.Unit, Window: s.Window, CLAHE: s.CLAHE, Classes: s.Classes, Multilabel: s.Multilabel}
	if a, err := architecture(s.Name); err == nil && a.MinSize == commonStep {
		o.SizeStep = commonStep
	}
	return o
}

// DefaultSize is the side that suits the architecture whatever the data's, and zero if it has none.
func (s Spec) DefaultSize() int {
	a, _ := architecture(s.Name)
	return a.Size
}

// Info describes an architecture.
type Info struct {
	Name, Description string
	MinSize, MaxSize  int
	// SizeStep is what the size must be a multiple of, with the default patch.
	SizeStep int
}

// Catalogue lists the architectures that New can build.
func Catalogue() []Info {
	var infos []Info
	for _, a := range zoo.All() {
		infos = append(infos, Info{a.Name, a.Description, a.MinSize, a.MaxSize, cmp.Or(a.Step, DefaultPatch)})
	}
	return infos
}

func architecture(name string) (zoo.Architecture, error) {
	var names []string
	for _, known := range zoo.All() {
		if names = append(names, known.Name); known.Name == name {
			return known, nil
		}
	}
	return zoo.Architecture{}, fmt.Errorf("there is no model %q; choose one of %s", name, strings.Join(names, ", "))
}

// Check finds the choices that do not suit the architecture. It allows a size of zero, and ignores the channels and the classes.
func (s Spec) Check() error {
	a, err := architecture(s.Name)
	patch := cmp.Or(s.Patch, DefaultPatch)
	step, most := a.Step, a.MaxSize
	if step == 0 {
		step, most = patch, min(most, maxPatches*patch)
	}
	switch {
	case err != nil:
		return err
	case patch != DefaultPatch && a.Step != 0:
		return fmt.Errorf("%s has no patch to set; leave out model.patch", a.Name)
	case !slices.Contains([]int{4, 8, 16, 32}, patch):
		return fmt.Errorf("the patch is %d; choose 4, 8, 16 or 32", patch)
	case !slices.Contains([]string{"", "linear", "mlp"}, s.Head):
		return fmt.Errorf("there is no head %q; choose linear or mlp", s.Head)
	case s.Norm != "" && !slices.Contains(Norms, s.Norm):
		return fmt.Errorf("there is no normalisation layer %q; choose batch, fixed or group", s.Norm)
	case s.Freeze < 0 || s.Freeze > Stages:
		return fmt.Errorf("%d stages cannot be frozen; choose from 0 to %d", s.Freeze, Stages)
	case s.Size == 0:
	case s.Size < a.MinSize || s.Size > most:
		return fmt.Errorf("the image size is %d; for %s choose one from %d to %d", s.Size, a.Name, a.MinSize, most)
	case s.Size%step != 0:
		return fmt.Errorf("the image size is %d; for %s choose a multiple of %d, such as %d or %d", s.Size, a.Name, step, s.Size/step*step, s.Size/step*step+step)
	}
	return nil
}

func (s Spec) checkWhole() error {
	switch err := s.Check(); {
	case err != nil:
		return err
	case s.Size == 0:
		return fmt.Errorf("the image size is 0; choose one that %s takes", s.Name)
	case s.Channels != 1 && s.Channels != 3:
		return fmt.Errorf("the number of channels is %d; use 1 for grey or 3 for colour", s.Channels)
	case len(s.Classes) < 2 || len(s.Classes) > maxClasses:
		return fmt.Errorf("the number of classes is %d; give from 2 to %d", len(s.Classes), maxClasses)
	}
	seen := map[string]bool{}
	for _, class := range s.Classes {
		if class == "" || seen[class] || !utf8.ValidString(class) {
			return fmt.Errorf("the class name %q is empty, repeated or not UTF-8; rename that class", class)
		}
		seen[class] = true
	}
	return s.DataOptions().Check()
}

// LearningRate is a customary one for AdamW on this model. Transformers and pretrained weights need smaller steps.
func (s Spec) LearningRate(pretrained bool) float64 {
	a, _ := architecture(s.Name)
	rate := 2e-3
	if s.Freeze < Stages && a.Step != 1 {
		rate /= 10
	}
	if s.Freeze < Stages && pretrained {
		rate /= 4
	}
	return rate
}

func (s Spec) plan(kernel string) plan {
	a, _ := architecture(s.Name)
	return plan{s.Name, kernel, s.Size, s.Channels, zoo.Options{
		Classes: len(s.Classes), Patch: cmp.Or(a.Patch, s.Patch, DefaultPatch), MLP: s.Head == "mlp" && !a.OwnHead, Freeze: s.Freeze,
		Norms: nn.Normalisation(max(0, slices.Index(Norms, s.Norm))),
	}}
}
