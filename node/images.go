package node

import (
	"context"
	"errors"
	"fmt"

	"consilium/model"
	"consilium/model/data"
	"consilium/node/admin"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

var errTrainersOwn = errors.New("this federation's model is external, so only the site's trainer can read its data or run it; " +
	"'consilium export' writes weights for load_state_dict")

// readImages gives empty sets for a site that has none, or leaves them to its trainer. The caller closes the source.
func (h *home) readImages(ctx context.Context, spec model.Spec) (*data.Source, error) {
	o := spec.DataOptions()
	o.GroupColumn = h.groupColumn
	if h.settings.Data == "" || !task.Can[task.ImageReader](tasks.For(h.founding)) {
		none := data.NewSet(o)
		return &data.Source{Train: none, Validation: none, Test: none, All: none}, nil
	}
	// The charter's seed keys the split, so that a site with new keys keeps its test images apart.
	o.Seed, o.Arrangement = uint64(h.founding.Seed), h.settings.Images
	// Another model's images would push the charter's out of the cache.
	if own := h.founding.Spec(); spec.Size == own.Size && spec.Channels == own.Channels && spec.Window == own.Window {
		o.Cache = h.path(cacheDir)
	}
	path := h.settings.dataPath(h.dir)
	source, err := data.Open(ctx, path, o)
	if err != nil {
		named := fmt.Errorf("the data named in %s: %w", h.path(siteFile), err)
		if data.MayNameFiles(err) {
			return nil, namesFiles{named}
		}
		return nil, named
	}
	if source.Train.Len() == 0 {
		err := fmt.Errorf("%s leaves no image to train on; add images, or empty data in %s to only relay and vote", path, h.path(siteFile))
		return nil, errors.Join(err, source.Close())
	}
	if h.founding.Private() {
		if _, _, err := h.founding.Units(source); err != nil {
			return nil, errors.Join(err, source.Close())
		}
		source.Warnings = append(source.Warnings, h.budget().Warnings(source.All.Patients())...)
	}
	if drafter, ok := tasks.For(h.founding).(task.Drafter); ok {
		if start, err := h.startingModel(); err == nil { // or the site has no vocabulary to tell by yet
			_, warnings := drafter.CheckReports(start, source.Train)
			source.Warnings = append(source.Warnings, warnings...)
		}
	}
	return source, nil
}

func (h *home) requireImages(ctx context.Context, spec model.Spec) (*data.Source, error) {
	if !task.Can[task.ImageReader](tasks.For(h.founding)) {
		return nil, errTrainersOwn
	}
	if h.settings.Data == "" {
		return nil, fmt.Errorf("%s has no images; name them as data in %s", h.self.Name, h.path(siteFile))
	}
	return h.readImages(ctx, spec)
}

// Images reads a home's images, split as its node splits them, for a model to be tested on. groupColumn is as in
// data.Options. The caller closes the source.
func Images(ctx context.Context, dir string, spec model.Spec, groupColumn string) (*data.Source, error) {
	h, err := readJoinedHome(dir)
	if err != nil {
		return nil, err
	}
	h.groupColumn = groupColumn
	return h.requireImages(ctx, spec)
}

// TrainLocally trains the charter's model on a home's images alone, for the charter's rounds.
// The metrics are of the site's test images, and nil if it has none.
func TrainLocally(ctx context.Context, dir string, read func(admin.Images), progress func(round, rounds int, loss float64)) (_ task.Model, _ *model.Metrics, err error) {
	h, err := readJoinedHome(dir)
	if err != nil {
		return nil, nil, err
	}
	images, err := h.requireImages(ctx, h.founding.Spec())
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, images.Close()) }()
	read(describeImages(images))
	t, site := tasks.For(h.founding), h.taskSite(images)
	m, err := t.TrainLocally(ctx, site, task.Progress{Finished: func(round int, loss float64) { progress(round, h.founding.Rounds, loss) }})
	if err != nil || images.Test.Len() == 0 {
		return m, nil, err
	}
	metrics, _, err := t.Test(ctx, m, site)
	return m, &metrics, err
}

func describeImages(s *data.Source) admin.Images {
	return admin.Images{
		Train: s.Train.Len(), Validation: s.Validation.Len(), Test: s.Test.Len(),
		Skipped: append([]data.Skipped{}, s.Skipped...), Warnings: append([]string{}, s.Warnings...),
	}
}

// Images describes the images that the node opened with, for a log: it names no file. It must come before Run.
func (n *Node) Images() admin.Images {
	images := describeImages(n.images)
	images.Skipped, images.Warnings = n.images.Anonymous()
	return images
}

// namesFiles marks an error that may quote a patient's file.
type namesFiles struct{ error }

func (e namesFiles) Unwrap() error { return e.error }

// ForLog withholds an error that may name a patient's file, since logs are often collected elsewhere.
func ForLog(err error) error {
	if errors.As(err, new(namesFiles)) {
		return errors.New("some of this site's files, folders or rows cannot be used; 'consilium doctor' says which and why")
	}
	return err
}

// reread follows site.toml as it is now, so that an admin can mend the class map or move the data without a restart.
func (s *site) reread(ctx context.Context) (*data.Source, error) {
	h, err := readJoinedHome(s.dir)
	if err != nil {
		return nil, err
	}
	h.founding = s.founding
	return h.trainingImages(ctx)
}

// Reload fills the cache, so that the node's next start is quick.
func (s *site) Reload(ctx context.Context) (admin.Images, error) {
	if delegator, ok := tasks.For(s.founding).(task.Delegator); ok {
		count, err := s.runTrainerOnce(ctx, delegator)
		return trainersImages(count, false), err
	}
	images, err := s.reread(ctx)
	if err != nil {
		return admin.Images{}, err
	}
	return describeImages(images), images.Close()
}

// Reload reads the images again, beside the rounds, and trains on them from the next round.
// After an error the node goes on with those it has.
func (n *Node) Reload(ctx context.Context) (admin.Images, error) {
	n.reloading.Lock() // so that an earlier reading cannot replace a later one
	defer n.reloading.Unlock()
	if task.Can[task.Delegator](tasks.For(n.founding)) {
		return n.restartTrainer(ctx)
	}
	images, err := n.reread(ctx)
	if err != nil {
		return admin.Images{}, err
	}
	select {
	case <-ctx.Done():
		return admin.Images{}, errors.Join(ctx.Err(), images.Close())
	case n.calls <- func() (err error) {
		if n.reloaded != nil {
			err = n.reloaded.Close()
		}
		n.reloaded = images
		return err
	}:
	}
	described := describeImages(images)
	described.Running = true
	return described, nil
}

// takeReloaded waits for the round's work to end, since that reads the old images.
func (l *loop) takeReloaded() (err error) {
	if l.reloaded == nil || l.work.busy() {
		return nil
	}
	old := l.images
	l.images, l.reloaded = l.reloaded, nil
	if err = l.makeLearner(l.view.Load().Head, l.rules); err == nil {
		l.machine.SetWeight(l.weight)
		l.machine.Mended()
		l.abstains = ""
		l.note("Took in the images again: %d to train on, where there were %d.", l.images.Train.Len(), old.Train.Len())
	}
	return errors.Join(err, old.Close())
}
