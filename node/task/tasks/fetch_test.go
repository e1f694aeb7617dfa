package tasks

import (
	"testing"

	"consilium/model"
	"consilium/node/task"
)

func TestEachModelIsFetchedAtASizeThatItTakes(t *testing.T) {
	for _, info := range model.Catalogue() {
		s, _, err := ToFetch(info.Name)
		if err == nil {
			err = task.SpecForSettings(&s).Check()
		}
		if err != nil {
			t.Errorf("%s: %v", info.Name, err)
		}
	}
}
