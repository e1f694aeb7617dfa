package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/google/renameio/v2/maybe"
	"github.com/pelletier/go-toml/v2"

	"consilium/model/data"
	"consilium/node/internal/tomlfile"
)

const classesFile = "classes.toml"

// heldClasses tells a class that a site has lost from one that it never had.
type heldClasses struct {
	Format int            `toml:"format" comment:"The training images of each class, when they were last read. Delete this file to go on without a class."`
	Images map[string]int `toml:"images"`
}

// trainingImages is readImages for a node: every image can be read, and no class has been lost.
func (h *home) trainingImages(ctx context.Context) (*data.Source, error) {
	for rebuilt := false; ; rebuilt = true {
		images, err := h.readImages(ctx, h.founding.Spec())
		if err != nil || images.Train.Len() == 0 {
			return images, err
		}
		if err = readEach(ctx, images.All); err == nil {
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

func (h *home) checkClasses(images *data.Source) error {
	var before heldClasses
	path := h.path(classesFile)
	if err := tomlfile.Read(path, "list of classes", homeFormat, &before); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; delete it, and it is written anew", err)
	}
	now := heldClasses{homeFormat, map[string]int{}}
	for class, count := range images.Train.Counts() {
		now.Images[h.founding.Classes[class]] = count
	}
	for _, class := range slices.Sorted(maps.Keys(now.Images)) {
		if now.Images[class] > 0 {
			continue
		}
		if had := before.Images[class]; had > 0 {
			return fmt.Errorf("%s has no training image of the class %q, and had %d when it was last read; put them back, or delete %s to train without that class",
				h.settings.dataPath(h.dir), class, had, path)
		}
		images.Warnings = append(images.Warnings, fmt.Sprintf("This site has no training image of the class %q. If it should have, look for their folder.", class))
	}
	if maps.Equal(before.Images, now.Images) {
		return nil
	}
	text, err := toml.Marshal(now)
	if err == nil {
		err = maybe.WriteFile(path, text, 0o600)
	}
	return err
}

// rebuilt is the images, read again in place of those whose cache was damaged.
type rebuilt struct {
	damaged, images *data.Source
	err             error
}

// rebuildsCache mends a cache that has failed some work, once a height. It reports whether the work will then be done again.
func (l *loop) rebuildsCache(ctx context.Context, r result) bool {
	if !errors.Is(r.err, data.ErrCache) || l.settings.Data == "" || l.rebuiltAt == r.work.Height {
		return false
	}
	if l.rebuiltAt = r.work.Height; !l.rebuild.busy() {
		l.note("The cache of decoded images at %s is damaged, and is being rebuilt.", l.self.Name)
		damaged := l.images
		l.rebuild.start(ctx, func(ctx context.Context) rebuilt {
			images, err := l.reread(ctx)
			return rebuilt{damaged, images, err}
		})
	}
	if l.founding.Private() { // a second try would cost a second round of the budget
		return false
	}
	l.retry = &r.work
	return true
}

func (l *loop) takeRebuilt(ctx context.Context, r rebuilt) error {
	switch {
	case r.err != nil:
		r.err = fmt.Errorf("its cache of decoded images is damaged, and cannot be rebuilt: %w", ForLog(r.err))
		l.note("At %s, %v.", l.self.Name, r.err)
	case l.images != r.damaged || l.reloaded != nil: // an admin's reload is newer
		_ = r.images.Close() // only read
	default:
		l.reloaded = r.images
	}
	work := l.retry
	if l.retry = nil; work == nil || work.Height != l.view.Load().Head.Height || ctx.Err() != nil {
		return nil //nolint:nilerr // the work is no longer wanted
	}
	if r.err != nil {
		return l.answer(ctx, result{work: *work, err: r.err})
	}
	err := l.takeReloaded()
	if err == nil {
		l.startWork(ctx, *work)
	}
	return err
}
