package codec

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"consilium/model/floats"
)

// The places in the state of the two tensors that are matrices.
var kernels, square = part{statistics + 33, 32 * 9 * 8}, part{statistics + 33 + 32*9*8, 64 * 64}

func (k Kind) federation(density float64, weights ...uint32) *federation {
	f := newFederation(density, weights...)
	f.codec = k.Codec(tensors, density, 1)
	return f
}

func eachLeanKind(t *testing.T, test func(t *testing.T, k Kind)) {
	for _, k := range []Kind{LowRank, Random} {
		t.Run(k.String(), func(t *testing.T) { test(t, k) })
	}
}

func TestLeanCodecsLoseNothingButTheResidualsFading(t *testing.T) {
	eachLeanKind(t, func(t *testing.T, k Kind) {
		random := rand.New(rand.NewPCG(3, 3))
		f := k.federation(0.3, 10, 200, 35, 400, 90)
		for round, roster := range [][]int{places(5), places(5), {0, 2, 3}, {1, 2, 3, 4}, places(5), places(5), places(5)} {
			// A motion may change the density under a plan, and so the way in which a tensor travels.
			f.codec = k.Codec(tensors, []float64{0.3, 0.3, 0.3, 0.05, 0.99, 0.2, 0.2}[round], 1)
			owed, before := make([][]float32, 5), slices.Clone(f.shared)
			f.round(t, roster, func(place int) []float32 {
				delta := normal(random, stateLen, 0.01)
				owed[place] = slices.Clone(delta)
				for i, r := range f.residuals[place] {
					owed[place][i] += keptBefore * r
				}
				return delta
			})
			for i := statistics; i < stateLen; i++ {
				got, want := float64(f.shared[i]-before[i])+f.mean(roster, f.residuals, i), f.mean(roster, owed, i)
				if math.Abs(got-want) > 1e-6 {
					t.Fatalf("round %d, value %d: sent and kept make %v of %v", round, i, got, want)
				}
			}
			if moved := !slices.Equal(square.of(f.shared), square.of(before)); moved != (round > 0) {
				t.Errorf("round %d: it is %v that the matrix moved", round, moved)
			}
		}
	})
}

func TestOnlyLeanCodecsTrainOnFromTheResidual(t *testing.T) {
	for k, want := range map[Kind]float32{Ballots: 1, LowRank: 1 + 5*keptBefore, Random: 1 + 5*keptBefore} {
		f := k.federation(0.3, 1, 1, 1)
		f.shared[stateLen-1] = 1
		start, err := NewRound(f.codec, f.plan, f.weights).Start(f.shared, inStretches(slices.Repeat([]float32{5}, stateLen)))
		if err != nil || start[stateLen-1] != want || f.shared[stateLen-1] != 1 {
			t.Errorf("%v starts at %v, and leaves %v shared: %v", k, start[stateLen-1], f.shared[stateLen-1], err)
		}
	}
}

func TestLowRankFindsWhatTheSitesShare(t *testing.T) {
	missed := map[Kind]float64{}
	for _, k := range []Kind{LowRank, Random} {
		random := rand.New(rand.NewPCG(6, 6))
		common := make([]float32, stateLen)
		addProduct(rows(square.of(common), 64), 1, rows(normal(random, 2*64, 0.1), 64), rows(normal(random, 2*64, 0.1), 64))
		f := k.federation(0.27, 100, 200, 300, 150, 250)
		var step []float32
		for range 16 {
			step = slices.Clone(square.of(f.shared))
			f.round(t, places(5), func(int) []float32 {
				delta := normal(random, stateLen, 0.002)
				addScaled(delta, 1, common)
				return delta
			})
		}
		addScaled(step, -1, square.of(f.shared))
		addScaled(step, 1, square.of(common))
		missed[k] = rootMeanSquare(step) / rootMeanSquare(square.of(common))
	}
	if missed[LowRank] > 0.22 || missed[Random] < 0.9 {
		t.Errorf("the last step misses these shares of an update of rank two: %v", missed)
	}
}

func TestStatisticsReachTheirMeanAndStayPositive(t *testing.T) {
	f, roster := LowRank.federation(0.1, 10, 200, 35, 400), places(4)
	copy(f.shared, []float32{1, 1, 1, 1, 1e-3, 1e-6, 0})
	measured := make([][]float32, 4)
	for place := range measured {
		measured[place] = []float32{0, 0.5, float32(place), 300, 0, 0, 0}
	}
	for round := range 5 {
		f.round(t, roster, func(place int) []float32 {
			delta := make([]float32, stateLen)
			copy(delta, measured[place])
			addScaled(delta[:statistics], -1, f.shared)
			return delta
		})
		for i, got := range f.shared[:statistics] {
			if want := f.mean(roster, measured, i); got < 0 || round == 4 && math.Abs(float64(got)-want) > 0.01 {
				t.Errorf("round %d: statistic %d is %v, and the mean is %v", round, i, got, want)
			}
		}
	}
}

func TestAJumpInTheUpdatesIsClippedAndWrapsNoLane(t *testing.T) {
	eachLeanKind(t, func(t *testing.T, k Kind) {
		for _, sites := range []int{3, 8, 9, 33} {
			for _, huge := range []float32{1e30, -1e30} {
				f := k.federation(0.3, append(slices.Repeat([]uint32{300}, sites-2), 1, math.MaxUint32)...)
				f.round(t, places(sites), func(int) []float32 { return slices.Repeat([]float32{huge * 1e-32}, stateLen) })
				r := NewRound(f.codec, f.plan, f.weights)
				sum, separately := make([]uint64, r.Words()), make([]float32, stateLen)
				for place, weight := range f.weights {
					words, err := r.Encode(place, f.shared, slices.Repeat([]float32{huge}, stateLen), nil)
					if err != nil {
						t.Fatal(err)
					}
					for i, word := range words {
						sum[i] += word
					}
					alone, _ := r.Decode(words, []int{place}, f.shared, 2)
					addScaled(separately, float32(float64(weight)/float64(r.total)), alone)
				}
				together, plan := r.Decode(sum, places(sites), f.shared, 2)
				for i, v := range together {
					if math.Abs(float64(v-separately[i])) > 1e-5 || i < kernels.offset && v*huge <= 0 {
						t.Fatalf("%d sites: value %d is %v from the sum, and %v from its parts", sites, i, v, separately[i])
					}
				}
				if before, after := f.plan[1].Scales[0], plan[1].Scales[0]; after != scaleMaxMove*before {
					t.Errorf("a scale went from %v to %v", before, after)
				}
			}
		}
	})
}

// A member that lies can make the sum anything.
func TestAnySumLeavesAFiniteStateAndOrthonormalDirections(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	codec, shared, plan := LowRank.Codec(tensors, 0.5, 1), make([]float32, stateLen), Plan(nil)
	for round := range uint64(24) {
		r := NewRound(codec, plan, []uint32{1, 1, 1, math.MaxUint32})
		sum := make([]uint64, r.Words())
		for i := range sum {
			sum[i] = []uint64{random.Uint64(), 0, math.MaxUint64, 1}[round%4]
		}
		if shared, plan = r.Decode(sum, places(3), shared, round); !floats.Finite(shared) {
			t.Fatalf("round %d left a value that is not finite", round)
		}
		for _, place := range []int{2, 3} {
			m := codec.(*scaled).parts[place].carrier.(matrix)
			p, q := m.directions(plan[place])
			for _, side := range [][][]float32{p, q} {
				if len(side) != m.rank {
					t.Fatalf("round %d: %d directions for rank %d", round, len(side), m.rank)
				}
				for i, a := range side {
					if math.Abs(dot(a, a)-1) > 1e-3 || slices.ContainsFunc(side[:i], func(b []float32) bool { return math.Abs(dot(a, b)) > 1e-3 }) {
						t.Fatalf("round %d: direction %d is not of length one, or not square to the others", round, i)
					}
				}
			}
		}
	}
}

func TestAnUpdateWhoseProductsOverflowIsRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	f := LowRank.federation(0.3, 1, 1, 1)
	f.round(t, places(3), func(int) []float32 { return normal(random, stateLen, 0.01) })
	r := NewRound(f.codec, f.plan, f.weights)
	trained := slices.Repeat([]float32{math.MaxFloat32}, stateLen)
	left := slices.Clone(trained)
	words, err := r.Encode(0, f.shared, left, nil)
	if err != nil || len(words) != r.Words() || !floats.Finite(left) {
		t.Errorf("the largest update gave %v", err)
	}
	addScaled(trained, keptBefore, left)
	if _, err := r.Encode(0, f.shared, trained, nil); !errors.Is(err, ErrNotFinite) {
		t.Errorf("a second on top of it gave %v", err)
	}
}

func TestRanksFillTheDensity(t *testing.T) {
	shaped := func(shape ...int) Tensor {
		t := Tensor{Len: 1, Shape: shape}
		for _, side := range shape {
			t.Len *= side
		}
		return t
	}
	for _, c := range []struct {
		tensors []Tensor
		density float64
		want    []carrier
	}{
		{[]Tensor{shaped(100, 100), shaped(100, 3, 3, 100)}, 0.1, []carrier{matrix{100, 100, 10}, matrix{100, 900, 8}}},
		{[]Tensor{shaped(1, 50, 200)}, 1e-4, []carrier{matrix{50, 200, 1}}},
		{[]Tensor{shaped(1000, 1000)}, 0.9, []carrier{matrix{1000, 1000, maxRank}}},
		{[]Tensor{shaped(2000), {Len: 1500}, shaped(2, 1000), shaped(500, 500)}, 0.05, []carrier{list{2000}, list{1500}, list{2000}, matrix{500, 500, 7}}},
	} {
		if got := shareRanks(c.tensors, c.density); !slices.Equal(got, c.want) {
			t.Errorf("%v at %v: got %v, want %v", c.tensors, c.density, got, c.want)
		}
	}
}

func TestLeanCodecsLeaveFrozenTensorsAndAreDenseAtDensityOne(t *testing.T) {
	eachLeanKind(t, func(t *testing.T, k Kind) {
		random := rand.New(rand.NewPCG(9, 9))
		frozen := slices.Clone(tensors)
		frozen[2].Frozen = true
		f, lean, dense := k.federation(0.3, 1, 2, 3), k.federation(1, 1, 2, 3), newFederation(1, 1, 2, 3)
		f.codec = k.Codec(frozen, 0.3, 1)
		for range 3 {
			delta := normal(random, stateLen, 0.01)
			for _, each := range []*federation{f, lean, dense} {
				each.round(t, places(3), func(int) []float32 { return delta })
			}
		}
		if rootMeanSquare(kernels.of(f.shared)) != 0 || rootMeanSquare(square.of(f.shared)) == 0 {
			t.Error("the frozen tensor moved, or the one after it did not")
		}
		if !slices.Equal(lean.shared, dense.shared) {
			t.Error("density 1 is not the dense codec")
		}
	})
}

// BenchmarkRound is one site's encoding and decoding of a wide layer.
func BenchmarkRound(b *testing.B) {
	layer := []Tensor{{Len: 512 * 9 * 512, Shape: []int{512, 3, 3, 512}}}
	shared, trained := make([]float32, layer[0].Len), normal(rand.New(rand.NewPCG(1, 1)), layer[0].Len, 0.01)
	for _, k := range []Kind{Ballots, LowRank} {
		b.Run(k.String(), func(b *testing.B) {
			codec := k.Codec(layer, 0.08, 1)
			play := func(plan Plan) Plan {
				r := NewRound(codec, plan, []uint32{1, 1, 1})
				words, err := r.Encode(0, shared, slices.Clone(trained), nil)
				if err != nil {
					b.Fatal(err)
				}
				_, plan = r.Decode(words, places(1), shared, 1)
				return plan
			}
			for plan := play(nil); b.Loop(); {
				plan = play(plan)
			}
		})
	}
}
