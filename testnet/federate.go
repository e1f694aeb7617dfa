package testnet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"consilium/model"
	"consilium/node"
	"consilium/node/charter"
)

const (
	// maxVoids in a row end a simulation. A hospital's node would go on trying.
	maxVoids       = 4
	connectTimeout = time.Minute
)

func siteName(i int) string { return fmt.Sprintf("site-%d", i+1) }

type finishedRun struct {
	charter *charter.Charter
	model   *model.Model
	reports []node.Report // by site
}

// federate runs a federation to its end, with each site's home under dir.
func (s *simulation) federate(ctx context.Context, name, dir string, settings charter.Settings) (_ *finishedRun, err error) {
	run := new(finishedRun)
	if run.charter, err = s.makeHomes(dir, settings); err != nil {
		return nil, err
	}
	var nodes []*node.Node
	defer func() {
		for _, n := range nodes {
			err = errors.Join(err, n.Close())
		}
	}()
	for i, share := range s.shares {
		n, err := node.Open(filepath.Join(dir, siteName(i)), node.Data{Train: share.train, Validation: share.validation, Test: share.test})
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	if err := connect(ctx, nodes); err != nil {
		return nil, err
	}
	if err := s.runAll(ctx, name, nodes); err != nil {
		return nil, err
	}
	for _, n := range nodes {
		report, err := n.Report()
		if err != nil {
			return nil, err
		}
		run.reports = append(run.reports, report)
	}
	run.model, err = nodes[0].Model(settings.Rounds)
	return run, err
}

func (s *simulation) makeHomes(dir string, settings charter.Settings) (*charter.Charter, error) {
	var members []charter.Member
	for i := range s.shares {
		member, err := node.Init(filepath.Join(dir, siteName(i)), siteName(i), []string{"/ip4/127.0.0.1/tcp/0"})
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	c, err := charter.New(settings, s.source.Train.Classes(), members)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		if err := node.Join(filepath.Join(dir, member.Name), c); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// connect makes a full mesh, and waits for it so that the first messages need no repair.
func connect(ctx context.Context, nodes []*node.Node) error {
	for i, n := range nodes {
		for j, earlier := range nodes[:i] {
			if err := n.Dial(siteName(j), earlier.Addresses()); err != nil {
				return err
			}
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, connectTimeout,
		errors.New("the sites could not reach each other; check that a firewall allows TCP on 127.0.0.1"))
	defer cancel()
	for slices.ContainsFunc(nodes, func(n *node.Node) bool { return n.Neighbours() < len(nodes)-1 }) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

var errAllDone = errors.New("every site is done")

func (s *simulation) runAll(ctx context.Context, name string, nodes []*node.Node) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	progress := s.watcher.track(name, s.Settings.Rounds, s.setup().TrainCounts)
	var done atomic.Int32
	var group sync.WaitGroup
	for i, n := range nodes {
		observer := node.Observer{
			Abstained: func(round int, cause error) {
				s.watcher.warn(siteName(i), fmt.Sprintf("abstains from round %d: %v", round, cause))
			},
			Training: func(round int, done float64) { progress(i, round, done) },
			Step: func(step node.Step) {
				if i == 0 {
					s.watcher.step(name, step)
				}
				if step.Voids >= maxVoids {
					stop(stuck(step))
				}
				if step.Done && int(done.Add(1)) == len(nodes) {
					stop(errAllDone)
				}
			},
		}
		group.Go(func() {
			if err := n.Run(ctx, observer); err != nil {
				stop(fmt.Errorf("%s: %w", siteName(i), err))
			}
		})
	}
	group.Wait()
	if cause := context.Cause(ctx); !errors.Is(cause, errAllDone) {
		return cause
	}
	return nil
}

func stuck(step node.Step) error {
	var why strings.Builder
	for _, site := range slices.Sorted(maps.Keys(step.Abstained)) {
		fmt.Fprintf(&why, "\n%s abstained: %s", site, step.Abstained[site])
	}
	next := "Raise exchange.round_timeout if the sites need longer to train."
	if why.Len() > 0 {
		next = "If the loss is not finite, lower train.lr."
	}
	return fmt.Errorf("round %d was void %d times in a row: %s%s\n%s", step.Round+1, step.Voids, step.Void, why.String(), next)
}
