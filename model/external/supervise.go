package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"
)

const (
	firstDelay   = time.Second
	longestDelay = 5 * time.Minute
	// worthWaiting is the longest delay that work sits out, when the site could abstain at once.
	worthWaiting = 2 * time.Second
)

var errRestart = errors.New("the trainer was restarted")

// Health is how a trainer fares.
type Health struct {
	// Ready says that the trainer is running, and has the federation's model.
	Ready bool `json:"ready"`
	// Problem is its last failure, until it has trained again. LastLines are what it printed before that.
	Problem   string   `json:"problem"`
	LastLines []string `json:"last_lines"`
	Restarts  int      `json:"restarts"`
	// Count is the number of training cases that it last named.
	Count int `json:"count"`
	// Device is what a trainer of built-in models runs on, and Images how many it has trained on or encoded.
	Device string `json:"device,omitempty"`
	Images int    `json:"images,omitempty"`
	// Unused says that it has a model of its own instead, and so was not started again.
	Unused bool `json:"-"`
	// Starts is how often it has become ready.
	Starts int `json:"-"`
}

// Err is the problem, with the last lines.
func (h Health) Err() error { return withLines(errors.New(h.Problem), h.LastLines) }

// A Supervisor keeps a program running until Close, and starts it again after a delay that doubles with each failure.
// One goroutine trains or scores at a time.
type Supervisor struct {
	start   *Model
	printed func(line string)
	stop    context.CancelFunc
	stopped chan struct{}
	again   chan struct{}

	mu      sync.Mutex
	program Program
	current *process // starting or ready
	health  Health
	delay   time.Duration
	hopeful bool          // work should wait for the start that is under way
	changed chan struct{} // closed, and made anew, with each change
}

// Supervise starts a trainer, whose model must be like start. printed, if not nil, gets each line that it prints.
func Supervise(program Program, start *Model, printed func(line string)) *Supervisor {
	ctx, stop := context.WithCancel(context.Background())
	s := &Supervisor{
		program: program, start: start, printed: printed, stop: stop, stopped: make(chan struct{}), again: make(chan struct{}, 1),
		health: Health{LastLines: []string{}}, delay: firstDelay, hopeful: true, changed: make(chan struct{}),
	}
	go func() {
		defer close(s.stopped)
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-s.again:
			case <-time.After(s.runOnce(ctx)):
			}
		}
		s.update(func() { s.hopeful, s.health.Problem = false, "the trainer was stopped" })
	}()
	return s
}

func (s *Supervisor) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// runOnce returns the delay before the next start.
func (s *Supervisor) runOnce(ctx context.Context) (delay time.Duration) {
	var program Program
	var p *process
	s.update(func() {
		program, p = s.program, launch(s.program, s.printed)
		s.current = p
	})
	count, err := p.prepare(ctx, program, s.start)
	wasReady := err == nil
	if wasReady {
		s.update(func() {
			if s.health.Ready, s.health.Count, s.health.Starts = true, count, s.health.Starts+1; s.start == nil {
				s.health.Device = p.hardware.String()
			}
		})
		select {
		case <-p.life.Done():
		case <-ctx.Done():
		}
	}
	err = p.stop(err)
	s.update(func() {
		s.current, s.health.Ready = nil, false
		if s.hopeful = errors.Is(err, errRestart); s.hopeful {
			return
		}
		s.health.Problem, s.health.LastLines = err.Error(), p.output.last()
		if s.health.Unused = errors.Is(err, ErrOwnModel); s.health.Unused {
			delay = math.MaxInt64
			return
		}
		s.health.Restarts++
		delay, s.delay = s.delay, min(2*s.delay, longestDelay)
		s.hopeful = wasReady && delay <= worthWaiting
	})
	return delay
}

// patience is the program's, or a limit that is shorter and not zero.
func (s *Supervisor) patience(limit time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(s.program.patience(), cmp.Or(limit, math.MaxInt64))
}

// worked puts the earlier failures behind it.
func (s *Supervisor) worked(images int) {
	s.update(func() {
		s.delay, s.health.Problem, s.health.LastLines = firstDelay, "", []string{}
		s.health.Images += images
	})
}

// await returns the running process. It waits for one that is starting, unless the last start failed.
func (s *Supervisor) await(ctx context.Context) (*process, error) {
	for {
		s.mu.Lock()
		p, hopeful, health, changed := s.current, s.hopeful, s.health, s.changed
		s.mu.Unlock()
		switch {
		case health.Ready && p.life.Err() == nil:
			return p, nil
		case !health.Ready && !hopeful:
			return nil, errors.New(health.Problem)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Await waits for a start that is under way. If that fails, its error ends with the trainer's last lines.
func (s *Supervisor) Await(ctx context.Context) error {
	_, err := s.await(ctx)
	if err != nil && ctx.Err() == nil {
		return s.Health().Err()
	}
	return err
}

func withLines(err error, lines []string) error {
	if len(lines) == 0 {
		return err
	}
	return fmt.Errorf("%w. Its last lines:\n  %s", err, strings.Join(lines, "\n  "))
}

// Health may be called from any goroutine.
func (s *Supervisor) Health() Health {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.health
}

// Restart starts a program in place of the present one, at once.
func (s *Supervisor) Restart(program Program) {
	s.update(func() {
		if s.program, s.delay, s.hopeful = program, firstDelay, true; s.health.Unused {
			s.health.Unused, s.health.Problem = false, ""
		}
		if s.current != nil {
			s.current.end(errRestart)
			return
		}
		select {
		case s.again <- struct{}{}:
		default:
		}
	})
}

// Close returns once the program has ended.
func (s *Supervisor) Close() {
	s.stop()
	<-s.stopped
}
