// Package sweep simulates every point of a grid of settings over several seeds, and sums the runs
// up in tables and plots. Each finished run is kept, so an interrupted sweep carries on.
package sweep

import (
	"context"
	"errors"
	"fmt"

	"consilium/testnet"
)

// Options describes a sweep.
type Options struct {
	Vary  []string // each KEY=V1,V2
	Fixed []string // the keys, or KEY=VALUE, that the user gave one value
	Seeds int
	Out   string
	Force bool // discard a sweep that Out holds
	// Resolve gives the simulation at one point of the grid, with the first seed.
	Resolve  func(point []Choice) (testnet.Options, error)
	Watcher  testnet.Watcher
	Starting func(text string) // hears which run is next; it may be nil
}

// Run does the runs that Out lacks. One that fails does not stop the rest, so there may be
// both a summary and an error.
func Run(ctx context.Context, o Options) (*Summary, error) { return run(ctx, o, testnet.Simulate) }

type simulator func(context.Context, testnet.Options) (*testnet.Result, error)

func run(ctx context.Context, o Options, simulate simulator) (_ *Summary, err error) {
	points, err := o.resolve()
	if err != nil {
		return nil, err
	}
	plan, err := newPlan(o.Vary, points, o.Out)
	if err != nil {
		return nil, err
	}
	dir, err := openFolder(o.Out, plan, o.Force)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, dir.lock.Unlock()) }()
	jobs, err := missing(dir, points, o.Seeds)
	if err != nil {
		return nil, err
	}
	total := len(points) * o.Seeds
	if done := total - len(jobs); done > 0 {
		o.tell("%s holds %d of the %d runs already.", o.Out, done, total)
	}
	var failures []error
	for i, j := range jobs {
		o.tell("Run %d of %d: %s.", total-len(jobs)+i+1, total, j)
		simulation := j.simulation
		simulation.Settings.Seed, simulation.Watcher = j.seed, o.Watcher
		result, err := simulate(ctx, simulation)
		if err != nil {
			if ctx.Err() != nil {
				return nil, err
			}
			o.tell("That run failed: %v", err)
			failures = append(failures, fmt.Errorf("%s: %w", j, err))
			continue
		}
		if err := dir.writeRun(j, result); err != nil {
			return nil, err
		}
		j.keep(result)
		// The tables keep up, for whoever looks in or interrupts.
		if err := dir.publish(points); err != nil {
			return nil, err
		}
	}
	if len(failures) > 0 {
		err = fmt.Errorf("%d of %d runs failed, and are in no mean. The same command tries them again.\n%w", len(failures), total, errors.Join(failures...))
	}
	if len(failures) == total {
		return nil, err
	}
	return summarise(points), errors.Join(err, dir.publish(points))
}

func (o Options) tell(format string, args ...any) {
	if o.Starting != nil {
		o.Starting(fmt.Sprintf(format, args...))
	}
}

// A job is one seed at one point.
type job struct {
	*point
	seed int64
}

func (j job) String() string { return fmt.Sprintf("%s, seed %d", j.label(), j.seed) }

// missing reads the finished runs into their points, and lists the rest. It goes seed by seed,
// so that half a sweep covers the whole grid.
func missing(dir *folder, points []*point, seeds int) (jobs []job, err error) {
	for i := range int64(seeds) {
		for _, p := range points {
			j := job{p, p.simulation.Settings.Seed + i}
			result, err := dir.readRun(j)
			switch {
			case err != nil:
				return nil, err
			case result == nil:
				jobs = append(jobs, j)
			default:
				j.keep(result)
			}
		}
	}
	return jobs, nil
}
