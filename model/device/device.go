// Package device has another program take a built-in network's training and encoding steps, perhaps on a GPU.
// That program keeps nothing from one session to the next, so the node can do the work itself whenever it fails.
package device

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"

	"consilium/model/floats"
	"consilium/model/internal/nn"
)

// ErrFailed is in every error of a device's own. The caller's weights and moments are then as they were.
var ErrFailed = errors.New("the trainer failed")

// Precisions are those in which a device may multiply.
var Precisions = []string{"float32", "bfloat16", "float16"}

// A Device is such a program.
type Device interface {
	Connect(ctx context.Context) (Link, error)
}

// A Link is to one run of the program. docs/trainer-protocol.md has the requests.
type Link interface {
	// Precision is one of Precisions.
	Precision() string
	// Ask decodes the reply into answer, unless that is nil, and returns its payload.
	Ask(ctx context.Context, ask string, with any, payload []byte, answer any) ([]byte, error)
	// Refuse ends the run for an answer that is of no use, and returns that as an ErrFailed.
	Refuse(why error) error
	// Accept takes note of good work on so many images.
	Accept(images int)
}

// A Session is one network on a device, for one round or for some encoding.
type Session struct {
	link  Link
	graph *Graph

	// The request under way, while the node reads the images for the next. It alone writes the sums.
	pending errgroup.Group
	loss    float64
	images  int
}

// Open gives a device the network and its weights.
func Open(ctx context.Context, d Device, g *Graph, state []float32) (*Session, error) {
	link, err := d.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := link.Ask(ctx, "build", g, appendFloats(nil, state), nil); err != nil {
		return nil, err
	}
	return &Session{link: link, graph: g}, nil
}

// Precision is one of Precisions.
func (s *Session) Precision() string { return s.link.Precision() }

// Encode gives the features of images that are normalised already. Blank ones make them up to a batch of at least so many.
// A caller that asks for such a batch keeps images from bearing on each other, so one image's NaN is then no failure, and is the caller's to mend.
func (s *Session) Encode(ctx context.Context, images []float32, least int) ([][]float32, error) {
	count := s.count(images)
	blank := max(0, least-count)
	raw, err := s.link.Ask(ctx, "encode", nil, append(appendFloats(nil, images), make([]byte, 4*len(images)/count*blank)...), nil)
	if err != nil {
		return nil, err
	}
	features, err := s.decode(raw, (count+blank)*s.graph.width, "features")
	if err != nil {
		return nil, err
	}
	if least == 0 && !floats.Finite(features) {
		return nil, s.refuseNotFinite("features")
	}
	s.link.Accept(count)
	return slices.Collect(slices.Chunk(features, s.graph.width))[:count], nil
}

// A Lesson is how a round trains.
type Lesson struct {
	Optimiser   string    `json:"optimiser"`
	Rate        float64   `json:"lr"`
	WeightDecay float64   `json:"weight_decay"`
	Focal       bool      `json:"focal"`
	Smoothing   float64   `json:"smoothing"`
	LogPriors   []float32 `json:"log_priors"`
	Mu          float64   `json:"mu"`
	// Correction, unless nil, is added to the state after each step, times its Scale.
	Correction []float32 `json:"-"`
	Scale      float32   `json:"correction_scale"`
	// SlicesAtOnce is the most of a case in one pass.
	SlicesAtOnce int `json:"slices_at_once"`
}

// Begin starts a round from an optimiser's moments.
func (s *Session) Begin(ctx context.Context, l Lesson, optimiser *nn.Optimiser) error {
	var moments bytes.Buffer
	_ = optimiser.Save(&moments) // a buffer takes all
	_, err := s.link.Ask(ctx, "begin", l, appendFloats(moments.Bytes(), l.Correction), nil)
	return err
}

// Targets has a label for each sample of a batch, or for a multi-label model its marks.
type Targets struct {
	Labels []int    `json:"labels,omitempty"`
	Marks  [][]int8 `json:"marks,omitempty"`
}

// Pool adds slices to a case of the next step, which numbers its cases from zero. It does not wait for the device.
func (s *Session) Pool(ctx context.Context, number int, images []float32) error {
	payload, count := appendFloats(nil, images), s.count(images)
	return s.start(func() error {
		s.images += count
		_, err := s.link.Ask(ctx, "pool", with{"case": number}, payload, nil)
		return err
	})
}

// Step trains on images, or with none on the cases that were pooled. It does not wait for the device.
// Dropout is drawn here, as the node's own step would, so that a round takes the same course wherever it runs.
func (s *Session) Step(ctx context.Context, t Targets, images []float32, random *rand.PCG) error {
	count, samples := s.count(images), max(len(t.Labels), len(t.Marks))
	var factors []float32
	for i, values := range s.graph.Dropouts {
		for range count * values {
			factors = append(factors, nn.DropoutFactor(random, s.graph.rates[i]))
		}
	}
	payload := appendFloats(appendFloats(make([]byte, 0, 4*(len(images)+len(factors))), images), factors)
	return s.start(func() error {
		var answer struct{ Loss *float64 }
		if _, err := s.link.Ask(ctx, "step", t, payload, &answer); err != nil {
			return err
		}
		if answer.Loss == nil {
			return s.refuseNotFinite("loss")
		}
		s.loss, s.images = s.loss+*answer.Loss*float64(samples), s.images+count
		return nil
	})
}

func (s *Session) start(request func() error) error {
	err := s.Wait()
	if err == nil {
		s.pending.Go(request)
	}
	return err
}

// Wait returns once the device has done all that it was given.
func (s *Session) Wait() error { return s.pending.Wait() }

// End takes back the state and the moments, both or neither, and returns the sum of the samples' losses.
func (s *Session) End(ctx context.Context, state []float32, optimiser *nn.Optimiser) (loss float64, err error) {
	if err := s.Wait(); err != nil {
		return 0, err
	}
	raw, err := s.link.Ask(ctx, "weights", nil, nil, nil)
	if err != nil {
		return 0, err
	}
	trained, err := s.decode(raw, len(state), "weights")
	if err != nil {
		return 0, err
	}
	if !floats.Finite(trained) {
		return 0, s.refuseNotFinite("weights")
	}
	if raw, err = s.link.Ask(ctx, "moments", nil, nil, nil); err != nil {
		return 0, err
	}
	if !optimiser.Restore(raw) {
		return 0, s.link.Refuse(errors.New("the trainer's moments are not of the optimiser that it was given"))
	}
	copy(state, trained)
	s.link.Accept(s.images)
	return s.loss, nil
}

func (s *Session) count(images []float32) int {
	return len(images) / (s.graph.Input[0] * s.graph.Input[1] * s.graph.Input[2])
}

func (s *Session) decode(raw []byte, count int, what string) ([]float32, error) {
	if len(raw) != 4*count {
		return nil, s.link.Refuse(fmt.Errorf("the trainer's %s have %d bytes, and should have %d", what, len(raw), 4*count))
	}
	return floats.From(raw), nil
}

func (s *Session) refuseNotFinite(what string) error {
	if s.Precision() != Precisions[0] {
		what += "; unless the node finds the same, give it --precision float32"
	}
	return s.link.Refuse(errors.New("the trainer gave NaN or an infinity as its " + what))
}

// appendFloats copies them, since a request that was called off may still be on its way.
func appendFloats(b []byte, values []float32) []byte { return append(b, floats.Bytes(values)...) }
