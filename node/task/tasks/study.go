package tasks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"consilium/model"
	"consilium/model/lineage"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/census"
	"consilium/node/task/keys"
)

// ofStudy is the kind that study.kind makes of a model's.
func ofStudy(s *charter.Settings, kind task.Kind) task.Kind {
	switch s.StudyKind() {
	case charter.Census:
		return census.Kind
	case charter.Evaluate:
		return kind.Evaluating()
	}
	return kind
}

// Exact is a charter's task without its privacy, for scores that stay at the site.
func Exact(c *charter.Charter) task.Task {
	exact := *c
	exact.Privacy = charter.Privacy{}
	return For(&exact)
}

// EvaluatedClasses gives the settings of an evaluation what its file says, and returns the file's classes. For another study they are nil.
func EvaluatedClasses(s *charter.Settings) (classes []string, err error) {
	files := s.InitFiles()
	if s.StudyKind() != charter.Evaluate || len(files) != 1 {
		return nil, nil
	}
	file, err := lineage.Read(files[0])
	if err != nil {
		return nil, err
	}
	s.Model.Name = cmp.Or(file.Architecture, s.Model.Name) // the task says what is wrong with a file that names none
	if err := kindFor(s).CheckSettings(s); kindFor(s).Describe == nil {
		return nil, err
	}
	return kindFor(s).Describe(s, files[0])
}

// adaptToEvaluated refuses the keys that would change the model, or how it sees an image.
func adaptToEvaluated(s *charter.Settings, chosen keys.Chosen) error {
	for _, key := range slices.Sorted(maps.Keys(chosen)) {
		if table, _, _ := strings.Cut(key, "."); key != "model.init" && !slices.Contains([]string{"study", "seed", "exchange", "privacy"}, table) {
			return fmt.Errorf("%s has no effect on an evaluation, which scores the model as its file has it; leave it out", key)
		}
	}
	_, err := EvaluatedClasses(s)
	return err
}

// classesFor returns the classes of a new charter. Those of an evaluation are its file's, which any that are given must match.
func classesFor(s *charter.Settings, given []string) ([]string, error) {
	own, err := EvaluatedClasses(s)
	if err != nil || own == nil {
		return given, err
	}
	if err := (model.Spec{Classes: own}).CheckClasses(given); err != nil && len(given) > 0 {
		return nil, fmt.Errorf("weights %s: %w, or leave out --classes", s.Model.Init, err)
	}
	return own, nil
}
