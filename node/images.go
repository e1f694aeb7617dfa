package node

import (
	"context"
	"fmt"

	"consilium/model"
	"consilium/model/data"
)

// Data is one site's images.
type Data struct {
	Train, Validation, Test *data.Set
	Skipped                 []data.Skipped
}

// readImages gives empty sets for a site that has none.
func (h *home) readImages(ctx context.Context, spec model.Spec) (*Data, error) {
	if h.settings.Data == "" {
		none := data.NewSet(spec.Classes, spec.Size, spec.Channels)
		return &Data{Train: none, Validation: none, Test: none}, nil
	}
	path := h.settings.dataPath(h.dir)
	// The charter's seed keys the split, so that a site with new keys keeps its test images apart.
	source, err := data.Open(ctx, path, data.Options{Size: spec.Size, Channels: spec.Channels, Classes: spec.Classes, Seed: uint64(h.founding.Seed)})
	if err != nil {
		return nil, fmt.Errorf("the data named in %s: %w", h.path(siteFile), err)
	}
	if source.Train.Len() == 0 {
		return nil, fmt.Errorf("%s leaves no image to train on; add images, or empty data in %s to only relay and vote", path, h.path(siteFile))
	}
	return &Data{source.Train, source.Validation, source.Test, source.Skipped}, nil
}

func (h *home) requireImages(ctx context.Context, spec model.Spec) (*Data, error) {
	if h.settings.Data == "" {
		return nil, fmt.Errorf("%s has no images; name them as data in %s", h.self.Name, h.path(siteFile))
	}
	return h.readImages(ctx, spec)
}

// Images reads a home's images, split as its node splits them, for a model to be tested on.
func Images(ctx context.Context, dir string, spec model.Spec) (*Data, error) {
	h, err := readJoinedHome(dir)
	if err != nil {
		return nil, err
	}
	return h.requireImages(ctx, spec)
}

// TrainAlone trains the charter's model on a home's images alone, for the charter's rounds.
func TrainAlone(ctx context.Context, dir string, progress func(round, rounds int, loss float64)) (*model.Model, *Data, error) {
	h, err := readJoinedHome(dir)
	if err != nil {
		return nil, nil, err
	}
	images, err := h.requireImages(ctx, h.founding.Spec())
	if err != nil {
		return nil, nil, err
	}
	b, err := newBuiltIn(h.founding, h.self.Name, images)
	if err != nil {
		return nil, nil, err
	}
	for round := 1; round <= h.founding.Rounds; round++ {
		loss, err := b.trainer.Round(ctx, round, nil)
		if err != nil {
			return nil, nil, err
		}
		progress(round, h.founding.Rounds, loss)
	}
	return b.model, images, nil
}
