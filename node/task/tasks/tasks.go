// Package tasks is the one list of tasks.
package tasks

import (
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/classify"
	"consilium/node/task/external"
	"consilium/node/task/report"
)

// byName has each task under the model.name that chooses it. Any other name is a classifier's architecture.
var byName = map[string]func(*charter.Charter) task.Task{
	external.Name: external.New,
	report.Name:   report.New,
}

// For returns a charter's task.
func For(c *charter.Charter) task.Task {
	if newTask, listed := byName[c.Model.Name]; listed {
		return newTask(c)
	}
	return classify.New(c)
}

// ForSettings returns the task of a charter that is yet to be written.
func ForSettings(s charter.Settings, classes ...string) task.Task {
	return For(&charter.Charter{Settings: s, Classes: classes})
}
