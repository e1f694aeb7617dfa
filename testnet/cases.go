package testnet

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"os"
	"path/filepath"

	"consilium/model"
	"consilium/model/data"
	"consilium/testnet/phantom"
	"consilium/xai"
)

// This file has what the simulator does otherwise for cases.

const phantomScans = 240

func phantoms(ctx context.Context, o data.Options) *data.Source {
	if o.Unit == data.CaseUnit {
		return phantom.Scans(ctx, phantomScans, o)
	}
	return phantom.Source(ctx, phantomCount, o)
}

// findNoduleSlices goes by the slice that predict would name first, so a scan that is called normal counts as a miss.
func (s *simulation) findNoduleSlices(ctx context.Context, m *model.Model) (*Nodules, error) {
	nodules := new(Nodules)
	for i := range s.source.Test.Len() {
		if s.source.Test.Label(i) == phantom.Normal {
			continue
		}
		pool, err := m.PoolOf(ctx, s.source.Test, i)
		if err != nil {
			return nil, err
		}
		class := pool.Classify().Class
		if nodules.Count++; class != phantom.Normal && phantom.HoldsNodule(uint64(s.Settings.Seed), i, pool.Deciding(class)[0].Slice) {
			nodules.Found++
		}
	}
	return nodules, nil
}

// explainTestCase maps the slice that speaks most for a class, or for the predicted one if that is -1.
func (s *simulation) explainTestCase(ctx context.Context, m *model.Model, i, class int) (picture image.Image, e xai.Explanation, err error) {
	pool, err := m.PoolOf(ctx, s.source.Test, i)
	if err != nil {
		return nil, e, err
	}
	if class < 0 {
		class = pool.Classify().Class
	}
	slice := pool.Deciding(class)[0].Slice
	if picture, err = s.source.Test.Case(i).Picture(slice); err == nil {
		e, err = xai.ExplainSlice(m, pool, slice, picture, class, s.Settings.Explain.Method)
	}
	return picture, e, err
}

// writeCase writes a case as a folder of pictures.
func writeCase(ctx context.Context, dir string, slices *data.Set) error {
	err := os.MkdirAll(dir, 0o700)
	for i := 0; i < slices.Len() && err == nil; i++ {
		var picture image.Image
		if picture, err = slices.Picture(i); err == nil {
			err = cmp.Or(ctx.Err(), writePNG(filepath.Join(dir, fmt.Sprintf("%05d.png", i+1)), picture))
		}
	}
	return err
}
