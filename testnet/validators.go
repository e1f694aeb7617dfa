package testnet

import (
	"context"
	"errors"
	"fmt"

	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/node/task"
)

// trainers counts the sites that train. Those that only validate come after them.
func (o Options) trainers() int { return o.Sites - o.ValidateAt }

func (o Options) checkValidators() error {
	switch least := o.Settings.Exchange.MinSites; {
	case o.ValidateAt == 0:
	case o.ValidateAt < 0:
		return errors.New("--validate-at is a number of sites; give 1 or more")
	case task.Can[task.Observer](o.task()):
		return errors.New("--validate-at keeps sites out of training, and this study trains nothing; leave it out")
	case o.Sites > 0 && o.trainers() < least:
		return fmt.Errorf("--validate-at %d leaves %d of the %d sites to train, and exchange.min_sites is %d; add sites", o.ValidateAt, max(0, o.trainers()), o.Sites, least)
	}
	return nil
}

// setValidatorsApart has all their images for their own test, and takes those out of what is pooled.
func (s *simulation) setValidatorsApart() error {
	if err := s.checkValidators(); err != nil || s.ValidateAt == 0 { // only now may the sites be known
		return err
	}
	if s.shares == nil {
		return errors.New("--validate-at needs data that the simulator deals out, which for a trainer is a MedMNIST file; leave it out, or give one")
	}
	pooled := func(set func(*data.Source) *data.Set) *data.Set {
		all := set(s.shares[0])
		for _, share := range s.shares[1:s.trainers()] {
			all = data.Join(all, set(share))
		}
		return all
	}
	s.source.Train = pooled(func(share *data.Source) *data.Set { return share.Train })
	s.source.Validation = pooled(func(share *data.Source) *data.Set { return share.Validation })
	if s.source.Test = pooled(func(share *data.Source) *data.Set { return share.Test }); s.source.Test.Len() == 0 {
		return errors.New("the sites that train have no image to test on; add images of more patients, or use another --seed")
	}
	for i, share := range s.shares[s.trainers():] {
		site := s.trainers() + i
		share.All, s.counts[site] = data.Join(share.Train, share.Validation, share.Test), 0
		if share.Test = share.All; task.Can[task.ImageReader](s.task()) { // a trainer may not start with nothing to train on
			s.shares[site] = share.AsTest()
		}
	}
	return nil
}

// bySite has the rows that the sites which only validate made themselves. The others' are the simulator's own count, where that is quick.
func (s *simulation) bySite(ctx context.Context, run *finishedRun) ([]metrics.SiteResult, error) {
	rows := []metrics.SiteResult{}
	for site, status := range run.statuses {
		switch t := s.task(); {
		case site >= s.trainers() && status.OwnTest != nil:
			rows = append(rows, metrics.SiteResult{Name: status.Name, External: true, Metrics: *status.OwnTest})
		case site < s.trainers() && task.Can[task.ImageReader](t) && !task.Can[task.Drafter](t) && s.shares[site].Test.Len() > 0:
			result, _, err := t.Test(ctx, run.model, s.taskSite(site))
			if err != nil {
				return nil, err
			}
			rows = append(rows, metrics.SiteResult{Name: status.Name, Metrics: result})
		}
	}
	return rows, nil
}
