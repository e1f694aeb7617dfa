package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"consilium/model/device"
)

// ErrOwnModel is of a trainer that was asked to run a built-in model.
var ErrOwnModel = errors.New("the trainer has a model of its own, and runs no built-in one")

// A NoModelError is of a trainer that was asked for a model of its own.
type NoModelError struct{ Device string }

func (NoModelError) Error() string {
	return "the trainer runs the built-in models, and has no model of its own; choose one of those as model.name, or name another trainer"
}

// hardware is what a trainer of built-in models says of itself.
type hardware struct {
	Device    string `json:"device"`
	Precision string `json:"precision"`
}

func (h hardware) String() string { return fmt.Sprintf("%.80s in %s", h.Device, h.Precision) }

// A Device is a Supervisor of a trainer that runs the node's own networks.
type Device struct{ *Supervisor }

// SuperviseDevice starts such a trainer. printed, if not nil, gets each line that it prints.
func SuperviseDevice(program Program, printed func(line string)) *Device {
	return &Device{Supervise(program, nil, printed)}
}

// TryDevice runs such a trainer just long enough to learn what it runs on.
func TryDevice(ctx context.Context, program Program) (string, error) {
	d := SuperviseDevice(program, nil)
	defer d.Close()
	if err := d.Await(ctx); err != nil && !d.Health().Unused {
		return "", err
	} else if err != nil {
		return "", ErrOwnModel
	}
	return d.Health().Device, nil
}

func (p *process) greetDevice(ctx context.Context, program Program) error {
	var answer struct {
		hardware
		Protocol int `json:"protocol"`
	}
	hello := program.hello()
	hello["built_in"] = true
	_, err := p.call(ctx, program.patience(), request{ask: "describe", with: hello, answer: &answer})
	switch p.hardware = answer.hardware; {
	case err != nil:
		return err
	case answer.Device == "":
		return ErrOwnModel
	case !slices.Contains(device.Precisions, answer.Precision):
		return fmt.Errorf("%w: its precision is %.20q, and none of %q", errProtocol, answer.Precision, device.Precisions)
	}
	return checkProtocol(answer.Protocol)
}

// Within gives the device to work that can bear only so long a silence. It is nil for a nil one.
func (d *Device) Within(limit time.Duration) device.Device {
	if d == nil {
		return nil
	}
	return link{supervisor: d.Supervisor, limit: limit}
}

// A link is a device.Device, and with its process a device.Link.
type link struct {
	supervisor *Supervisor
	limit      time.Duration
	process    *process
}

func (l link) Connect(ctx context.Context) (_ device.Link, err error) {
	starting, cancel := context.WithTimeout(ctx, l.supervisor.patience(l.limit))
	defer cancel()
	l.process, err = l.supervisor.await(starting)
	return l, failed(ctx, err)
}

func (l link) Precision() string { return l.process.hardware.Precision }

func (l link) Ask(ctx context.Context, ask string, with any, payload []byte, answer any) ([]byte, error) {
	if len(payload) > math.MaxInt32 {
		return nil, l.Refuse(fmt.Errorf("the trainer cannot be sent %d bytes at once; lower train.batch", len(payload)))
	}
	raw, err := l.process.call(ctx, l.supervisor.patience(l.limit), request{ask: ask, with: with, payload: payload, answer: answer})
	return raw, failed(ctx, err)
}

func (l link) Refuse(why error) error {
	return fmt.Errorf("%w: %w", device.ErrFailed, l.process.stop(why))
}

func (l link) Accept(images int) { l.supervisor.worked(images) }

func failed(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("%w: %w", device.ErrFailed, err))
}
