package testnet

import (
	"context"
	"os"

	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/node"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// everyone stands for all sites' data in one place.
const everyone = -1

// A host is where a simulation's model runs: in the nodes, or in trainers beside them.
type host interface {
	// provision puts in a site's new home whatever the site needs there, and returns its settings for that.
	provision(site int, home string) (node.Settings, error)
	// withSite lends a job the data of one site, or of everyone, with no node.
	withSite(ctx context.Context, site int, job func(task.Site) error) error
	writeHeatmaps(ctx context.Context, dir string, m task.Model) error
}

// inProcess hosts a task that reads images.
type inProcess struct{ *simulation }

func (h inProcess) provision(site int, _ string) (settings node.Settings, err error) {
	if keepsFeatures(h.task()) {
		settings.Features = h.Cache
	}
	if h.offloads(site) {
		settings.Trainer, err = h.deviceAt(site)
	}
	return settings, err
}

func keepsFeatures(t task.Task) bool { return task.Can[task.Drafter](t) || !t.Steps().Trains }

func (h inProcess) withSite(_ context.Context, site int, job func(task.Site) error) error {
	return job(h.taskSite(site))
}

func (h inProcess) writeHeatmaps(ctx context.Context, dir string, m task.Model) error {
	explainer, ok := h.task().(task.Explainer)
	if !ok {
		return os.Mkdir(dir, 0o700)
	}
	classifier, err := explainer.Classifier(m)
	if err != nil {
		return err
	}
	return h.drawHeatmaps(ctx, dir, classifier)
}

func (o Options) task() task.Task { return tasks.ForSettings(o.Settings) }

func (s *simulation) task() task.Task { return tasks.ForSettings(s.Settings, s.classes...) }

func (s *simulation) taskSite(site int) task.Site {
	return task.Site{
		Name: siteName(max(0, site)), Images: s.share(site), Cache: s.Cache,
		Pretrained: func() ([]string, error) { return s.Settings.InitFiles(), nil },
	}
}

// test scores a model on all sites' test images at once. The sites' own secure sum has the same counts, but only a binned AUC.
func (s *simulation) test(ctx context.Context, m task.Model) (scores metrics.Result, tally metrics.Tally, err error) {
	err = s.host.withSite(ctx, everyone, func(site task.Site) (err error) {
		scores, tally, err = s.task().Test(ctx, m, site)
		return err
	})
	return scores, tally, err
}

// share is nil where only trainers can read the data.
func (s *simulation) share(site int) *data.Source {
	if site == everyone || s.shares == nil {
		return s.source
	}
	return s.shares[site]
}

// imagesFor is what a site's node is given. A trainer reads its own.
func (s *simulation) imagesFor(site int) *data.Source {
	if !task.Can[task.ImageReader](s.task()) {
		return nil
	}
	return s.shares[site]
}
