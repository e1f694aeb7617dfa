// Package zoo defines the architectures. The backbones have timm's structure and tensor names.
// The names, shapes and order of an architecture's tensors are a stored format, and never change.
package zoo

import (
	"fmt"

	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

// Stages is how many stages every backbone has. The first includes the stem.
const Stages = 4

// Options are the choices within an architecture.
type Options struct {
	Classes   int
	Patch     int  // a vision transformer's, in pixels
	MLP       bool // a head of three layers instead of one
	Norms     nn.Normalisation
	Freeze    int  // how many stages do not train
	AllTokens bool // a ViT ends in all its tokens, and has no head
}

// An Architecture is a kind of classifier for square images.
type Architecture struct {
	Name, Description string
	// The side runs from MinSize to MaxSize, in multiples of Step, or of the patch if Step is zero.
	MinSize, MaxSize, Step int
	// Size, if set, is the default side, whatever the data's. Patch, if set, is the only one that it takes.
	Size, Patch int
	// Head starts the names of the classifier's tensors. With OwnHead it cannot be chosen.
	Head    string
	OwnHead bool
	// Branches are the backbones whose pretrained weights it takes.
	Branches []Branch

	features func(b builder, x *nn.Value) *nn.Value
}

// A Branch is a backbone within an architecture.
type Branch struct{ Backbone, Prefix string }

// The backbones that hybrids are made of.
const (
	resnet18Name = "resnet18"
	densenetName = "densenet121"
	vitTinyName  = "vit_tiny_patch16_224"
	vitBaseName  = "vit_base_patch16_224"
	swinName     = "swin_tiny_patch4_window7_224"
)

// All lists the architectures.
func All() []Architecture {
	backbone := func(name, description, head string, step int, features func(builder, *nn.Value) *nn.Value) Architecture {
		return Architecture{Name: name, Description: description, MinSize: 32, MaxSize: 1024, Step: step, Head: head, Branches: []Branch{{name, ""}}, features: features}
	}
	pair := func(name, description string, transformer, cnn Architecture) Architecture {
		branches := []Branch{{transformer.Name, "transformer."}, {cnn.Name, "cnn."}}
		a := backbone(name, description, "head", transformer.Step, func(b builder, x *nn.Value) *nn.Value {
			b.Prefix = branches[0].Prefix
			first := transformer.features(b, b.inColour(x))
			b.Prefix = branches[1].Prefix
			b.NextBranch()
			return b.Concat(first, cnn.features(b, x))
		})
		a.OwnHead, a.Branches = true, branches
		return a
	}
	small := func(name, description, head string, features func(builder, *nn.Value) *nn.Value) Architecture {
		a := backbone(name, description, head, 1, features)
		a.MinSize, a.OwnHead = 28, true
		return a
	}
	hybrid := backbone("hybrid_vit", "ViT-Tiny over the third stage of ResNet-18", "head", 16, hybridViT)
	hybrid.Branches = []Branch{{vitTinyName, ""}, {resnet18Name, trunkPrefix}}
	resnet18 := backbone(resnet18Name, "ResNet-18", "fc", 1, resnet(basicBlock, 2, 2, 2, 2))
	densenet := backbone(densenetName, "DenseNet-121", "classifier", 1, densenet121)
	vitBase := backbone(vitBaseName, "ViT-Base", "head", 0, vit(768, 12))
	swin := backbone(swinName, "Swin-T", "head.fc", 32, swinTiny)
	dino := backbone("vit_small_patch14_dinov2", "DINOv2-Small, a foundation model whose frozen features serve well", "head", dinoPatch, dinov2Small)
	dino.MinSize, dino.MaxSize, dino.Size, dino.Patch = 2*dinoPatch, 64*dinoPatch, 8*dinoPatch, dinoPatch
	return []Architecture{
		small("cnn", "four convolution blocks of widths 32 to 256, and a small classifier", "fc2", cnn),
		small("cnn_small", "two convolution blocks with GroupNorm, for training with privacy", "fc", smallCNN),
		resnet18,
		backbone("resnet50", "ResNet-50", "fc", 1, resnet(bottleneck, 3, 4, 6, 3)),
		densenet,
		backbone("mobilenetv3_large_100", "MobileNetV3-Large", "classifier", 1, mobilenet),
		backbone("efficientnet_b0", "EfficientNet-B0", "classifier", 1, efficientnet),
		backbone(vitTinyName, "ViT-Tiny", "head", 0, vit(192, 3)),
		vitBase,
		dino,
		swin,
		pair("hvr18", "ViT-Base beside ResNet-18", vitBase, resnet18),
		pair("hsd121", "Swin-T beside DenseNet-121", swin, densenet),
		hybrid,
	}
}

// Build adds the layers to a network, ending in one logit per class.
func (a Architecture) Build(n *nn.Network, input *nn.Value, o Options) {
	b := builder{Network: n, Options: o}
	n.Normalisation = o.Norms
	x := a.features(b, input)
	if o.AllTokens {
		return
	}
	b.Prefix, b.Frozen = "", false
	if paired := a.OwnHead && len(a.Branches) > 1; !o.MLP && !paired {
		b.dense(a.Head, x, o.Classes, kernel.Identity, nil)
		return
	}
	// Numbered as the modules of a torch.nn.Sequential.
	x = b.Dropout(b.dense(a.Head+".0", x, 512, kernel.ReLU, nil), 0.3)
	b.dense(a.Head+".5", b.dense(a.Head+".3", x, 128, kernel.ReLU, nil), o.Classes, kernel.Identity, nil)
}

type builder struct {
	*nn.Network
	Options
	layerScale float32 // what a transformer's LayerScale starts at; zero for none
}

// stage starts the stage with this number, counted from zero.
func (b builder) stage(number int) { b.Frozen = number < b.Freeze }

// dense is a linear layer with its bias.
func (b builder) dense(name string, x *nn.Value, channels int, activation kernel.Activation, residual *nn.Value) *nn.Value {
	return b.Bias(name, activation, residual, b.Linear(name, x, channels))
}

// pointwise is dense under the shape of a convolution.
func (b builder) pointwise(name string, x *nn.Value, channels int, activation kernel.Activation) *nn.Value {
	return b.Bias(name, activation, nil, b.Conv(name, x, channels, 1, 1, 0))
}

// inColour copies a grey image to three channels.
func (b builder) inColour(x *nn.Value) *nn.Value {
	if x.C == 3 {
		return x
	}
	from := make([]int, 3*x.Len())
	for i := range from {
		from[i] = i / 3
	}
	return b.Gather(x, nn.Shape{H: x.H, W: x.W, C: 3}, from)
}

func cnn(b builder, x *nn.Value) *nn.Value {
	for i, width := range []int{32, 64, 128, 256} {
		b.stage(i)
		x = b.NormPool(fmt.Sprintf("bn%d", i+1), b.Conv(fmt.Sprintf("conv%d", i+1), x, width, 3, 1, 1))
	}
	b.stage(Stages)
	return b.Dropout(b.dense("fc1", b.AveragePool(x), 128, kernel.ReLU, nil), 0.3)
}

// smallCNN keeps a coarse map for its classifier, as two layers see too little to be averaged over the image.
func smallCNN(b builder, x *nn.Value) *nn.Value {
	b.Normalisation = nn.GroupNorm
	for i, width := range []int{16, 32} {
		b.stage(i * Stages / 2)
		x = b.NormPool(fmt.Sprintf("norm%d", i+1), b.Conv(fmt.Sprintf("conv%d", i+1), x, width, 3, 1, 1))
	}
	for x.H > 8 {
		x = b.MeanPool(x)
	}
	return b.Gather(x, nn.Shape{H: 1, W: 1, C: x.Len()}, span(0, x.H*x.W))
}

// span lists the numbers from first up to end.
func span(first, end int) (numbers []int) {
	for i := first; i < end; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}
