package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"

	"consilium/model"
	"consilium/model/data"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/tomlfile"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// ErrTrainersOwn refuses what needs the images or the model inside the node.
var ErrTrainersOwn = errors.New("this federation's model is external, so only the site's trainer can read its data or run it; " +
	"'consilium export' writes weights for load_state_dict")

// readImages gives empty sets for a site that has none, or leaves them to its trainer. The caller closes the source.
func (h *Home) readImages(ctx context.Context, spec model.Spec) (*data.Source, error) {
	o := spec.DataOptions()
	o.GroupColumn, o.Private = h.GroupColumn, h.Founding.Private()
	if h.Settings.Data == "" || !task.Can[task.ImageReader](tasks.For(h.Founding)) {
		none := data.NewSet(o)
		return &data.Source{Train: none, Validation: none, Test: none, All: none}, nil
	}
	if o.Arrangement = h.Settings.Images; task.Can[task.Surveyor](tasks.For(h.Founding)) {
		o.Classes = nil
	}
	settled, err := h.split(&o)
	if err != nil {
		return nil, err
	}
	if !h.Trains() { // so that nothing is said of sides that it will not have
		o.HeldOut = data.HeldOut{}
	}
	// Another model's images would push the charter's out of the cache.
	if own := task.Spec(h.Founding); spec.Size == own.Size && spec.Channels == own.Channels && spec.Window == own.Window && spec.Unit == own.Unit {
		o.Cache = h.Path(CacheDir)
	}
	path := h.Settings.dataPath(h.Dir)
	source, err := data.Open(ctx, path, o)
	if err != nil {
		named := fmt.Errorf("the data named in %s: %w", h.SettingsFile(), err)
		if data.MayNameFiles(err) {
			return nil, namesFiles{named}
		}
		return nil, named
	}
	if !h.Trains() {
		if source, err = h.forTesting(source); err != nil {
			return nil, errors.Join(err, source.Close())
		}
	} else if source.Train.Len() == 0 {
		err := fmt.Errorf("%s leaves no image to train on; add images, or empty data in %s to only relay and vote", path, h.SettingsFile())
		return nil, errors.Join(err, source.Close())
	}
	if settled && h.Trains() {
		h.notePlaces(source)
	}
	if h.Founding.Private() {
		if _, _, err := task.Units(&h.Founding.Settings, source); err != nil {
			return nil, errors.Join(err, source.Close())
		}
		source.Warnings = append(source.Warnings, h.Budget().Warnings(source.All.Patients())...)
	}
	if drafter, ok := tasks.For(h.Founding).(task.Drafter); ok {
		if start, err := h.StartingModel(); err == nil { // or the site has no vocabulary to tell by yet
			_, warnings := drafter.CheckReports(start, source.Train)
			source.Warnings = append(source.Warnings, warnings...)
		}
	}
	return source, nil
}

// RequireImages refuses a site that has none, or leaves them to its trainer. The caller closes the source.
func (h *Home) RequireImages(ctx context.Context, spec model.Spec) (*data.Source, error) {
	if !task.Can[task.ImageReader](tasks.For(h.Founding)) {
		return nil, ErrTrainersOwn
	}
	if h.Settings.Data == "" {
		return nil, fmt.Errorf("%s has no images; name them as data in %s", h.Self.Name, h.SettingsFile())
	}
	return h.readImages(ctx, spec)
}

// DescribeImages counts a site's images for its admin. It may name files.
func DescribeImages(s *data.Source) admin.Images {
	return admin.Images{
		Train: s.Train.Len(), Validation: s.Validation.Len(), Test: s.Test.Len(),
		Skipped: append([]data.Skipped{}, s.Skipped...), Warnings: append([]string{}, s.Warnings...),
	}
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

// Reread follows site.toml as it is now, so that an admin can mend the class map or move the data without a restart.
func (s *Site) Reread(ctx context.Context) (*data.Source, error) {
	h, err := s.Home.Reloaded()
	if err != nil {
		return nil, err
	}
	return h.TrainingImages(ctx)
}

// Reload reads the images, or runs the trainer, once.
func (s *Site) Reload(ctx context.Context) (admin.Images, error) {
	if delegator, ok := tasks.For(s.Home.Founding).(task.Delegator); ok {
		count, err := s.Home.RunTrainerOnce(ctx, delegator)
		return TrainersImages(count, false), err
	}
	images, err := s.Reread(ctx)
	if err != nil {
		return admin.Images{}, err
	}
	return DescribeImages(images), images.Close()
}

// heldClasses tells a class that a site has lost from one that it never had.
type heldClasses struct {
	Format int            `toml:"format" comment:"The training images of each class, when they were last read. Delete this file to go on without a class."`
	Images map[string]int `toml:"images"`
}

// TrainingImages is readImages for a node: every image can be read, and no class has been lost.
func (h *Home) TrainingImages(ctx context.Context) (*data.Source, error) {
	for rebuilt := false; ; rebuilt = true {
		images, err := h.readImages(ctx, task.Spec(h.Founding))
		if err != nil || images.All.Len() == 0 {
			return images, err
		}
		if err = readEach(ctx, images.All.Slices()); err == nil && h.Trains() {
			err = h.checkClasses(images)
		}
		if err == nil {
			return images, nil
		}
		if err = errors.Join(err, images.Close()); rebuilt || !errors.Is(err, data.ErrCache) {
			return nil, err
		}
	}
}

// readEach goes on past a failure, since each damaged file of the cache is dropped only when it is met.
func readEach(ctx context.Context, set *data.Set) (first error) {
	for i := 0; i < set.Len() && ctx.Err() == nil; i++ {
		_, err := set.Picture(i)
		first = cmp.Or(first, err)
	}
	return cmp.Or(ctx.Err(), first)
}

func (h *Home) checkClasses(images *data.Source) error {
	var before heldClasses
	path := h.Path(ClassesFile)
	if err := tomlfile.Read(path, "list of classes", homeFormat, &before); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; delete it, and it is written anew", err)
	}
	now := heldClasses{homeFormat, map[string]int{}}
	for class, count := range images.Train.Counts() {
		now.Images[h.Founding.Classes[class]] = count
	}
	for _, class := range slices.Sorted(maps.Keys(now.Images)) {
		if now.Images[class] > 0 {
			continue
		}
		if had := before.Images[class]; had > 0 {
			return fmt.Errorf("%s has no training image of the class %q, and had %d when it was last read; put them back, or delete %s to train without that class",
				h.Settings.dataPath(h.Dir), class, had, path)
		}
		images.Warnings = append(images.Warnings, fmt.Sprintf("This site has no training image of the class %q. If it should have, look for their folder.", class))
	}
	if maps.Equal(before.Images, now.Images) {
		return nil
	}
	return tomlfile.Replace(path, now)
}

// TaskSite is what the task may use of this home, with these images.
func (h *Home) TaskSite(images *data.Source) task.Site {
	return task.Site{
		Name: h.Self.Name, Images: images, Pretrained: h.pretrainedFiles,
		Cache: Settings{Data: cmp.Or(h.Settings.Features, filepath.Join(h.folder, featuresDir))}.dataPath(h.Dir), OwnsCache: h.Settings.Features == "",
	}
}

// CheckMemory gives a verdict that never stops a node, whose vote is needed to lower the batch.
func (h *Home) CheckMemory(rules *charter.Charter, images *data.Source) error {
	checker, ok := tasks.For(rules).(task.MemoryChecker)
	if !ok || images.Train.Len() == 0 {
		return nil
	}
	most := math.MaxInt
	if h.Offloads() && !rules.Private() { // the batch is in the trainer's memory
		most = 1
	}
	if err := checker.CheckMemory(images.Train, most, 1); err != nil {
		return fmt.Errorf("%w (the members can change it with 'consilium set train.batch=N')", err)
	}
	return nil
}
