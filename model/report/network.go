package report

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

	"consilium/model/internal/kernel"
	"consilium/model/report/internal/gpt"
)

// These were chosen on validation reports. The first two are part of what a stored model means.
const (
	// featureScale is the length of an image's standardised features, at which the heads learn at the decoder's rate.
	featureScale = 2
	// typicalityCue asks for wording that is this many deviations more typical than the mean.
	typicalityCue = 1
	// flagFrom is the probability above which the decoder is told of a finding, until the model is finished. Few findings ever reach a half.
	flagFrom = 0.25
	// guidance is gpt.Search's, and blankShare of the reports are learned with no image for its sake.
	guidance, blankShare = 1, 0.1
	featureDropout       = 0.3
)

// codeWidth is how many numbers, beside the findings, pass from an image to its prefix.
const codeWidth = 16

// rareLogOdds is where each finding starts: at one image in twenty.
const rareLogOdds = -3

// A network runs a model's state: the bridge from features to classes, findings and prefixes, and then the decoder.
type network struct {
	engine                   *kernel.Engine
	head, findings, down, up gpt.Linear
	decoder                  *gpt.Decoder
	grad                     []float32
	stale                    bool // the state has changed since it was packed

	// Of the last batch, with a row for each image.
	x, classToken, classLogits, findingLogits, flags, narrow, code, prefixes []float32
}

// turns admits one batch per core, however many models share the process.
var turns = make(chan struct{}, runtime.GOMAXPROCS(0))

// borrow waits for a turn, and returns the network ready for a pass.
func (m *Model) borrow() (n *network, release func()) {
	turns <- struct{}{}
	if m.net == nil {
		m.net = m.newNetwork()
	}
	n = m.net
	if n.engine.Threads = runtime.GOMAXPROCS(0) / len(turns); n.stale {
		for _, l := range []gpt.Linear{n.head, n.findings, n.down, n.up} {
			n.engine.Pack(l.Matrix)
		}
		n.decoder.Pack()
		n.stale = false
	}
	return n, func() { <-turns }
}

func (m *Model) newNetwork() *network {
	engine, _ := kernel.New("") // every CPU has one
	grad, first := kernel.Allocate(len(m.state)), m.params[decoderAt].Offset
	linear := func(at int) gpt.Linear {
		w, b := m.params[at], m.params[at+1]
		return gpt.Linear{Matrix: &kernel.Matrix{Weights: w.Of(m.state), Out: w.Dims[0], In: w.Dims[1]}, Bias: b.Of(m.state), DWeights: w.Of(grad), DBias: b.Of(grad)}
	}
	return &network{
		engine: engine, head: linear(headAt), findings: linear(findingsAt), down: linear(downAt), up: linear(upAt),
		decoder: m.base.New(engine, m.state[first:], grad[first:]), grad: grad, stale: true,
	}
}

// initialiseBridge leaves the heads' weights at zero, and the statistics too, which stands for not yet measured.
func (m *Model) initialiseBridge(random *rand.PCG) {
	gpt.Uniform(m.params[downAt].Of(m.state), 0.02, random)
	gpt.Uniform(m.params[upAt].Of(m.state), 0.05, random)
	gpt.Uniform(m.params[upAt+1].Of(m.state), 0.035, random)
	for i := range m.params[findingsAt+1].Len {
		m.params[findingsAt+1].Of(m.state)[i] = rareLogOdds
	}
}

func (m *Model) measured() bool { return slices.Max(m.params[varianceAt].Of(m.state)) > 0 }

// measureOnce sets the features' statistics, unless a round already has. The sites' are then averaged, and stay so.
func (m *Model) measureOnce(features [][]float32) {
	mean, variance := m.params[meanAt].Of(m.state), m.params[varianceAt].Of(m.state)
	if m.measured() {
		return
	}
	for i := range mean {
		var sum, squares float64
		for _, image := range features {
			sum, squares = sum+float64(image[i]), squares+float64(image[i])*float64(image[i])
		}
		n := float64(len(features))
		mean[i], variance[i] = float32(sum/n), float32(max(squares/n-sum*sum/(n*n), leastVariance))
	}
}

// leastVariance keeps a feature that hardly varies from being blown up.
const leastVariance = 1e-3

// factors standardise each feature, and shrink them all to featureScale.
func (m *Model) factors() []float32 {
	factors := slices.Clone(m.params[varianceAt].Of(m.state))
	for i, variance := range factors {
		factors[i] = featureScale / float32(math.Sqrt(float64(len(factors))*float64(max(variance, leastVariance))))
	}
	return factors
}

// look runs the heads over the features of some images. With a source of randomness it drops some, for training.
func (m *Model) look(n *network, features [][]float32, dropout *rand.PCG) {
	mean, factors := m.params[meanAt].Of(m.state), m.factors()
	n.x, n.classToken = n.x[:0], n.classToken[:0]
	for _, image := range features {
		for i, v := range image {
			n.x = append(n.x, (v-mean[i])*factors[i])
		}
	}
	for i := 0; dropout != nil && i < len(n.x); i++ {
		if n.x[i] /= 1 - featureDropout; float64(dropout.Uint64()) < featureDropout*math.MaxUint64 {
			n.x[i] = 0
		}
	}
	for image := range slices.Chunk(n.x, len(mean)) {
		n.classToken = append(n.classToken, image[:n.head.In]...)
	}
	n.head.Forward(n.engine, &n.classLogits, n.classToken)
	n.findings.Forward(n.engine, &n.findingLogits, n.x)
	n.down.Forward(n.engine, &n.narrow, n.x)
	n.flags = n.flags[:0]
	for i, image := range features {
		n.flags = append(n.flags, m.flagsOf(m.seen(image, row(n.findingLogits, i, n.findings.Out)))...)
	}
}

// seen names the findings that the decoder is told of.
func (m *Model) seen(features, trainedLogits []float32) (names []string) {
	if m.Finished() {
		return withVerdict(m.assess(features), Present)
	}
	for i, name := range m.spec.Terms.Names() {
		if sigmoid(trainedLogits[i]) > flagFrom {
			names = append(names, name)
		}
	}
	return names
}

func sigmoid(v float32) float32 { return float32(1 / (1 + math.Exp(-float64(v)))) }

func row(table []float32, i, width int) []float32 { return table[i*width:][:width] }

// seenCode is an image's code, with the findings that the head sees in it and the cue.
func (n *network) seenCode(image int) []float32 {
	return slices.Concat(row(n.narrow, image, codeWidth), row(n.flags, image, n.findings.Out), []float32{typicalityCue})
}

// seenPrefixes returns one for each image of the last look. They hold until the next.
func (n *network) seenPrefixes() [][]float32 {
	n.code = n.code[:0]
	for image := range len(n.narrow) / codeWidth {
		n.code = append(n.code, n.seenCode(image)...)
	}
	return slices.Collect(slices.Chunk(n.up.Forward(n.engine, &n.prefixes, n.code), n.up.Out))
}
