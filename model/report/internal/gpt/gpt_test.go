package gpt

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"consilium/model/internal/kernel"
)

// Odd sizes leave work for the portable code, and texts run past one block of keys.
var odd = Config{Vocabulary: 37, Positions: 48, Width: 24, Heads: 2, Layers: 2}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noise(seed uint64, n int) []float32 {
	values := make([]float32, n)
	Uniform(values, 0.4, rand.NewPCG(seed, 0))
	return values
}

func decoderOf(c Config, all []float32, kernelName string) (d *Decoder, state, grad []float32) {
	_, frozen := c.Len()
	state, grad = all[frozen:], make([]float32, len(all)-frozen)
	d = NewBase(c, all[:frozen]).New(must(kernel.New(kernelName)), state, grad)
	d.Pack()
	return d, state, grad
}

func noisy(c Config, kernelName string) (d *Decoder, state, grad []float32) {
	size, _ := c.Len()
	all := c.Initial(rand.NewPCG(1, 0))
	for i, v := range noise(2, size) {
		all[i] += v
	}
	return decoderOf(c, all, kernelName)
}

// fullLogits are those for each token of a text, from one pass with no cache.
func fullLogits(d *Decoder, prefix []float32, tokens []int32) []float32 {
	d.forward([]Text{{Prefix: prefix, Tokens: tokens}})
	return slices.Clone(d.logitsOf(d.normed.y))
}

func furthest(a, b []float32) (gap float64) {
	for i := range a {
		gap = max(gap, math.Abs(float64(a[i]-b[i])))
	}
	return gap
}

func TestGradientsMatchDifferences(t *testing.T) {
	for _, frozen := range []int{0, 2, 3} {
		c := odd
		c.Frozen = frozen
		d, state, grad := noisy(c, "")
		texts := []Text{
			{Prefix: noise(3, 2*c.Width), Tokens: []int32{1, 5, 5, 7, 36}, Weight: 0.3},
			{Prefix: noise(4, 2*c.Width), Tokens: slices.Repeat([]int32{2, 9, 4}, 6), Weight: -0.1},
		}
		for i := range texts {
			texts[i].DPrefix = make([]float32, 2*c.Width)
		}
		loss := func() (sum float64) {
			d.Pack()
			for i, l := range d.Learn(texts) {
				sum += float64(texts[i].Weight) * l
			}
			return sum
		}
		loss()
		pairs := map[string][2][]float32{"prefix": {texts[1].Prefix, slices.Clone(texts[1].DPrefix)}}
		for _, p := range c.Params() {
			if _, fixed := c.Len(); !p.Frozen {
				p.Offset -= fixed
				pairs[p.Name] = [2][]float32{p.Of(state), slices.Clone(p.Of(grad))}
			}
		}
		for name, pair := range pairs {
			const step = 5e-3
			values, before, direction, want := pair[0], slices.Clone(pair[0]), noise(6, len(pair[0])), 0.0
			for i, g := range pair[1] {
				want += float64(g * direction[i])
			}
			along := func(distance float32) float64 {
				defer copy(values, before)
				for i := range values {
					values[i] += distance * direction[i]
				}
				return loss()
			}
			if got := (along(step) - along(-step)) / (2 * step); !(math.Abs(got-want) < 0.01*math.Abs(want)+2e-3) {
				t.Errorf("with %d frozen, %s has a slope of %g and should have %g", frozen, name, got, want)
			}
		}
	}
}

func TestALargeBatchIsLearnedInPasses(t *testing.T) {
	const copies = 3 * passRows / 40
	learn := func(count int) (losses []float64, grad []float32, d *Decoder) {
		d, _, grad = noisy(odd, "")
		text := Text{Prefix: noise(3, odd.Width), Tokens: slices.Repeat([]int32{2, 9, 4}, 13), Weight: 0.1 / float32(count), DPrefix: make([]float32, odd.Width)}
		return d.Learn(slices.Repeat([]Text{text}, count)), grad, d
	}
	one, want, _ := learn(1)
	all, got, d := learn(copies)
	if len(all) != copies || math.Abs(all[copies-1]-one[0]) > 1e-3 || furthest(got, want) > 1e-3 || len(d.x) > passRows*odd.Width {
		t.Errorf("%d losses, and a gradient that is %g off, from passes of %d rows", len(all), furthest(got, want), len(d.x)/odd.Width)
	}
}

func TestTheCacheGivesTheLogitsOfAFullPass(t *testing.T) {
	portable, _, _ := noisy(odd, "portable")
	prefix, tokens := noise(3, 3*odd.Width), slices.Repeat([]int32{3, 1, 4, 15, 9}, 9)
	want := fullLogits(portable, prefix, tokens)
	for _, name := range kernel.Names() {
		d, _, _ := noisy(odd, name)
		d.engine.Threads = 2
		text, search := &draft{}, Search{Start: tokens[:2]}
		for n := 2; n < len(tokens); n++ {
			text.tokens = tokens[:n]
			if gap := furthest(d.advance([]*draft{text}, [][]float32{prefix}, search)[0], want[n*odd.Vocabulary:]); !(gap < 1e-4) {
				t.Fatalf("with %s, the logits after %d tokens are off by %g", name, n, gap)
			}
		}
	}
}

func TestGreedyTextsFollowTheGuidedLogitsWhateverTheBatch(t *testing.T) {
	d, _, _ := noisy(odd, "")
	prefixes := slices.Collect(slices.Chunk(noise(3, 10*odd.Width), 2*odd.Width))
	for _, guidance := range []float32{0, 1.5} {
		s := Search{Most: 30, Beams: 1, Guidance: guidance, Blank: noise(4, 2*odd.Width)}
		for i, text := range must(d.Write(t.Context(), prefixes, s)) {
			own, blank := fullLogits(d, prefixes[i], text), fullLogits(d, s.Blank, text)
			for j, token := range text {
				logits := own[j*odd.Vocabulary:][:odd.Vocabulary]
				least := slices.Max(logits) - plausible
				for k, logit := range logits {
					if logit >= least {
						logits[k] += guidance * (logit - blank[j*odd.Vocabulary+k])
					} else {
						logits[k] = ruledOut
					}
				}
				if logits[token] < slices.Max(logits)-1e-3 {
					t.Fatalf("with a guidance of %v, token %d of text %d is not the likeliest", guidance, j, i)
				}
			}
			if alone := must(d.Write(t.Context(), prefixes[i:i+1], s))[0]; !slices.Equal(alone, text) || len(text) > s.Most {
				t.Errorf("text %d is %v in a batch and %v alone", i, text, alone)
			}
		}
	}
}

func TestAWideBeamFindsTheLikeliestText(t *testing.T) {
	c := odd
	c.Vocabulary = 4
	d, _, _ := noisy(c, "")
	var all []Text
	var extend func(tokens []int32)
	extend = func(tokens []int32) {
		if len(tokens) == 4 || slices.Contains(tokens, d.end()) {
			all = append(all, Text{Tokens: tokens})
			return
		}
		for token := range int32(c.Vocabulary) {
			extend(append(slices.Clip(tokens), token))
		}
	}
	extend(nil)
	for seed := range uint64(8) {
		prefix := noise(seed, c.Width)
		for i := range all {
			all[i].Prefix = prefix
		}
		losses := d.Losses(all)
		for i := range losses {
			losses[i] /= float64(len(all[i].Tokens))
		}
		want := all[slices.Index(losses, slices.Min(losses))].Tokens
		if got := must(d.Write(t.Context(), [][]float32{prefix}, Search{Most: 4, Beams: len(all)}))[0]; !slices.Equal(got, want) {
			t.Errorf("the search finds %v, and the likeliest of all is %v", got, want)
		}
	}
}

func TestTokensAreDrawnByTheirProbability(t *testing.T) {
	const draws = 4000
	d, _, _ := noisy(odd, "")
	prefix, shares := noise(3, odd.Width), make([]float32, odd.Vocabulary)
	for _, text := range must(d.Write(t.Context(), slices.Repeat([][]float32{prefix}, draws), Search{Most: 1, Beams: 1, Random: rand.New(rand.NewPCG(1, 0))})) {
		shares[text[0]] += 1. / draws
	}
	want := fullLogits(d, prefix, []int32{0})
	if d.engine.Softmax(want, 1); furthest(shares, want) > 0.025 {
		t.Errorf("the shares are %.2f and should be %.2f", shares, want)
	}
}

func TestWritingStopsWhenCancelled(t *testing.T) {
	d, _, _ := noisy(odd, "")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := d.Write(ctx, [][]float32{nil}, Search{Most: 5, Beams: 1}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
