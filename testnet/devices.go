package testnet

import (
	"context"
	"errors"
	"fmt"

	"consilium/model/external"
	"consilium/node"
	"consilium/node/task"
)

// offloads reports whether a trainer takes the steps of a site's built-in model. For everyone, it does if any site's does.
func (o Options) offloads(site int) bool {
	return o.Trainer != "" && task.Can[task.Offloader](o.task()) && (o.TrainerAt == 0 || site < o.TrainerAt)
}

// deviceAt is the trainer of a site that offloads.
func (s *simulation) deviceAt(site int) (*node.TrainerSettings, error) {
	trainer, err := node.NewTrainer(s.Trainer)
	if err == nil && site != everyone {
		trainer.Env = append(trainer.Env, s.shareOfCores()...)
	}
	return trainer, err
}

func (s *simulation) deviceProgram(site int) (external.Program, error) {
	trainer, err := s.deviceAt(site)
	return node.Settings{Name: siteName(max(0, site)), Trainer: trainer}.Program("", s.Settings.Seed), err
}

// tryDevice ends a simulation whose trainer cannot start, where a hospital's node would do the work itself.
func (s *simulation) tryDevice(ctx context.Context) error {
	if !s.offloads(everyone) {
		return nil
	}
	program, err := s.deviceProgram(everyone)
	if err == nil {
		_, err = external.TryDevice(ctx, program)
	}
	if errors.Is(err, external.ErrOwnModel) {
		return fmt.Errorf("%w; add --set model.name=external", err)
	}
	return err
}

// withDevice runs a site's trainer for the length of one job.
func (s *simulation) withDevice(site int, job func(task.Site) error) error {
	program, err := s.deviceProgram(site)
	if err != nil {
		return err
	}
	lent := s.taskSite(site)
	lent.Device = external.SuperviseDevice(program, s.logTrainer(program))
	defer lent.Device.Close()
	return job(lent)
}
