package testnet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"consilium/model/metrics"
	"consilium/node"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

const (
	// maxVoids in a row end a simulation. A hospital's node would go on trying.
	maxVoids       = 4
	connectTimeout = time.Minute
)

func siteName(i int) string { return fmt.Sprintf("site-%d", i+1) }

type finishedRun struct {
	charter     *charter.Charter
	weights     []byte // the chosen model, as a safetensors file
	model, last task.Model
	statuses    []admin.Status // by site
	report      admin.Report   // the first site's
	roc         []metrics.Curve
}

// federate runs a federation to its end, with each site's home under dir.
func (s *simulation) federate(ctx context.Context, name, dir string, settings charter.Settings) (_ *finishedRun, err error) {
	run := new(finishedRun)
	run.charter, err = s.found(ctx, dir, settings, func(_ int, site *node.Settings) { site.Listen = []string{"/ip4/127.0.0.1/tcp/0"} })
	if err != nil {
		return nil, err
	}
	nodes := make([]*node.Node, s.Sites)
	defer func() {
		for _, n := range nodes {
			if n != nil {
				err = errors.Join(err, n.Close())
			}
		}
	}()
	var opening errgroup.Group // since a trainer takes seconds to start
	if s.Trainer == "" {       // a site that starts holds more copies of the model than one that runs
		opening.SetLimit(runtime.GOMAXPROCS(0))
	}
	for i := range nodes {
		opening.Go(func() (err error) {
			if nodes[i], err = node.Open(ctx, filepath.Join(dir, siteName(i)), s.imagesFor(i)); err != nil {
				return err
			}
			return s.checkTrainerAt(ctx, i, nodes[i])
		})
	}
	if err := opening.Wait(); err != nil {
		return nil, err
	}
	if err := connect(ctx, nodes); err != nil {
		return nil, err
	}
	if err := s.runAll(ctx, name, nodes); err != nil {
		return nil, err
	}
	// Only drawings go in a report unasked.
	if run.report, err = admin.Gather(ctx, nodes[0], s.synthetic()); err != nil {
		return nil, err
	}
	for _, n := range nodes {
		status, err := n.Status(ctx)
		if err != nil {
			return nil, err
		}
		run.statuses = append(run.statuses, status)
	}
	path := filepath.Join(filepath.Dir(dir), name)
	if run.model, run.weights, err = s.export(ctx, nodes[0], "best", path); err != nil {
		return nil, err
	}
	if run.last = run.model; run.statuses[0].ChosenRound < run.statuses[0].Round {
		run.last, _, err = s.export(ctx, nodes[0], "last", path)
	}
	return run, err
}

// export makes sure that the model which is tested is the very file that a user gets. The warnings tell of one that failed its checks.
func (s *simulation) export(ctx context.Context, n *node.Node, round, path string) (task.Model, []byte, error) {
	var file bytes.Buffer
	if err := n.Export(ctx, round, true, &file); err != nil {
		return nil, nil, err
	}
	path += "-" + round + ".safetensors"
	if err := os.WriteFile(path, file.Bytes(), 0o600); err != nil {
		return nil, nil, err
	}
	m, err := s.task().Load(path)
	return m, file.Bytes(), err
}

// found makes the homes of a federation under dir, and joins them to a new charter.
func (s *simulation) found(ctx context.Context, dir string, settings charter.Settings, complete func(i int, site *node.Settings)) (*charter.Charter, error) {
	var members []charter.Member
	for i := range s.Sites {
		site, err := s.host.provision(i, filepath.Join(dir, siteName(i)))
		if err != nil {
			return nil, err
		}
		if site.Name = siteName(i); i >= s.trainers() {
			site.Role, site.PublishSiteResults = node.Validate, true
		}
		complete(i, &site)
		member, err := node.Init(filepath.Join(dir, site.Name), site)
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	c, err := tasks.NewCharter(settings, s.classes, members)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		if err := node.Join(ctx, filepath.Join(dir, member.Name), c, settings.InitFiles()...); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// connect makes a full mesh, and waits for it so that the first messages need no repair.
func connect(ctx context.Context, nodes []*node.Node) error {
	var earlier []charter.Member
	for _, n := range nodes {
		if err := n.Meet(earlier...); err != nil {
			return err
		}
		earlier = append(earlier, n.Card())
	}
	ctx, cancel := context.WithTimeoutCause(ctx, connectTimeout,
		errors.New("the sites could not reach each other; check that a firewall allows TCP on 127.0.0.1"))
	defer cancel()
	for _, n := range nodes {
		for {
			peers, err := n.Peers(ctx)
			if err = cmp.Or(err, context.Cause(ctx)); err != nil {
				return err
			}
			if !slices.ContainsFunc(peers, func(p admin.Peer) bool { return !p.Direct }) {
				break
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nil
}

var errAllDone = errors.New("every site is done")

func (s *simulation) runAll(ctx context.Context, name string, nodes []*node.Node) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	progress := s.watcher.track(name, s.rounds(), s.counts)
	var done atomic.Int32
	var group sync.WaitGroup
	for i, n := range nodes {
		options := node.Options{
			Note:      s.watcher.note,
			NoiseSeed: fmt.Sprint(s.Settings.Seed, " ", i),
			Training:  func(round int, done float64) { progress(i, round, done) },
			Step: func(step node.Step) {
				if i == 0 {
					s.watcher.step(name, step)
				}
				if step.Halted {
					stop(fmt.Errorf("%s\nThe run is paused, and no admin is here to resume it. Lower train.lr, or set trust.on_accuracy and trust.on_faithfulness to warn", step.Alerts[0].Text))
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
			if err := n.Run(ctx, options); err != nil {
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
	next := "Raise exchange.round_timeout if the sites need longer to train."
	if len(step.Abstained) > 0 {
		next = "Each site's cause is above. If the loss is not finite, lower train.lr."
	}
	return fmt.Errorf("round %d was void %d times in a row: %s\n%s", step.Round+1, step.Voids, step.Void, strings.Join(append(step.Abstained, next), "\n"))
}
