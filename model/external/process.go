package external

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// grace is a trainer's time to end by itself once its socket has closed.
const grace = 2 * time.Second

// A process is one run of a trainer. One goroutine calls it at a time.
type process struct {
	output   *output
	outgoing chan frame
	incoming chan reply
	lastID   int
	// As it said when greeted.
	predicts bool
	hardware hardware

	life context.Context //nolint:containedctx // its cause is why the process ended
	end  context.CancelCauseFunc
	gone chan struct{} // closed once nothing of it runs
}

type reply struct {
	frame
	envelope
}

// launch starts the program, and leaves a failure to the first call.
func launch(program Program, printed func(line string)) *process {
	p := &process{output: &output{printed: printed}, outgoing: make(chan frame, 2), incoming: make(chan reply), gone: make(chan struct{})}
	p.life, p.end = context.WithCancelCause(context.Background())
	go func() {
		// Linux tells a child of the death of the thread that started it, so that thread must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.gone)
		p.end(p.run(program))
	}()
	return p
}

func (p *process) run(program Program) error {
	if len(program.Command) == 0 {
		return errors.New(`this site has no trainer; name one with 'consilium init --trainer "COMMAND"', or under [trainer] in site.toml`)
	}
	dir, err := os.MkdirTemp("", "consilium") // which only the owner can enter
	if err != nil {
		return fmt.Errorf("the trainer's socket cannot be made (%w); set TMPDIR to a folder that can be written", err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it holds only the socket
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	if err != nil {
		return fmt.Errorf("the trainer's socket cannot be made (%w); set TMPDIR to a short path", err)
	}
	defer listener.Close() //nolint:errcheck // nothing is lost

	cmd := exec.Command(program.Command[0], program.Command[1:]...) //nolint:gosec // the site's own setting
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = program.Dir, p.output, p.output, grace/4
	cmd.Env = append(append(cmd.Environ(), "PYTHONUNBUFFERED=1", socketEnv+"="+listener.Addr().String()), program.Env...)
	tieToNode(cmd)
	if err := cmd.Start(); errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("the trainer cannot be started (%w); check its command, and give the program's whole path, as a service has a PATH of its own", err)
	} else if err != nil {
		return fmt.Errorf("the trainer cannot be started (%w); check its command", err)
	}
	exited, hungUp := make(chan struct{}), make(chan error, 1)
	go func() {
		_ = cmd.Wait() // ProcessState tells
		close(exited)
	}()
	go func() { hungUp <- p.converse(listener, dir) }()
	defer func() {
		killAll(cmd.Process)
		<-exited
		p.output.flush()
	}()
	select {
	case <-exited:
	case <-p.life.Done():
	case err = <-hungUp:
	}
	if errors.Is(err, errProtocol) {
		return err
	}
	select {
	case <-exited:
		return fmt.Errorf("the trainer ended (%v)", cmd.ProcessState)
	case <-time.After(grace):
		return errors.New("the trainer closed its socket")
	}
}

// converse carries frames until either side hangs up.
func (p *process) converse(listener net.Listener, dir string) error {
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	// Nothing else is to connect, and a node that is killed leaves nothing behind.
	_, _ = listener.Close(), os.RemoveAll(dir)
	context.AfterFunc(p.life, func() { _ = conn.Close() })
	go func() {
		for {
			select {
			case f := <-p.outgoing:
				_ = f.writeTo(conn) // the reader meets the same failure
			case <-p.life.Done():
				return
			}
		}
	}()
	for {
		f, e, err := readFrame(conn)
		if err != nil {
			return err
		}
		select {
		case p.incoming <- reply{f, e}:
		case <-p.life.Done():
			return nil
		}
	}
}

// stop ends the process, and returns the first cause of its end.
func (p *process) stop(cause error) error {
	p.end(cause)
	<-p.gone
	return context.Cause(p.life)
}

// A request is one thing to ask. Its reply's JSON goes into answer, if there is one.
type request struct {
	ask      string
	with     any
	payload  []byte
	answer   any
	progress func(done float64)
}

// call returns the reply's payload. Any failure but that of ctx ends the process.
func (p *process) call(ctx context.Context, patience time.Duration, r request) ([]byte, error) {
	p.lastID++
	encoded, err := json.Marshal(envelope{ID: p.lastID, Ask: r.ask, With: r.with})
	if err != nil {
		return nil, err
	}
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for unsent := p.outgoing; ; silence.Reset(patience) {
		select {
		case unsent <- frame{encoded, r.payload}:
			unsent = nil
		case got := <-p.incoming:
			switch {
			case got.ID != p.lastID: // to a request that was called off
			case got.Progress == nil:
				if r.answer != nil {
					if err := json.Unmarshal(got.json, r.answer); err != nil {
						return nil, p.stop(fmt.Errorf("%w in its answer to %s: %w", errProtocol, r.ask, err))
					}
				}
				return got.payload, nil
			case r.progress != nil:
				r.progress(min(max(*got.Progress, 0), 1))
			}
		case <-silence.C:
			return nil, p.stop(fmt.Errorf("the trainer was asked to %s, and said nothing for %v; if it is only slow, have it report progress, "+
				"or raise both patience in site.toml and exchange.round_timeout", r.ask, patience))
		case <-p.life.Done():
			return nil, p.stop(nil)
		case <-ctx.Done():
			cancel, _ := json.Marshal(envelope{ID: p.lastID, Ask: "cancel"}) // these fields cannot fail
			select {
			case p.outgoing <- frame{json: cancel}:
			default: // it is not reading, and will be found hung
			}
			return nil, ctx.Err()
		}
	}
}
