// Package external lets a site's own program, a trainer, hold the model. docs/trainer-protocol.md says what the two tell each other.
package external

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nlpodyssey/safetensors"

	"consilium/model"
)

// Name is the model.name that stands for a trainer's model.
const Name = "external"

// MaxValues is the most values that sites can share.
const MaxValues = model.MaxFileBytes / 4

const (
	maxTensors = 20_000
	maxClasses = 256
	maxRank    = 8
	// statisticSpan is what the secure sum carries, either side of zero.
	statisticSpan = 1 << 20
)

// The kinds of tensor. The first three are shared, as float32.
const (
	trained   = "trained"
	statistic = "statistic" // measured, and so averaged
	counter   = "counter"   // a statistic that is a whole number
	fixed     = "fixed"     // it keeps the bytes that it starts with
	tied      = "tied"      // another name for a tensor
)

// An entry is one tensor of a trainer's table. Its keys are a stored format.
type entry struct {
	Name   string `json:"name"`
	Shape  []int  `json:"shape"`
	DType  string `json:"dtype"`
	Kind   string `json:"kind"`
	SameAs string `json:"same_as,omitempty"`
}

func (e entry) shared() bool { return e.Kind == trained || e.Kind == statistic || e.Kind == counter }

// len stops growing once it is past every limit.
func (e entry) len() int {
	values := 1
	for _, side := range e.Shape {
		values = min(values*min(side, model.MaxFileBytes+1), model.MaxFileBytes+1)
	}
	return values
}

func (e entry) dtype() safetensors.DType {
	dtype, _ := safetensors.ParseDType(e.DType) // check has seen it
	return dtype
}

func (e entry) bytes() int { return e.len() * int(e.dtype().Size()) }

func (e entry) String() string {
	if e.Kind == tied {
		return "tied to " + e.SameAs
	}
	return fmt.Sprintf("%s %v (%s)", e.DType, e.Shape, e.Kind)
}

// A table lists a model's tensors by name, in the order of their bytes.
type table []entry

func (t table) find(name string) (entry, bool) {
	i, found := slices.BinarySearchFunc(t, name, func(e entry, name string) int { return strings.Compare(e.Name, name) })
	if !found {
		return entry{}, false
	}
	return t[i], true
}

// size counts the shared values and the fixed bytes.
func (t table) size() (values, fixedBytes int) {
	for _, e := range t {
		if e.shared() {
			values += e.len()
		} else if e.Kind == fixed {
			fixedBytes += e.bytes()
		}
	}
	return values, fixedBytes
}

func (t table) check() error {
	if len(t) > maxTensors {
		return fmt.Errorf("it has %d tensors, and the limit is %d", len(t), maxTensors)
	}
	for i, e := range t {
		if i > 0 && t[i-1].Name >= e.Name {
			return fmt.Errorf("the tensor %q is listed twice, or out of the order of names", e.Name)
		}
	}
	var fileBytes int
	for _, e := range t {
		if err := t.checkEntry(e); err != nil {
			return fmt.Errorf("the tensor %q %w", e.Name, err)
		}
		fileBytes += e.bytes()
	}
	const headerBytes = 4 << 20
	if fileBytes > model.MaxFileBytes-headerBytes {
		return fmt.Errorf("its tensors take more than the limit of %d MiB; train a smaller model, or serve only the part that trains", (model.MaxFileBytes-headerBytes)>>20)
	}
	if !slices.ContainsFunc(t, func(e entry) bool { return e.Kind == trained }) {
		return errors.New("none of its tensors trains")
	}
	return nil
}

func (t table) checkEntry(e entry) error {
	dtype, err := safetensors.ParseDType(e.DType)
	original, _ := t.find(e.SameAs)
	switch {
	case e.Name == "" || e.Name == "__metadata__":
		return errors.New("has a name that no file can hold")
	case err != nil:
		return fmt.Errorf("has the type %q, which safetensors lacks", e.DType)
	case len(e.Shape) > maxRank || slices.ContainsFunc(e.Shape, func(side int) bool { return side < 0 }):
		return fmt.Errorf("has a negative side, or more than %d", maxRank)
	case !e.shared() && e.Kind != fixed && e.Kind != tied:
		return fmt.Errorf("is of the unknown kind %q", e.Kind)
	case e.shared() && e.len() == 0:
		return errors.New("is empty, so its kind must be fixed")
	case e.Kind == counter && dtype != safetensors.I64 && dtype != safetensors.I32:
		return errors.New("is a counter, so its type must be I64 or I32")
	case (e.Kind == trained || e.Kind == statistic) && dtype != safetensors.F32:
		return errors.New("is shared, so its type must be given as F32")
	case e.Kind == tied && (original.Name == "" || original.Kind == tied || original.DType != e.DType || !slices.Equal(original.Shape, e.Shape)):
		return fmt.Errorf("is tied to %q, which is not an untied tensor of its shape and type", e.SameAs)
	}
	return nil
}

// difference names the first tensor in which a trainer's table departs from the federation's.
func (t table) difference(agreed table) error {
	var differences []string
	for _, e := range agreed {
		if own, found := t.find(e.Name); !found {
			differences = append(differences, fmt.Sprintf("it lacks the tensor %s", e.Name))
		} else if own.String() != e.String() {
			differences = append(differences, fmt.Sprintf("the tensor %s is %v here, and %v in the federation", e.Name, own, e))
		}
	}
	for _, e := range t {
		if _, found := agreed.find(e.Name); !found {
			differences = append(differences, fmt.Sprintf("the federation has no tensor %s", e.Name))
		}
	}
	switch len(differences) {
	case 0:
		return nil
	case 1:
		return errors.New(differences[0])
	}
	return fmt.Errorf("%s (and %d more differ)", differences[0], len(differences)-1)
}

// A description is what a trainer says of its model.
type description struct {
	Table   table    `json:"tensors"`
	Classes []string `json:"classes"`
	Means   []Mean   `json:"means"`
	// Multilabel says that the classes are findings, of which a case may have any.
	Multilabel bool `json:"multilabel,omitempty"`
}

func (d description) check() error {
	switch {
	case len(d.Classes) == 1 || d.Multilabel && len(d.Classes) == 0 || len(d.Classes) > maxClasses:
		return fmt.Errorf("it names %d classes; name from 2 to %d, or none", len(d.Classes), maxClasses)
	case len(d.Classes)+len(d.Means) == 0:
		return errors.New("it names no classes and no means, so nothing could pick the best checkpoint; name either")
	}
	return cmp.Or(d.Table.check(), checkMeans(d.Means))
}

func (d description) difference(agreed description) error {
	switch err := d.Table.difference(agreed.Table); {
	case err != nil:
		return err
	case d.Multilabel != agreed.Multilabel:
		return errors.New("one of the two names a class, and the other several findings")
	case !slices.Equal(d.Classes, agreed.Classes):
		return fmt.Errorf("its classes are %q, and the federation's are %q", d.Classes, agreed.Classes)
	case FormatMeans(d.Means) != FormatMeans(agreed.Means):
		return fmt.Errorf("its means are %q, and the federation's are %q", FormatMeans(d.Means), FormatMeans(agreed.Means))
	}
	return nil
}
