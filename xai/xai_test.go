package xai

import (
	"context"
	"errors"
	"image"
	"image/color"
	"image/draw"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"consilium/model"
	"consilium/model/data"
)

const side, cells = 32, 8

// A spotter's probability of "spot" is the brightest pixel's value, so its evidence is known.
// Its one feature map is each cell's brightness, passed through look.
type spotter struct {
	look     func(cells []float32)
	diverged bool
}

func (spotter) Spec() model.Spec {
	return model.Spec{Size: side, Channels: 1, Classes: []string{"none", "spot"}}
}

func (s spotter) Predict(images *tensor.Dense) (*tensor.Dense, error) {
	var probabilities []float32
	for image := range slices.Chunk(images.Float32s(), side*side) {
		p := slices.Max(image)
		if s.diverged {
			p = float32(math.NaN())
		}
		probabilities = append(probabilities, 1-p, p)
	}
	return tensor.New(tensor.WithShape(len(probabilities)/2, 2), tensor.WithBacking(probabilities)), nil
}

func (s spotter) Saliency(images *tensor.Dense, classes []int) ([]model.Branch, error) {
	brightness := make([]float32, cells*cells)
	for i, v := range images.Float32s() {
		brightness[i/side*cells/side*cells+i%side*cells/side] += v
	}
	if s.look != nil {
		s.look(brightness)
	}
	shape, slope := tensor.WithShape(1, cells, cells, 1), []float32{float32(2*classes[0] - 1)}
	return []model.Branch{{
		Activations: tensor.New(shape, tensor.WithBacking(brightness)), Gradients: tensor.New(shape, tensor.WithBacking(slices.Repeat(slope, cells*cells))),
	}}, nil
}

func (spotter) Attention(*tensor.Dense) (*tensor.Dense, error) { return nil, errors.New("it has none") }

func probe(ctx context.Context, net network, set *data.Set, images int) (Tally, error) {
	scores, _, err := scoreImages(ctx, net, set, pick(set, images, 1), 1, GradCAM)
	return scores, err
}

func spotted(bounds, spot image.Rectangle) *image.Gray {
	img := image.NewGray(bounds)
	draw.Draw(img, spot, image.White, image.Point{}, draw.Src)
	return img
}

func spots(count int) *data.Set {
	set, random := data.NewSet(data.Options{Classes: []string{"none", "spot"}, Size: side, Channels: 1}), rand.New(rand.NewPCG(1, 1))
	for i := range count {
		corner := image.Pt(random.IntN(10), random.IntN(28))
		set.Add("", min(i%10, 1), spotted(image.Rect(0, 0, side, side), image.Rect(0, 0, 4, 4).Add(corner)))
	}
	return set
}

func summarise(t *testing.T, net network) Summary {
	t.Helper()
	scores, err := probe(t.Context(), net, spots(60), 60)
	if err != nil || scores.Count != 60 {
		t.Fatalf("got %+v, %v", scores, err)
	}
	return scores.Summary()
}

func TestScoresTellGoodMapsFromBad(t *testing.T) {
	honest := summarise(t, spotter{})
	if honest.DeletionAUC > 0.25 || honest.Faithfulness < 0.35 || honest.IncreaseInConfidence < 0.8 {
		t.Errorf("a map of the evidence scores %+v", honest)
	}
	random := rand.New(rand.NewPCG(2, 2))
	chance := summarise(t, spotter{look: func(cells []float32) {
		for i := range cells {
			cells[i] = random.Float32()
		}
	}})
	if math.Abs(chance.Faithfulness) > 0.1 || chance.DeletionAUC < 0.4 {
		t.Errorf("a random map scores %+v", chance)
	}
	inverted := summarise(t, spotter{look: func(cells []float32) {
		for i := range cells {
			cells[i] = 16 - cells[i]
		}
	}})
	if inverted.Faithfulness > -0.2 || inverted.IncreaseInConfidence > 0.05 {
		t.Errorf("a map of everything but the evidence scores %+v", inverted)
	}
	for _, fill := range []float32{0, 1, float32(math.NaN()), float32(math.Inf(1))} {
		flat := summarise(t, spotter{look: func(cells []float32) { copy(cells, slices.Repeat([]float32{fill}, len(cells))) }})
		if flat != (Summary{DeletionAUC: 1}) {
			t.Errorf("a map that is %v everywhere scores %+v", fill, flat)
		}
	}
}

type fixedSaliency struct {
	spotter
	branches []model.Branch
}

func (f fixedSaliency) Saliency(*tensor.Dense, []int) ([]model.Branch, error) { return f.branches, nil }

func branch(height, width int, activations, gradients []float32) model.Branch {
	shape := tensor.WithShape(1, height, width, len(activations)/(height*width))
	return model.Branch{Activations: tensor.New(shape, tensor.WithBacking(activations)), Gradients: tensor.New(shape, tensor.WithBacking(gradients))}
}

func TestGradCAMByHand(t *testing.T) {
	// The mean gradients are 2 and -1, so the cells are 8, -1 and 2.
	heat := gradCAM(branch(1, 3, []float32{4, 0, 1, 3, 2, 2}, []float32{6, 0, 0, -3, 0, 0}), false)
	if heat.width != 3 || !slices.Equal(heat.cells, []float32{1, 0, 0.25}) {
		t.Errorf("got %+v", heat)
	}
}

func TestAHybridsMapIsTheMeanOfItsBranchesWhateverTheirScale(t *testing.T) {
	ones := []float32{1, 1, 1, 1}
	net := fixedSaliency{branches: []model.Branch{branch(2, 2, []float32{800, 400, 0, 0}, ones), branch(1, 1, []float32{0.001}, ones[:1])}}
	heat, err := heatMap(net, make([]float32, side*side), 0, GradCAM)
	if err != nil || !slices.Equal(heat.cells, []float32{1, 0.75, 0.5, 0.5}) {
		t.Errorf("got %+v, %v", heat, err)
	}
}

func TestBlurSpreadsASpotWithinItsChannel(t *testing.T) {
	img := make([]float32, side*side*3)
	at := func(x, y int) int { return (y*side+x)*3 + 1 }
	img[at(16, 16)] = 1
	blur := blurred(img, side, 3)
	var green float64
	for i, v := range blur {
		if i%3 != 1 && v != 0 {
			t.Fatalf("value %d of another channel is %v", i, v)
		}
		green += float64(v)
	}
	if math.Abs(green-1) > 1e-3 || blur[at(16, 16)] > 0.01 || math.Abs(float64(blur[at(12, 16)]-blur[at(16, 20)])) > 1e-7 {
		t.Errorf("the blur sums to %v and peaks at %v", green, blur[at(16, 16)])
	}
}

func TestExplanationIsInTheGivenImagesFrame(t *testing.T) {
	// The spot straddles four cells, whose centres are all 20 pixels or more from its own.
	bounds := image.Rect(100, 50, 420, 210)
	e, err := explain(spotter{}, spotted(bounds, image.Rect(320, 80, 360, 100)), -1, GradCAM)
	if err != nil {
		t.Fatal(err)
	}
	if miss := e.Peak.Sub(image.Pt(340, 90)); !miss.In(image.Rect(-1, -1, 2, 2)) || e.Class != 1 || e.Width != cells {
		t.Errorf("got class %d, peak %v and a map of %v", e.Class, e.Peak, e.Width)
	}
	overlay := e.Over(e.image)
	rgba := func(x, y int) color.RGBA { return overlay.At(x, y).(color.RGBA) }
	if overlay.Bounds() != bounds || rgba(110, 200) != (color.RGBA{A: 255}) {
		t.Errorf("the overlay covers %v, and a cold pixel is %v", overlay.Bounds(), rgba(110, 200))
	}
	if inside, outside := rgba(340, 99), rgba(340, 100); inside.R == inside.B || inside.G-outside.G < 100 {
		t.Errorf("across the spot's edge the overlay goes from %v to %v", inside, outside)
	}
}

func TestExplainingAClassWithNoEvidence(t *testing.T) {
	img := spotted(image.Rect(0, 0, 40, 20), image.Rect(0, 0, 9, 9))
	e, err := explain(spotter{}, img, 0, GradCAM)
	if err != nil || !e.Blank() || e.Class != 0 || e.Peak != image.Pt(20, 10) || e.Over(e.image).At(1, 1) != (color.RGBA{255, 255, 255, 255}) {
		t.Errorf("got class %d, peak %v, blank %v, %v", e.Class, e.Peak, e.Blank(), err)
	}
	if _, err := explain(spotter{}, img, 2, GradCAM); err == nil {
		t.Error("a third class was accepted")
	}
	if _, err := explain(spotter{diverged: true}, img, -1, GradCAM); !errors.Is(err, errDiverged) {
		t.Errorf("a diverged model gave %v", err)
	}
}

func TestPickSpreadsOverClassesAndRepeats(t *testing.T) {
	set := spots(50) // 5 and 45 to a class
	for images, want := range map[int][]int{0: {0, 0}, 6: {3, 3}, 20: {5, 15}, 99: {5, 45}} {
		if got := set.Subset(pick(set, images, 7)).Counts(); !slices.Equal(got, want) {
			t.Errorf("picking %d gave %v to a class, want %v", images, got, want)
		}
	}
	if !slices.Equal(pick(set, 6, 7), pick(set, 6, 7)) || slices.Equal(pick(set, 6, 7), pick(set, 6, 8)) {
		t.Error("the seed does not decide the images")
	}
}

func TestProbeOfARealModel(t *testing.T) {
	m, err := model.New(model.Spec{Name: "cnn", Size: side, Channels: 1, Classes: []string{"none", "spot"}}, 1)
	if err != nil {
		t.Fatal(err)
	}
	first, err := probe(t.Context(), m, spots(10), 3)
	if again, _ := probe(t.Context(), m, spots(10), 3); err != nil || first.Count != 3 || again != first {
		t.Errorf("got %+v, then %+v, %v", first, again, err)
	}
	if scores, err := probe(t.Context(), spotter{diverged: true}, spots(10), 3); err != nil || scores != (Tally{}) {
		t.Errorf("a diverged model gave %+v, %v", scores, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := probe(ctx, m, spots(10), 3); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gave %v", err)
	}
}

func TestSummary(t *testing.T) {
	var scores Tally
	scores.Add(Map{DeletionAUC: 0.25, Faithfulness: -0.5, IncreaseInConfidence: -0.5, Width: 2, Cells: []float32{0, 1}})
	scores.Add(Map{DeletionAUC: 0.75, Faithfulness: 0.25, Width: 2, Cells: []float32{0, 0}})
	if got, want := scores.Summary(), (Summary{0.5, 0.25, -0.125, 0.375, -0.25}); got != want || scores.Blank != 1 {
		t.Errorf("got %+v, want %+v", got, want)
	}
	extremes := []int64{math.MinInt64, -1, 0, 1, math.MaxInt64}
	for i := range 125 {
		count, sum, squares := extremes[i%5], extremes[i/5%5], extremes[i/25]
		s := Tally{count, sum, squares, sum, squares, sum, 0, 0}.Summary()
		for _, v := range []float64{s.DeletionAUC, s.DeletionAUCStd, math.Abs(s.Faithfulness), s.FaithfulnessStd} {
			if !(v >= 0 && v <= 1) {
				t.Fatalf("sums %d, %d and %d give %+v", count, sum, squares, s)
			}
		}
	}
}
