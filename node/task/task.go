// Package task is the seam between a node and what it learns. Each kind of model is a package below this one,
// and package tasks lists them. Callers ask what a task can do, by the optional interfaces here, and never which it is.
package task

import (
	"context"
	"errors"
	"image"
	"io"
	"time"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/model/metrics"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/node/task/score"
)

// A Task is one kind of model, under one charter.
type Task interface {
	// Schema says what the sites score, and how a sum of that is read.
	Schema() score.Schema
	// Steps lists the secure sums of a run.
	Steps() Steps
	// Tensors lists the state's tensors. It reads no file.
	Tensors() ([]model.Tensor, error)
	// Start returns the model before the first round, from the files that model.init names.
	Start(files ...string) (Model, error)
	// Load reads what its model's Save wrote.
	Load(path string) (Model, error)
	// Open returns a site's learner, for the federation's rounds.
	Open(Site) (Learner, error)
	// TrainLocally trains from the start on one site's data, with no federation.
	TrainLocally(context.Context, Site, Progress) (Model, error)
	// Test scores a model exactly on a site's test cases.
	Test(context.Context, Model, Site) (metrics.Result, metrics.Tally, error)
}

// A Model is a model of any kind, as the rounds and the store see it.
type Model interface {
	Tensors() []model.Tensor
	Parameters() int
	State() []float32
	SetState(state []float32) error
	Save(w io.Writer) error
}

// A Site is what a task may use of one site.
type Site struct {
	Name string
	// Images are for an ImageReader, and Trainer is for a Delegator. A site that only relays and votes has no trainer.
	Images  *data.Source
	Trainer *external.Supervisor
	// Device, if the site has one, is for an Offloader.
	Device *external.Device
	// Plan is nil without privacy.
	Plan *privacy.Plan
	// Pretrained gives the paths of the files that model.init names. A site may lack them once it has begun.
	Pretrained func() ([]string, error)
	// Evaluated, if set, is a model that the learner scores as it is, whatever candidate it is given.
	Evaluated Model
	// Cache is a folder for what the task computes from the images. It may prune that only if OwnsCache.
	Cache     string
	OwnsCache bool
}

// ErrOnlyHash is Start's error when it is not given the files.
var ErrOnlyHash = errors.New("model.init gives only a hash; give it the file's path")

// Can reports whether a task has one of the optional interfaces below.
func Can[Capability any](t Task) bool {
	_, can := t.(Capability)
	return can
}

// An ImageReader runs inside the node, on images that the node reads.
type ImageReader interface {
	// Time trains on a sample of a site's training images, and says how long all would take.
	Time(ctx context.Context, site Site, sample *data.Set) (Timing, error)
}

// An Explainer has heat maps that the node draws.
type Explainer interface {
	// Classifier is the part of a model that names a class.
	Classifier(Model) (*model.Model, error)
}

// A Delegator leaves the model and the data to a program of the site's own.
type Delegator interface {
	// Supervise keeps that program running. printed, if not nil, gets each line of its output.
	Supervise(program external.Program, start Model, printed func(line string)) *external.Supervisor
	// StartFrom makes settings name a trainer's model, and returns the charter's classes.
	// Names, which may be nil, replace those of a trainer that only numbers its classes.
	StartFrom(s *charter.Settings, t charter.TrainersModel, names []string) (classes []string, err error)
}

// An Offloader is an ImageReader whose steps a site's trainer can take, as on a GPU.
type Offloader interface {
	// Offloads says what the trainer does, as the rest of a sentence about it.
	Offloads() string
}

// LongestSilence is such that a trainer that hangs is named while the others still wait for it.
func LongestSilence(rules *charter.Charter) time.Duration {
	return rules.Exchange.RoundTimeout.Value / 2
}

// A Limited task has a caution of its own for the model card.
type Limited interface{ Limits() string }

// A Drafter learns from the reports that come with the images, and writes its own.
type Drafter interface {
	Draft(ctx context.Context, m Model, picture image.Image) (string, error)
	// CheckReports counts a set's reports, and warns of what training will leave out.
	CheckReports(m Model, train *data.Set) (count int, warnings []string)
}

// A Restorer makes a model from a checkpoint alone. For any other task, the checkpoint is set into the starting model.
type Restorer interface {
	// Restore takes the threshold that a private run of protocol 1 chose, or nil.
	Restore(state []float32, threshold *float64) (Model, error)
}

// A MemoryChecker can tell beforehand that training would not fit in this machine's memory.
type MemoryChecker interface {
	// CheckMemory is for so many sites at once, each with at most so many of a set's images.
	CheckMemory(train *data.Set, most, sites int) error
}
