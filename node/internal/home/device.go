package home

import (
	"fmt"

	"consilium/model/external"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// Offloads reports whether the site names a trainer, in a study whose built-in model can use one.
func (h *Home) Offloads() bool {
	return h.Settings.Trainer != nil && h.Trains() && task.Can[task.Offloader](tasks.For(h.Founding))
}

// SuperviseDevice starts the trainer of a site that Offloads.
func (h *Home) SuperviseDevice(printed func(line string)) *external.Device {
	return external.SuperviseDevice(h.Program(), printed)
}

// DescribeDevice says what that trainer does, given what it runs on.
func (h *Home) DescribeDevice(hardware string) string {
	return fmt.Sprintf("runs on %s, and %s", hardware, tasks.For(h.Founding).(task.Offloader).Offloads())
}
