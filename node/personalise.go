package node

import (
	"context"
	"errors"

	"consilium/model"
	"consilium/node/admin"
	"consilium/node/internal/home"
	"consilium/node/task"
)

// Personalise fits a model to a home's images, as model.Personalise does.
func Personalise(ctx context.Context, dir string, m *model.Model, read func(admin.Images), progress func(done float64)) (p model.Personalisation, err error) {
	h, err := home.ReadJoined(dir)
	if err != nil {
		return p, err
	}
	images, err := h.RequireImages(ctx, m.Spec())
	if err != nil {
		return p, err
	}
	defer func() { err = errors.Join(err, images.Close()) }()
	if read(home.DescribeImages(images)); task.Spec(h.Founding).OnlyHeadTrains() { // so the node has kept the features
		m.Cache = h.TaskSite(images).Cache
	}
	return m.Personalise(ctx, images.Train, images.Validation, progress)
}
