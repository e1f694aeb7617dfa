package external

import (
	"context"
	"errors"
	"fmt"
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
	// Starts is how often it has become ready.
	Starts int `json:"-"`
}

// Err is the problem, with the last lines.
func (h Health) Err() error { return withLines(errors.New(h.Problem), h.LastLines) }

// A Trainer keeps a program running until Close, and starts it again after a delay that doubles with each failure.
// One goroutine trains or scores at a time.
type Trainer struct {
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
func Supervise(program Program, start *Model, printed func(line string)) *Trainer {
	ctx, stop := context.WithCancel(context.Background())
	t := &Trainer{
		program: program, start: start, printed: printed, stop: stop, stopped: make(chan struct{}), again: make(chan struct{}, 1),
		health: Health{LastLines: []string{}}, delay: firstDelay, hopeful: true, changed: make(chan struct{}),
	}
	go func() {
		defer close(t.stopped)
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-t.again:
			case <-time.After(t.runOnce(ctx)):
			}
		}
		t.update(func() { t.hopeful, t.health.Problem = false, "the trainer was stopped" })
	}()
	return t
}

func (t *Trainer) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	close(t.changed)
	t.changed = make(chan struct{})
}

// runOnce returns the delay before the next start.
func (t *Trainer) runOnce(ctx context.Context) (delay time.Duration) {
	var program Program
	var p *process
	t.update(func() {
		program, p = t.program, launch(t.program, t.printed)
		t.current = p
	})
	count, err := p.prepare(ctx, program, t.start)
	wasReady := err == nil
	if wasReady {
		t.update(func() { t.health.Ready, t.health.Count, t.health.Starts = true, count, t.health.Starts+1 })
		select {
		case <-p.life.Done():
		case <-ctx.Done():
		}
	}
	err = p.stop(err)
	t.update(func() {
		t.current, t.health.Ready = nil, false
		if t.hopeful = errors.Is(err, errRestart); t.hopeful {
			return
		}
		t.health.Problem, t.health.LastLines = err.Error(), p.output.last()
		t.health.Restarts++
		delay, t.delay = t.delay, min(2*t.delay, longestDelay)
		t.hopeful = wasReady && delay <= worthWaiting
	})
	return delay
}

// await returns the running process. It waits for one that is starting, unless the last start failed.
func (t *Trainer) await(ctx context.Context) (*process, error) {
	for {
		t.mu.Lock()
		p, hopeful, health, changed := t.current, t.hopeful, t.health, t.changed
		t.mu.Unlock()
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
func (t *Trainer) Await(ctx context.Context) error {
	_, err := t.await(ctx)
	if err != nil && ctx.Err() == nil {
		return t.Health().Err()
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
func (t *Trainer) Health() Health {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.health
}

// Restart starts a program in place of the present one, at once.
func (t *Trainer) Restart(program Program) {
	t.update(func() {
		t.program, t.delay, t.hopeful = program, firstDelay, true
		if t.current != nil {
			t.current.end(errRestart)
			return
		}
		select {
		case t.again <- struct{}{}:
		default:
		}
	})
}

// Close returns once the program has ended.
func (t *Trainer) Close() {
	t.stop()
	<-t.stopped
}
