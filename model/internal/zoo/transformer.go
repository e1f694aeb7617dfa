package zoo

import (
	"fmt"

	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

const (
	vitDepth    = 12
	vitEpsilon  = 1e-6
	swinEpsilon = 1e-5
	swinWindow  = 7
	dinoPatch   = 14
	dinoScale   = 1e-5
	trunkPrefix = "patch_embed.backbone."
)

func (b builder) patches(x *nn.Value, width, patch int) *nn.Value {
	b.stage(0)
	return b.Bias("patch_embed.proj", kernel.Identity, nil, b.Conv("patch_embed.proj", x, width, patch, patch, 0))
}

// feedForward is the rest of a transformer's block, after its attention.
func (b builder) feedForward(name string, x, attended *nn.Value, epsilon float32) *nn.Value {
	x = b.rejoin(name+"attn.proj", name+"ls1", attended, x)
	hidden := b.dense(name+"mlp.fc1", b.LayerNorm(name+"norm2", x, epsilon), 4*x.C, kernel.GELU, nil)
	return b.rejoin(name+"mlp.fc2", name+"ls2", hidden, x)
}

// rejoin projects a branch back, and adds it to the residual.
func (b builder) rejoin(linear, scale string, branch, residual *nn.Value) *nn.Value {
	if b.layerScale == 0 {
		return b.dense(linear, branch, residual.C, kernel.Identity, residual)
	}
	return b.LayerScale(scale, b.layerScale, residual, b.dense(linear, branch, residual.C, kernel.Identity, nil))
}

func vit(width, heads int) func(builder, *nn.Value) *nn.Value {
	return func(b builder, x *nn.Value) *nn.Value { return b.encoder(b.patches(x, width, b.Patch), heads) }
}

// dinov2Small ends as its makers' linear classifier does: in the class token beside the mean of the patches.
func dinov2Small(b builder, x *nn.Value) *nn.Value {
	patches, everyToken := b.patches(x, 384, dinoPatch), b
	everyToken.AllTokens, everyToken.layerScale = true, dinoScale
	if x = everyToken.encoder(patches, 6); b.AllTokens {
		return x
	}
	class := b.Gather(x, nn.Shape{H: 1, W: 1, C: x.C}, span(0, 1))
	return b.Concat(class, b.AveragePool(b.Gather(x, patches.Shape, span(1, x.W))))
}

// hybridViT has the whole ResNet in its first stage.
func hybridViT(b builder, x *nn.Value) *nn.Value {
	trunk := b
	b.Prefix, trunk.Freeze = trunkPrefix, b.Freeze*Stages
	x = trunk.resnetStages(x, basicBlock, 2, 2, 2)
	b.Prefix = ""
	b.NextBranch()
	return b.encoder(b.patches(x, 192, 1), 3)
}

func (b builder) encoder(patches *nn.Value, heads int) *nn.Value {
	x := b.Tokens("cls_token", "pos_embed", patches)
	for i := range vitDepth {
		b.stage(i * Stages / vitDepth)
		name := fmt.Sprintf("blocks.%d.", i)
		normal := b.LayerNorm(name+"norm1", x, vitEpsilon)
		attended := b.Attention(b.dense(name+"attn.qkv", normal, 3*x.C, kernel.Identity, nil), heads)
		if i == vitDepth-1 {
			b.Map(normal, patches.H)
		}
		if i == vitDepth-1 && !b.AllTokens { // from here on, only the class token reaches the result
			class := nn.Shape{H: 1, W: 1, C: x.C}
			x, attended = b.Gather(x, class, []int{0}), b.Gather(attended, class, []int{0})
		}
		x = b.feedForward(name, x, attended, vitEpsilon)
	}
	return b.LayerNorm("norm", x, vitEpsilon)
}

func swinTiny(b builder, x *nn.Value) *nn.Value {
	x = b.LayerNorm("patch_embed.norm", b.patches(x, 96, 4), swinEpsilon)
	for stage, depth := range []int{2, 2, 6, 2} {
		b.stage(stage)
		if stage > 0 {
			x = b.merge(fmt.Sprintf("layers.%d.downsample.", stage), x)
		}
		for i := range depth {
			name, w := fmt.Sprintf("layers.%d.blocks.%d.", stage, i), windowsOf(x.H, i%2 == 1)
			windows := b.Gather(b.LayerNorm(name+"norm1", x, swinEpsilon), nn.Shape{H: len(w.from) / (w.side * w.side), W: w.side * w.side, C: x.C}, w.from)
			qkv := b.dense(name+"attn.qkv", windows, 3*x.C, kernel.Identity, nil)
			attended := b.WindowAttention(name+"attn.relative_position_bias_table", qkv, 3<<stage, w.side, w.regions)
			x = b.feedForward(name, x, b.Gather(attended, x.Shape, w.back), swinEpsilon)
		}
		if stage == Stages-1 {
			x = b.LayerNorm("norm", x, swinEpsilon)
		}
		b.Map(x, x.H)
	}
	return b.AveragePool(x)
}

// merge makes one token of each 2×2, column by column.
func (b builder) merge(name string, x *nn.Value) *nn.Value {
	var from []int
	for i := range x.H / 2 * (x.W / 2) {
		corner := i/(x.W/2)*2*x.W + i%(x.W/2)*2
		from = append(from, corner, corner+x.W, corner+1, corner+x.W+1)
	}
	merged := b.Gather(x, nn.Shape{H: x.H / 2, W: x.W / 2, C: 4 * x.C}, from)
	return b.Linear(name+"reduction", b.LayerNorm(name+"norm", merged, swinEpsilon), 2*x.C)
}

// windows says which pixel each token of each window is, and the reverse.
type windows struct {
	side                int
	from, back, regions []int
}

// windowsOf rolls a map by half a window if shifted, and pads it to whole windows, in timm's order.
func windowsOf(size int, shifted bool) windows {
	w, shift := windows{side: min(size, swinWindow), back: make([]int, size*size)}, 0
	if shifted && size > swinWindow {
		shift = swinWindow / 2
	}
	across := (size + w.side - 1) / w.side
	// The last window holds pixels that the roll has brought together from both edges.
	region := func(at int) int { return at / (across*w.side - shift) }
	for window := range across * across {
		for token := range w.side * w.side {
			y, x, pixel := window/across*w.side+token/w.side, window%across*w.side+token%w.side, -1
			if y < size && x < size {
				pixel = (y+shift)%size*size + (x+shift)%size
				w.back[pixel] = len(w.from)
			}
			if w.from = append(w.from, pixel); shift > 0 {
				w.regions = append(w.regions, 2*region(y)+region(x))
			}
		}
	}
	return w
}
