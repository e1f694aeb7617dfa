package model

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"
)

// Stores hold flat states, so these tables may never change.
func TestTensorTablesArePinned(t *testing.T) {
	pinned := map[string]string{
		"cnn": "264b6174f9e9", "cnn_small": "613e22af9b57", resnet18: "f3b01f99cd5d", "resnet50": "b24a5a9ba76d", "densenet121": "75a96f1be9d0",
		"mobilenetv3_large_100": "69df971cb06c", "efficientnet_b0": "81ceb5aefd90", vitTiny: "823a120cfea5",
		"vit_base_patch16_224": "acb71178b739", "swin_tiny_patch4_window7_224": "72b880084763",
		"hvr18": "1e51d813f04f", "hsd121": "1baa2edd8d55", "hybrid_vit": "e6550b803ce0", dinov2: "6a136bc87a68",
	}
	for _, info := range Catalogue() {
		hash := sha256.New()
		for _, head := range []string{"linear", "mlp"} {
			spec := named(info.Name, sizeNear(info, 64), 1)
			spec.Head, spec.Freeze = head, 2
			for _, tensor := range must(spec.Tensors()) {
				fmt.Fprintln(hash, tensor.Name, tensor.Shape, tensor.Statistic, tensor.Frozen)
			}
		}
		if got := fmt.Sprintf("%.6x", hash.Sum(nil)); got != pinned[info.Name] {
			t.Errorf("the table of %s has the hash %s, want %s", info.Name, got, pinned[info.Name])
		}
	}
}

func TestSpecNamesTheSizesThatWork(t *testing.T) {
	for cause, spec := range map[string]Spec{
		"multiple of 16, such as 96 or 112":  {Name: vitTiny, Size: 100},
		"multiple of 32, such as 96 or 128":  {Name: "hsd121", Size: 112},
		"for resnet18 choose one from 32 to": {Name: resnet18, Size: 28},
		"multiple of 14, such as 56 or 70":   {Name: dinov2, Size: 64},
		"choose one from 32 to 256":          {Name: vitTiny, Size: 512, Patch: 4},
		"choose 4, 8, 16 or 32":              {Name: vitTiny, Patch: 7},
		"no patch to set":                    {Name: resnet18, Patch: 8},
		"linear or mlp":                      {Name: resnet18, Head: "deep"},
		"from 0 to 4":                        {Name: resnet18, Freeze: 5},
	} {
		expectError(t, spec.Check(), cause)
	}
}

func TestMemoryRefusalNamesABatchThatFits(t *testing.T) {
	const have = 4 << 30
	spec := named("resnet50", 224, 3)
	err := spec.fitsIn(have, Workload{Batch: 512, Sites: 1})
	expectError(t, err, "with a batch of 512 needs about")
	most := must(strconv.Atoi(regexp.MustCompile(`a batch of (\d+) would fit`).FindStringSubmatch(err.Error())[1]))
	if spec.fitsIn(have, Workload{Batch: most, Sites: 1}) != nil || spec.fitsIn(have, Workload{Batch: most + 1, Sites: 1}) == nil {
		t.Errorf("%d is not the largest batch that fits", most)
	}
	expectError(t, spec.fitsIn(have, Workload{Batch: 1, Sites: 20}), "no batch would fit")
}

func TestThePresetsFitIn24GB(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	for name, load := range map[string]Workload{
		"resnet50":             {Batch: 32, Sites: 5, Uncompressed: 3},
		"hvr18":                {Batch: 16, Sites: 4, Uncompressed: 3},
		"hsd121":               {Batch: 16, Sites: 4, Uncompressed: 3},
		"vit_base_patch16_224": {Batch: 32, Sites: 12, Private: true},
	} {
		check(t, named(name, 224, 3).fitsIn(24e9, load))
	}
}

// Four sites of ResNet-18 that send whole updates were measured to hold 1.6 GB.
func TestMemoryCountsUncompressedUpdates(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	spec, compressed, whole := named(resnet18, 32, 1), Workload{Batch: 8, Sites: 4}, Workload{Batch: 8, Sites: 4, Uncompressed: 3}
	check(t, spec.fitsIn(1.5e9, compressed))
	expectError(t, spec.fitsIn(1.5e9, whole), "no batch would fit")
	check(t, spec.fitsIn(2e9, whole))
}

func TestFrozenStagesStayAndTheRestMove(t *testing.T) {
	for _, c := range []struct {
		name    string
		freeze  int
		trained string
	}{
		{resnet18, 3, `^(layer4|fc)\.`}, {"mobilenetv3_large_100", 4, `^classifier\.`}, {vitTiny, 3, `^(blocks\.(9|10|11)|norm|head)\.`},
	} {
		spec := named(c.name, 32, 1)
		spec.Freeze = c.freeze
		m := must(New(spec, 1))
		before := m.State()
		mustTrain(t, NewTrainer(m, noise(spec, 12), testTraining()), 1) // two steps, as a ResNet's blocks start switched off
		for _, p := range m.params {
			moved := !slices.Equal(p.Of(before), p.Of(m.state))
			if want := regexp.MustCompile(c.trained).MatchString(p.Name); moved != want || p.Frozen == want {
				t.Errorf("%s: %s is frozen: %t, and moved: %t", c.name, p.Name, p.Frozen, moved)
			}
		}
	}
}

var vitBase = flag.Bool("vit-base", false, "test the models that hold a ViT-Base, and not the others")

// leftOut spares most runs the two models that have ViT-Tiny's layers at sixteen times the cost.
func leftOut(name string) bool {
	return (name == "vit_base_patch16_224" || name == "hvr18") != *vitBase
}

func TestEveryBackboneHasAHeatMapAndAllocatesNothingInAStep(t *testing.T) {
	for _, info := range Catalogue() {
		if leftOut(info.Name) {
			continue
		}
		spec := named(info.Name, sizeNear(info, 64), 1)
		m := must(New(spec, 1))
		images := noiseBatch(m, 1)
		branches := must(m.Saliency(images, []int{1}))
		spec.Freeze = Stages
		for i, frozen := range must(must(New(spec, 1)).Saliency(images, []int{1})) {
			shape, gradients := branches[i].Gradients.Shape(), branches[i].Gradients.Float32s()
			if shape[1] < 4 || shape[1] != shape[2] || !(norm(gradients) > 0) || len(branches) != len(spec.Backbones()) {
				t.Errorf("%s: map %d has the shape %v and the gradient %g", info.Name, i, shape, norm(gradients))
			}
			expectNear(t, info.Name+" when frozen", frozen.Gradients.Float32s(), gradients, 1e-5*norm(gradients))
		}

		m.threads = 2
		trainer := NewTrainer(m, noise(spec, 2), testTraining())
		mustTrain(t, trainer, 1)
		least := math.Inf(1) // the pool may drop a workspace at any time
		for try := 0; try < 20 && least > 0; try++ {
			least = min(least, testing.AllocsPerRun(1, func() { _, _ = trainer.step(trainer.order, 1e-3) }))
		}
		if least > 0 {
			t.Errorf("%s: a step allocates %g times", info.Name, least)
		}
	}
}
