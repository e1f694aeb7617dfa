// Package tasks is the one list of tasks, and all that needs the list: the keys that there are, and the checks of a charter.
package tasks

import (
	"slices"

	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/cases"
	"consilium/node/task/classify"
	"consilium/node/task/external"
	"consilium/node/task/multilabel"
	"consilium/node/task/report"
)

// List holds every task.
var List = []task.Kind{
	cases.Of(classify.Kind),
	multilabel.Of(cases.Of(classify.Kind)),
	report.Kind,
	external.Kind,
}

// KindOf returns the task that a model.name chooses. For a name that is none, that is the first, whose checks refuse it.
func KindOf(name string) task.Kind {
	return List[max(0, slices.IndexFunc(List, func(kind task.Kind) bool {
		return slices.ContainsFunc(kind.Models, func(m model.Info) bool { return m.Name == name })
	}))]
}

// Models lists the choices of model.name.
func Models() (models []model.Info) {
	for _, kind := range List {
		if kind.Task == "" {
			models = append(models, kind.Models...)
		}
	}
	return models
}

// kindFor returns the task that a charter's settings choose.
func kindFor(s *charter.Settings) task.Kind {
	kind := KindOf(s.Model.Name)
	for _, other := range List {
		if other.Task == s.Task && other.Models[0].Name == kind.Models[0].Name {
			kind = other
		}
	}
	return ofStudy(s, kind)
}

// For returns a charter's task.
func For(c *charter.Charter) task.Task { return kindFor(&c.Settings).New(c) }

// ForSettings returns the task of a charter that is yet to be written.
func ForSettings(s charter.Settings, classes ...string) task.Task {
	return For(&charter.Charter{Settings: s, Classes: classes})
}
