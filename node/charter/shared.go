package charter

import (
	"errors"
	"io"

	"consilium/model"
)

var errOnlyHash = errors.New("model.init gives only a hash; give it the file's path")

// Shared is a model of any kind, as the rounds and the store see it.
type Shared interface {
	Tensors() []model.Tensor
	Parameters() int
	State() []float32
	SetState(state []float32) error
	Save(w io.Writer) error
}

// Begin returns the model before the first round. The files are those that model.init names.
func (c *Charter) Begin(files ...string) (Shared, error) {
	if c.HasTrainer() {
		return c.beginExternal(files)
	}
	return c.Start(files...)
}

// Start is Begin for a built-in classifier.
func (c *Charter) Start(files ...string) (*model.Model, error) {
	if len(files) != len(c.Pretrained()) {
		return nil, errOnlyHash
	}
	m, err := model.New(c.Spec(), uint64(c.Seed))
	if err == nil && len(files) > 0 {
		_, err = m.Adopt(files...)
	}
	return m, err
}

// Tensors lists the state's tensors. Only its file tells those of a trainer's model apart, so they are given as one.
func (c *Charter) Tensors() ([]model.Tensor, error) {
	if c.HasTrainer() {
		return []model.Tensor{{Len: c.External.Values}}, nil
	}
	return c.Spec().Tensors()
}
