package node

import (
	"context"
	"errors"

	"consilium/model"
	"consilium/model/lineage"
	"consilium/node/admin"
	"consilium/node/internal/home"
	"consilium/node/task"
)

// Personalise fits a model to a home's images, as model.Personalise does, and lists the studies that have then had a say in it.
// from is the model's file.
func Personalise(ctx context.Context, place Place, m *model.Model, from string, read func(admin.Images), progress func(done float64)) (p model.Personalisation, _ lineage.Lineage, err error) {
	h, err := place.read()
	if err != nil {
		return p, nil, err
	}
	images, err := h.RequireImages(ctx, m.Spec())
	if err != nil {
		return p, nil, err
	}
	defer func() { err = errors.Join(err, images.Close()) }()
	if read(home.DescribeImages(images)); task.Spec(h.Founding).OnlyHeadTrains() { // so the node has kept the features
		m.Cache = h.TaskSite(images).Cache
	}
	if _, err := h.KeepApart(images, from); err != nil {
		return p, nil, err
	}
	if p, err = m.Personalise(ctx, images.Train, images.Validation, progress); err != nil {
		return p, nil, err
	}
	if !p.Kept {
		file, err := lineage.Read(from)
		return p, file.Lineage, err
	}
	own, ownErr := h.Lineage()
	earlier, _, err := h.LineageOf(from)
	return p, earlier.With(own...), errors.Join(err, ownErr, h.RememberUse(images))
}
