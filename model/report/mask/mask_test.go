package mask

import (
	"image"
	"reflect"
	"strings"
	"testing"

	"consilium/model/data"
)

// In each, the part in brackets must go, and nothing else.
var identifying = map[string][]string{
	Date: {
		"Compared with [12/03/2021].", "Since [2021-03-12], stable.", "On [3.12.21] it was clear.", "As on [March 12, 2021].", "As on [12th of March 2021].",
		"Prior: [12-MAR-21].", "Seen in [Sept. 2019] too.", "New since [May 5].", "Stable since [2019].", "Called at [14:32].", "From [03/2020].", "[12Mar2021]: clear.",
	},
	Number: {
		"Work code [4 8 1 5 1 6]. Clear.", "MRN [0048151].", "Call [(555) 010-4477] now.", "Call [+44 20 7946 0018].", "Accession [XR21A00481].",
		"No. [123-45-6789].", "ID [４８１５１６].", "Code [481\u00a0516].", "Code [481516] mm.",
	},
	Address: {
		"Lives at [12 Elm Street, Old Town]. Clear.", "[221B NORTH MILL ROAD].", "Write to [x.ray@example.org].", "See [https://example.org/a?b=1].",
		"[Hauptstraße 5].", "At [AB1 2CD].", "[P.O. Box 12].",
	},
	Signature: {
		"Clear. [Electronically signed by Dr. A. B. Sample on 1/2/21 at 3:04]. No effusion.", "Clear.\r\n[Dictated by:\r\nSample, Ann]\r\nNo effusion.",
		"CLEAR. [REPORTED BY ANN SAMPLE]", "It was [reviewed by Ann Sample].", "Clear.\n[Reporting radiologist: ann sample]\n", "[Signed: A. Sample]",
		"Date: today  [Radiologist: Ann Sample]", "Date: today [Radiologist: Ann Sample]", "CLEAR  [REPORTED BY ANN SAMPLE]", "CLEAR [REPORTED BY ANN SAMPLE]",
	},
	Name: {
		"Told [Dr. Ångström] of it.", "Told [Dr A. van der Sample].", "Clear.\n[Ann B. Sample, MD]", "[Mrs O'Sample] has a cough.", "[Patient name: SAMPLE, Ann]\nClear.",
		"Ward B  [Patient name: Ann Sample]", "Ward B, [patient: Ann Sample]", "[Patient name: ann sample]  Effusion.", "[Surname: sample]\nEffusion.",
		"TOLD [DR SAMPLE] OF THE MASS.", "[MRS ANN SAMPLE] HAS A COUGH.", "Told [dr. Sample].", "told [dr sample] at once", "Told [Dr.\r\nSample] of it.",
	},
}

func TestWhatIdentifiesIsMasked(t *testing.T) {
	for kind, reports := range identifying {
		for _, report := range reports {
			before, rest, _ := strings.Cut(report, "[")
			secret, after, _ := strings.Cut(rest, "]")
			if got, passages := Apply(before + secret + after); got != before+Mark+after || !reflect.DeepEqual(passages, []Passage{{kind, secret}}) {
				t.Errorf("%q becomes %q, with %q", report, got, passages)
			}
		}
	}
}

func TestClinicalTextStays(t *testing.T) {
	for _, report := range []string{
		"A 1.2 x 3.4 x 10.5 cm mass, once 10.5-12.5 cm or 12x15x20mm.", "Fractures of the 5th, 6th and 7th ribs, and at T10-T11-T12 and L4/5.",
		"1. Clear lungs. 2. No effusion.", "These 2 may be nodules, as verified by CT.", "2 VIEW CHEST CT AND MR ANGIOGRAM. ST ELEVATION.",
		"A 72-year-old with COVID-19.", "The ratio is 14.5/31.", "Drain in place. 2 tubes in place. Decreased 2 cm.", "The XXXX are clear.", "",
		"DR CHEST PA. MRS SHOWS A PEAK. MS PLAQUES ON MR. EDEMA.", "NODULES, AS VERIFIED BY CT.", "PAIN REPORTED BY THE PATIENT.", "Told the physician: tension pneumothorax.",
	} {
		if got, _ := Apply(report); got != report {
			t.Errorf("%q becomes %q", report, got)
		}
	}
}

func TestASummaryCountsPassages(t *testing.T) {
	reports, set := []string{"Since 2019 and 2020.", " ", "Clear.", "MRN 481516, 2020."}, data.NewSet(data.Options{Size: 8, Channels: 1, Classes: []string{"a"}})
	for range reports {
		set.Add("", 0, image.NewGray(image.Rect(0, 0, 8, 8)))
	}
	want := Summary{3, 2, []Count{{Date, "2020", 2}, {Date, "2019", 1}, {Number, "481516", 1}}}
	if got := Summarise(set.WithReports(func(i int) string { return reports[i] })); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func FuzzApply(f *testing.F) {
	for _, reports := range identifying {
		f.Add(strings.Join(reports, " "))
	}
	f.Fuzz(func(t *testing.T, report string) {
		masked, passages := Apply(report)
		length := len(masked)
		for _, p := range passages {
			length += len(p.Text) - len(Mark)
		}
		if length != len(report) {
			t.Errorf("%q and %q do not make up %q", masked, passages, report)
		}
	})
}
