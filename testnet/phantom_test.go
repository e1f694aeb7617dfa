package testnet

import (
	"slices"
	"testing"

	"consilium/model/data"
)

func TestPhantomSetsAreBalancedDistinctAndTraceable(t *testing.T) {
	src := phantoms(t.Context(), 45, data.Options{Size: 32, Channels: 3, Seed: 7})
	seen := map[[32 * 32 * 3]float32]bool{}
	for set, each := range map[*data.Set]int{src.Train: 15, src.Validation: 3, src.Test: 5} {
		if got := set.Counts(); !slices.Equal(got, []int{each, each, each}) {
			t.Errorf("got %v images to a class, want %d", got, each)
		}
		for i := range set.Len() {
			var pixels [32 * 32 * 3]float32
			if err := set.Image(i, pixels[:]); err != nil {
				t.Fatal(err)
			}
			seen[pixels] = true
			if p := testPhantom(7, i); set == src.Test && (p.label != set.Label(i) || !slices.Equal(pixels[:], data.Input(p.image, data.Options{Size: 32, Channels: 3}))) {
				t.Errorf("test image %d is not its phantom", i)
			}
		}
	}
	if len(seen) != 69 || src.All.Len() != 69 {
		t.Errorf("%d of %d images differ, want 69", len(seen), src.All.Len())
	}
	if slices.Equal(drawPhantom(7, 0).image.Pix, drawPhantom(8, 0).image.Pix) {
		t.Error("the seed does not change a phantom")
	}
}

func TestPhantomNoduleIsWhereItIsSaidToBe(t *testing.T) {
	var largestBenign, smallestMalignant float64 = 0, phantomSide
	for index := range 90 {
		p := drawPhantom(1, index)
		switch p.label {
		case normal:
			if p.radius != 0 {
				t.Errorf("normal phantom %d has a nodule", index)
			}
			continue
		case benign:
			largestBenign = max(largestBenign, p.radius)
		case malignant:
			smallestMalignant = min(smallestMalignant, p.radius)
		}
		var inside, dark int
		for _, step := range [][2]int{{1, 0}, {0, 1}, {-1, 0}, {0, -1}} {
			grey := func(distance int) int {
				return int(p.image.GrayAt(p.nodule.X+step[0]*distance, p.nodule.Y+step[1]*distance).Y)
			}
			inside += grey(1)
			if grey(int(1.2*p.radius)+2) < 100 {
				dark++
			}
		}
		if inside < 4*140 || dark == 0 {
			t.Errorf("phantom %d has no bright nodule in a dark lung at %v", index, p.nodule)
		}
	}
	if largestBenign >= smallestMalignant {
		t.Errorf("a benign nodule has radius %.1f and a malignant one %.1f", largestBenign, smallestMalignant)
	}
}
