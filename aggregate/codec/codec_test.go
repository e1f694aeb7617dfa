package codec

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// tensors has one of each way to travel. The last one's length is no multiple of a block.
var tensors = []Tensor{
	{Len: 7, Statistic: true}, {Len: 33}, {Len: 32 * 9 * 8, Shape: []int{32, 3, 3, 8}}, {Len: 64 * 64, Shape: []int{64, 64}}, {Len: 1029},
}

const statistics, stateLen = 7, 7 + 33 + 32*9*8 + 64*64 + 1029

func normal(random *rand.Rand, n int, std float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(std * random.NormFloat64())
	}
	return values
}

func places(n int) (all []int) {
	for place := range n {
		all = append(all, place)
	}
	return all
}

// federation plays rounds with no masks.
type federation struct {
	codec     Codec
	weights   []uint32
	plan      Plan
	shared    []float32
	residuals [][]float32
	rounds    uint64
}

func newFederation(density float64, weights ...uint32) *federation {
	return &federation{codec: newBallots(tensors, density, 1), weights: weights, shared: make([]float32, stateLen), residuals: make([][]float32, len(weights))}
}

func inStretches(residual []float32) Residual {
	return func(add func([]float32)) error {
		for stretch := range slices.Chunk(residual, 1000) {
			add(stretch)
		}
		return nil
	}
}

func (f *federation) round(t *testing.T, roster []int, delta func(place int) []float32) {
	t.Helper()
	r := NewRound(f.codec, f.plan, f.weights)
	sum := make([]uint64, r.Words())
	for _, place := range roster {
		start, _ := r.Start(f.shared, inStretches(f.residuals[place]))
		trained := slices.Clone(start)
		for i, d := range delta(place) {
			trained[i] += d
		}
		words, err := r.Encode(place, f.shared, trained, inStretches(f.residuals[place]))
		if err != nil || len(words) != len(sum) {
			t.Fatalf("got %d words and %v, want %d", len(words), err, len(sum))
		}
		for i, word := range words {
			sum[i] += word
		}
		f.residuals[place] = trained
	}
	f.rounds++
	f.shared, f.plan = r.Decode(sum, roster, f.shared, f.rounds)
}

func (f *federation) mean(roster []int, values [][]float32, i int) float64 {
	var sum, total float64
	for _, place := range roster {
		sum, total = sum+float64(f.weights[place])*float64(values[place][i]), total+float64(f.weights[place])
	}
	return sum / total
}

func TestPackedLanesAddUpAtTheirExtremes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for bits := 5; bits <= wideBits; bits++ {
		for _, sites := range []int{3, 4, 5, 8, 12, 100, MaxSites} {
			lanes := Lanes{Count: 41, Bits: bits}
			if lanes.Max() < int64(sites) {
				continue
			}
			weights, total := make([]uint64, sites), uint64(0)
			for i := range weights {
				weights[i] = []uint64{1, 1 + random.Uint64N(1000), math.MaxUint32}[random.IntN(3)]
				total += weights[i]
			}
			signs, sum, want := normal(random, lanes.Count, 1), make([]uint64, lanes.Words()), make([]int64, lanes.Count)
			for _, weight := range weights {
				q := newQuantiser(lanes, 1, weight, total, sites)
				for i, word := range lanes.Append(nil, func(lane int) int64 {
					count := q.count(math.Copysign(math.MaxFloat32, float64(signs[lane])))
					want[lane] += count
					return count
				}) {
					sum[i] += word
				}
			}
			lanes.Read(sum, func(lane int, got int64) {
				if got != want[lane] || max(got, -got) > lanes.Max() || max(got, -got) <= lanes.Max()-int64(sites) {
					t.Fatalf("%d bits, %d sites: lane %d holds %d, want %d, just within %d", bits, sites, lane, got, want[lane], lanes.Max())
				}
			})
		}
	}
}

func TestUnanimousBallotsFitTheirLanes(t *testing.T) {
	for sites := 3; sites <= 17; sites++ {
		f := newFederation(0.1, slices.Repeat([]uint32{1}, sites)...)
		delta := make([]float32, stateLen)
		for i := stateLen - 100; i < stateLen; i++ {
			delta[i] = 1
		}
		f.round(t, places(sites), func(int) []float32 { return delta })
		for block := uint32((1029 - 100) / blockLen); block <= 1029/blockLen; block++ {
			if elected := f.plan[2].Blocks; !slices.Contains(elected, block) {
				t.Fatalf("%d sites all voted for block %d, and elected %v", sites, block, elected)
			}
		}
	}
}

func TestHugeUpdatesAreClippedAndKeepTheirSign(t *testing.T) {
	for _, density := range []float64{0.3, 1} {
		for _, huge := range []float32{1e30, -1e30} {
			f := newFederation(density, 1, 7, math.MaxUint32, 300, 300)
			for range 3 {
				f.round(t, places(5), func(int) []float32 { return slices.Repeat([]float32{huge}, stateLen) })
			}
			// The last tensor is a plain list, so the turn leaves its values where they are.
			moved := 0
			for i, v := range f.shared {
				if plain := i < 40 || i >= stateLen-1029; plain && v*huge < 0 || math.IsNaN(float64(v)) || max(v, -v) > statisticSpan {
					t.Fatalf("density %v: steps of %v took value %d to %v", density, huge, i, v)
				} else if plain && v != 0 {
					moved++
				}
			}
			if moved < 300 {
				t.Errorf("density %v: only %d values moved", density, moved)
			}
		}
	}
}

func TestDenseIsTheWeightedMeanOfTheRoster(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	f, roster := newFederation(1, 10, 200, 35, 4000, 77), []int{0, 1, 4}
	deltas := make([][]float32, 5)
	f.round(t, roster, func(place int) []float32 { deltas[place] = normal(random, stateLen, 0.01); return deltas[place] })
	for i, got := range f.shared {
		if want := f.mean(roster, deltas, i); math.Abs(float64(got)-want) > 1e-6 {
			t.Fatalf("value %d is %v, want %v", i, got, want)
		}
	}
}

func TestWhatIsNotSentStaysInTheResidual(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	f, roster := newFederation(0.25, 10, 200, 35, 400), places(4)
	for round := range 6 {
		owed := make([][]float32, 4)
		before := slices.Clone(f.shared)
		f.round(t, roster, func(place int) []float32 {
			delta := normal(random, stateLen, 0.01)
			owed[place] = slices.Clone(delta)
			for i, r := range f.residuals[place] {
				owed[place][i] += keptAfter * r
			}
			return delta
		})
		moved := 0
		for i := statistics; i < stateLen; i++ {
			step := float64(f.shared[i] - before[i])
			if got, want := step+f.mean(roster, f.residuals, i), f.mean(roster, owed, i); math.Abs(got-want) > 1e-6 {
				t.Fatalf("round %d, value %d: sent and kept make %v of %v", round, i, got, want)
			}
			if step != 0 {
				moved++
			}
		}
		// With no tally yet, only the small tensor travels.
		if round == 0 && moved != 33 || round > 0 && moved < stateLen/5 {
			t.Errorf("round %d moved %d values", round, moved)
		}
	}
}

func TestSupportIsSharedOutEquallyAndBoundsTheVector(t *testing.T) {
	f := newFederation(0.5, 1, 1, 1, 1, 1)
	random := rand.New(rand.NewPCG(4, 4))
	f.round(t, places(5), func(int) []float32 { return normal(random, stateLen, 0.01) })
	// Half of 465 blocks is 232. The list has only 65, and passes the rest of its third on.
	if got := []int{len(f.plan[0].Blocks), len(f.plan[1].Blocks), len(f.plan[2].Blocks)}; !slices.Equal(got, []int{83, 84, 65}) {
		t.Errorf("the supports have %v blocks", got)
	}
	if words := NewRound(f.codec, f.plan, f.weights).Words(); 8*words > 4*stateLen/8 {
		t.Errorf("half of the values take %d bytes, more than an eighth of float32", 8*words)
	}
}

func TestUpdateThatIsNotFiniteIsRefused(t *testing.T) {
	shared := make([]float32, stateLen)
	r := NewRound(newBallots(tensors, 0.2, 1), nil, []uint32{1, 1, 1})
	for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		for _, i := range []int{0, statistics, stateLen - 1} {
			trained := slices.Clone(shared)
			trained[i] = float32(bad)
			if _, err := r.Encode(0, shared, trained, nil); !errors.Is(err, ErrNotFinite) {
				t.Errorf("%v at %d gave %v", bad, i, err)
			}
		}
	}
}

func TestBasisIsOrthogonalAndGathersWhatIsAlike(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	energy := func(values []float32) (sum float64) {
		for _, v := range values {
			sum += float64(v) * float64(v)
		}
		return sum
	}
	for _, shape := range [][]int{{16, 3, 3, 5}, {3, 3, 3, 1}, {7, 9}, {5, 1, 1, 2}, {4, 5, 5, 3}, {11}} {
		b := basisOf(shape)
		weights := normal(random, b.outputs*b.taps*b.inputs, 1)
		coefficients, back := b.turn(make([]float32, len(weights)), weights), make([]float32, len(weights))
		b.addBack(back, coefficients)
		if got, want := energy(coefficients), energy(weights); math.Abs(got/want-1) > 1e-6 {
			t.Errorf("%v: the turn took the energy from %v to %v", shape, want, got)
		}
		for i := range weights {
			if math.Abs(float64(back[i]-weights[i])) > 1e-5 {
				t.Fatalf("%v: weight %d came back as %v, not %v", shape, i, back[i], weights[i])
			}
		}
	}
	if c := basisOf([]int{16, 3, 3, 5}).turn(make([]float32, 16*9*5), slices.Repeat([]float32{1}, 16*9*5)); energy(c[blockLen:]) > 1e-9 {
		t.Errorf("a constant update left energy %v outside the first block", energy(c[blockLen:]))
	}
}

func TestTopIsTheEndOfASort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		ranks, bits := make([]uint32, 1+random.IntN(300)), random.Uint32()&random.Uint32()&random.Uint32()
		order := make([]uint32, len(ranks))
		for i := range ranks {
			ranks[i], order[i] = random.Uint32()&bits, uint32(i) // few bits, so that there are ties
		}
		slices.SortStableFunc(order, func(a, b uint32) int { return cmp.Compare(ranks[a], ranks[b]) })
		k := 1 + random.IntN(len(ranks))
		if got, want := top(ranks, k), slices.Sorted(slices.Values(order[len(order)-k:])); !slices.Equal(got, want) {
			t.Fatalf("the top %d of %v are %v, want %v", k, ranks, got, want)
		}
	}
}

func TestFrozenTensorsCostNothingAndStay(t *testing.T) {
	frozen := slices.Clone(tensors)
	for i := range 3 {
		frozen[i].Frozen = true
	}
	const still = statistics + 33 + 32*9*8
	random, weights := rand.New(rand.NewPCG(1, 1)), []uint32{1}
	for _, density := range []float64{0.25, 1} {
		round := NewRound(newBallots(frozen, density, 1), nil, weights)
		if got, want := round.Words(), NewRound(newBallots(tensors[3:], density, 1), nil, weights).Words(); got != want {
			t.Errorf("the vector has %d words, and %d without those tensors", got, want)
		}
		shared := normal(random, stateLen, 1)
		words, err := round.Encode(0, shared, normal(random, stateLen, 1), nil)
		if next, _ := round.Decode(words, places(1), shared, 1); err != nil || !slices.Equal(next[:still], shared[:still]) {
			t.Errorf("a frozen tensor moved, or %v", err)
		}
	}
}
