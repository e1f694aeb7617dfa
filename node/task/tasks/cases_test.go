package tasks

import (
	"strings"
	"testing"

	"consilium/model"
	"consilium/model/data"
	"consilium/node/charter"
)

func TestAStudyFromAModelOfCasesIsOfCases(t *testing.T) {
	weights := "model.init=" + export(t, model.Spec{Name: "cnn", Norm: "group", Unit: data.CaseUnit}, false)
	if s, err := adapted(t, weights); err != nil || s.Data.Unit != data.CaseUnit || s.Train.Batch != 4 || s.Model.Norm != "group" {
		t.Errorf("got %+v, %v", s, err)
	}
	if s, err := adapted(t, weights, "data.unit=image"); err != nil || s.Data.Unit != "" || s.Train.Batch != 32 {
		t.Errorf("with images chosen, got %+v, %v", s, err)
	}
}

func TestAnEditedCharterCannotGiveCasesToAnotherTask(t *testing.T) {
	s := configured(t, "model.name=vit_gpt2", "data.test=0.2")
	s.Data.Unit = data.CaseUnit
	if err := check(&charter.Charter{Settings: *s}); err == nil || !strings.Contains(err.Error(), "data.unit has no effect on vit_gpt2") {
		t.Errorf("got %v", err)
	}
}
