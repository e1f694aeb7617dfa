package home

import (
	"os"
	"path/filepath"
	"testing"

	"consilium/model/data"
)

func TestAPartWithNoDataRunsNoTrainer(t *testing.T) {
	own := Settings{Data: "scans", Trainer: new(TrainerSettings), Images: data.Arrangement{Layout: "patient/class"}, Role: Validate, PublishSiteResults: true}
	if s := (Part{Data: new(""), Trainer: new(TrainerSettings)}).over(own); s.Data != "" || s.Trainer != nil {
		t.Errorf("it brings %+v", s)
	}
	if s := (Part{}).over(own); s.Data != own.Data || s.Images.Layout != own.Images.Layout || s.Role != Validate || s.PublishSiteResults {
		t.Errorf("with no flag it brings %+v", s)
	}
	if s := (Part{Data: new("other")}).over(own); s.Images.Layout != "" {
		t.Errorf("other data has the layout %q", s.Images.Layout)
	}
}

func TestUploadsAreDroppedInALaterStudy(t *testing.T) {
	h := &Home{Dir: t.TempDir(), folder: "studies/later"}
	left := filepath.Join(h.Dir, uploadPrefix+"1")
	if err := os.WriteFile(left, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	h.DropUploads()
	if _, err := os.Stat(left); err == nil {
		t.Error("it is still there")
	}
}

func TestPatientsAreComparedAcrossWindowsByTheirNumber(t *testing.T) {
	then := &Patients{Tag: [32]byte{1}, ReadAs: "auto", Count: 40}
	for now, same := range map[Patients]bool{
		*then: true, {[32]byte{2}, "auto", 40}: false,
		{[32]byte{2}, "lung", 40}: true, {[32]byte{2}, "lung", 41}: false, {ReadAs: "trainer"}: true,
	} {
		if then.mayBe(now) != same {
			t.Errorf("%+v: want %v", now, same)
		}
	}
}
