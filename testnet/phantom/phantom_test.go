package phantom

import (
	"slices"
	"testing"

	"consilium/model/data"
)

func TestPhantomSetsAreBalancedDistinctAndTraceable(t *testing.T) {
	src := Source(t.Context(), 45, data.Options{Size: 32, Channels: 3, Seed: 7})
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
			if p := Draw(7, i); set == src.Test && (p.Label != set.Label(i) || !slices.Equal(pixels[:], data.Input(p.Image, data.Options{Size: 32, Channels: 3}))) {
				t.Errorf("test image %d is not its phantom", i)
			}
		}
	}
	if len(seen) != 69 || src.All.Len() != 69 {
		t.Errorf("%d of %d images differ, want 69", len(seen), src.All.Len())
	}
	if slices.Equal(Draw(7, 0).Image.Pix, Draw(8, 0).Image.Pix) {
		t.Error("the seed does not change a phantom")
	}
}

func TestPhantomNoduleIsWhereItIsSaidToBe(t *testing.T) {
	var largestBenign, smallestMalignant float64 = 0, Side
	for index := range 90 {
		p := Draw(1, index)
		switch p.Label {
		case Normal:
			if p.Radius != 0 {
				t.Errorf("normal phantom %d has a nodule", index)
			}
			continue
		case Benign:
			largestBenign = max(largestBenign, p.Radius)
		case Malignant:
			smallestMalignant = min(smallestMalignant, p.Radius)
		}
		var inside, dark int
		for _, step := range [][2]int{{1, 0}, {0, 1}, {-1, 0}, {0, -1}} {
			grey := func(distance int) int {
				return int(p.Image.GrayAt(p.Nodule.X+step[0]*distance, p.Nodule.Y+step[1]*distance).Y)
			}
			inside += grey(1)
			if grey(int(1.2*p.Radius)+2) < 100 {
				dark++
			}
		}
		if inside < 4*140 || dark == 0 {
			t.Errorf("phantom %d has no bright nodule in a dark lung at %v", index, p.Nodule)
		}
	}
	if largestBenign >= smallestMalignant {
		t.Errorf("a benign nodule has radius %.1f and a malignant one %.1f", largestBenign, smallestMalignant)
	}
}
