package charter

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"consilium/model"
	"consilium/model/report"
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
	if c.Drafts() {
		return c.StartWriter(c.Classes, files...)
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
		err = m.Adopt(files...)
	}
	return m, err
}

// Tensors lists the state's tensors. Only its file tells those of a trainer's model apart, so they are given as one.
func (c *Charter) Tensors() ([]model.Tensor, error) {
	if c.HasTrainer() {
		return []model.Tensor{{Len: c.External.Values}}, nil
	}
	if !c.Drafts() {
		return c.Spec().Tensors()
	}
	spec, err := c.wholeReportSpec(c.Classes)
	if err != nil {
		return nil, err
	}
	return spec.Tensors()
}

// CheckUse refuses a key that has no effect on the chosen model.
func (s *Settings) CheckUse(key string) error {
	among := func(beginnings ...string) bool {
		return slices.ContainsFunc(beginnings, func(beginning string) bool { return strings.HasPrefix(key, beginning) })
	}
	switch {
	case s.HasTrainer() && among(trainersOwn...):
		return fmt.Errorf("%s has no effect on an external model; set that in the trainer", key)
	case s.Drafts() && among(notForReports...):
		return fmt.Errorf("%s has no effect on %s, whose encoder is frozen and sees each image once; leave it out", key, s.Model.Name)
	case key == transformerNormaliseKey && (!s.Spec().IsPair() || s.Model.Init == ""):
		return fmt.Errorf("%s has an effect only on hvr18 and hsd121 with pretrained weights; leave it out", key)
	case !s.HasTrainer() && among("external."):
		return fmt.Errorf("%s has no effect on %s; leave it out, or set model.name=external", key, s.Model.Name)
	case !s.Drafts() && among("report."):
		return fmt.Errorf("%s has no effect on %s; leave it out, or set model.name=%s", key, s.Model.Name, report.Name)
	}
	return nil
}
