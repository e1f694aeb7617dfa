//go:build unix

package external

import (
	"errors"
	"testing"

	"consilium/model/device"
)

func TestATrainerWithAModelOfItsOwnIsNoDeviceAndNoFailure(t *testing.T) {
	d := SuperviseDevice(Program{Command: []string{goTrainer}}, nil)
	defer d.Close()
	if _, err := d.Within(0).Connect(t.Context()); !errors.Is(err, device.ErrFailed) {
		t.Errorf("it connects with %v", err)
	}
	if health := d.Health(); !health.Unused || health.Restarts > 0 {
		t.Errorf("its health is %+v", health)
	}
	if _, err := TryDevice(t.Context(), Program{Command: []string{goTrainer}}); !errors.Is(err, ErrOwnModel) {
		t.Errorf("a try gives %v", err)
	}
}
