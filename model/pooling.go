package model

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"maps"
	"slices"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/internal/nn"
)

const (
	// slicesEncoded bounds the features that are held of one case.
	slicesEncoded = 256
	// slicesNamed is the most that are said to have decided a case.
	slicesNamed = 3
)

// OfCases reports whether the model answers for a whole case.
func (s Spec) OfCases() bool { return s.Unit == data.CaseUnit }

// A Pool gathers a case's slices, in any order. The case's features are the largest of each over its slices,
// so they need no weights of their own, and the last layer takes them as it would an image's.
type Pool struct {
	model    *Model
	features []float32
	from     []int     // the slice that gave each
	sums     []float64 // of each over the slices
	count    int
}

// NewPool starts a case.
func (m *Model) NewPool() *Pool {
	return &Pool{model: m, features: make([]float32, m.width()), from: make([]int, m.width()), sums: make([]float64, m.width())}
}

// Len is the number of slices so far.
func (p *Pool) Len() int { return p.count }

// Add takes in a slice of any size, under a number of the caller's.
func (p *Pool) Add(slice int, img image.Image) {
	m := p.model
	m.infer(m.plan, data.Input(img, m.spec.DataOptions()), nn.Pass{}, func(w *workspace, _ int, _ []float32) { p.add(slice, w.net.Features()) })
}

func (p *Pool) add(slice int, features []float32) {
	for i, value := range features {
		if p.sums[i] += float64(value); p.count == 0 || value > p.features[i] || value*0 != 0 { // a NaN must not be lost
			p.features[i], p.from[i] = value, slice
		}
	}
	p.count++
}

// PoolOf gathers case i of a set. Its slices are numbered as in set.Case(i).
func (m *Model) PoolOf(ctx context.Context, set *data.Set, i int) (*Pool, error) {
	return m.pool(ctx, set.Case(i), m.encoder(m.Cache))
}

func (m *Model) pool(ctx context.Context, images *data.Set, e encoder) (*Pool, error) {
	p := m.NewPool()
	for part := range slices.Chunk(upTo(images.Len()), slicesEncoded) {
		features, err := e.cache.Features(ctx, images.Subset(part), e.features, nil)
		if err != nil {
			return nil, err
		}
		for i, slice := range part {
			p.add(slice, features[i])
		}
	}
	return p, nil
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func (m *Model) encodeCases(ctx context.Context, set *data.Set, e encoder, progress func(float64)) ([][]float32, error) {
	features := make([][]float32, set.Len())
	for i := range features {
		p, err := m.pool(ctx, set.Case(i), e)
		if err != nil {
			return nil, err
		}
		if features[i] = p.features; progress != nil {
			progress(float64(i+1) / float64(len(features)))
		}
	}
	return features, nil
}

// Classify answers for the slices so far.
func (p *Pool) Classify() Classification {
	return p.model.classification(p.features, head.Apply(p.model.lastLayer(), p.features))
}

// Evidence is one slice's part in a class's lead over the others.
type Evidence struct {
	Slice int
	Share float64 // of all that speaks for the class
}

// Deciding lists the slices that speak most for a class, the strongest first, and at least one. The class's lead
// is that of the mean slice, plus what each feature's largest value adds to it. That goes to the slice which has the value.
func (p *Pool) Deciding(class int) (evidence []Evidence) {
	layer, classes, width := p.model.lastLayer(), len(p.model.spec.Classes), len(p.features)
	credit := map[int]float64{}
	for i, value := range p.features {
		weight := float64(layer[class*width+i])
		for other := 0; other < classes && !p.model.spec.Multilabel; other++ { // a finding has no rivals
			weight -= float64(layer[other*width+i]) / float64(classes)
		}
		credit[p.from[i]] += weight * (float64(value) - p.sums[i]/float64(p.count))
	}
	var total float64
	for _, slice := range slices.Sorted(maps.Keys(credit)) {
		evidence, total = append(evidence, Evidence{slice, credit[slice]}), total+max(0, credit[slice])
	}
	slices.SortStableFunc(evidence, func(a, b Evidence) int { return cmp.Compare(b.Share, a.Share) })
	if !(total > 0) {
		return []Evidence{{Slice: evidence[0].Slice}}
	}
	evidence = slices.DeleteFunc(evidence[:min(len(evidence), slicesNamed)], func(e Evidence) bool { return e.Share <= 0 })
	for i := range evidence {
		evidence[i].Share /= total
	}
	return evidence
}

// PredictWith is Predict for the case, with each image in turn in the place of one slice. The features that this slice
// gave fall back to the case's mean, so the answer moves by the slice's own evidence, however many others show the finding.
func (p *Pool) PredictWith(slice int, images *tensor.Dense) (*tensor.Dense, error) {
	m := p.model
	all, err := m.FeaturesOf(images)
	if err != nil {
		return nil, err
	}
	var probabilities []float32
	for _, features := range all {
		for i, floor := range p.features {
			if p.from[i] == slice {
				floor = float32(p.sums[i] / float64(p.count))
			}
			if p.count > 1 {
				features[i] = max(features[i], floor)
			}
		}
		probabilities = append(probabilities, m.classification(features, head.Apply(m.lastLayer(), features)).Probabilities...)
	}
	return tensor.New(tensor.WithShape(len(all), len(m.spec.Classes)), tensor.WithBacking(probabilities)), nil
}

// CheckCases refuses a model in which a slice's features depend on the others in its pass.
func (s Spec) CheckCases() error {
	if slices.ContainsFunc(s.params(), func(p nn.Param) bool { return p.Statistic && !p.Frozen }) {
		return fmt.Errorf("%s cannot train on cases with BatchNorm, since each pass holds the slices of one patient; "+
			"set model.norm=group, or model.norm=fixed with pretrained weights", s.Name)
	}
	return nil
}
