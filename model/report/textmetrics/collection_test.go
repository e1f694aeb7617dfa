package textmetrics

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"maps"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v within %v", what, got, want, tolerance)
	}
}

// collection gives the reports of some splits of the Indiana collection, and their MeSH headings.
func collection(t testing.TB, splits ...string) (reports []string, headings [][]string) {
	file, err := os.ReadFile("../../../../shared/data/chest-reports/reports.csv")
	if err != nil {
		t.Skip("this test needs the real reports in ../shared/data")
	}
	rows := must(csv.NewReader(bytes.NewReader(file)).ReadAll())
	for _, row := range rows[1:] {
		cell := func(column string) string { return row[slices.Index(rows[0], column)] }
		if slices.Contains(splits, cell("split")) {
			reports, headings = append(reports, cell("report")), append(headings, strings.Split(cell("problems"), ";"))
		}
	}
	return reports, headings
}

func TestScoresMatchPycocoevalcapAndNLTK(t *testing.T) {
	if exec.Command("python3", "-c", "import importlib.util as u; assert u.find_spec('pycocoevalcap') and u.find_spec('nltk')").Run() != nil {
		t.Skip("this test needs python3 with pycocoevalcap and nltk")
	}
	references, _ := collection(t, "test")
	others, _ := collection(t, "train")
	others = others[:len(references)]
	var short []string
	for i, report := range others {
		short = append(short, report[:min(len(report), i%90)])
	}
	cases := map[string][]string{"other reports": others, "short and empty": short, "constant": slices.Repeat([]string{ConstantReport}, len(references))}
	jobs := map[string]map[string][][]string{}
	for name, drafts := range cases {
		jobs[name] = map[string][][]string{}
		for i, draft := range drafts {
			jobs[name]["drafts"] = append(jobs[name]["drafts"], append([]string{}, words(draft)...))
			jobs[name]["references"] = append(jobs[name]["references"], words(references[i]))
		}
	}
	python := exec.CommandContext(t.Context(), "python3", "testdata/reference.py")
	python.Stdin, python.Stderr = bytes.NewReader(must(json.Marshal(jobs))), t.Output()
	var answers map[string]map[string]float64
	if err := json.Unmarshal(must(python.Output()), &answers); err != nil {
		t.Fatal(err)
	}
	for name, drafts := range cases {
		want, smoothed := answers[name], 0.0
		for i, draft := range drafts {
			smoothed += DefaultTerms().Reward(draft, references[i], Weights{BLEU: 1})
		}
		s := must(DefaultTerms().Tally(drafts, references, 1)).Comparison().Model
		for key, got := range map[string]float64{
			"bleu1": s.BLEU1, "bleu2": s.BLEU2, "bleu3": s.BLEU3, "bleu4": s.BLEU4, "rouge_l": s.RougeL,
			"meteor": s.Meteor, "smoothed_bleu": smoothed / float64(len(drafts)),
		} {
			near(t, name+": "+key, got, want[key], 1e-5)
			t.Logf("%s: %s differs by %.1g", name, key, got-want[key])
		}
	}
}

// meshHeadings are the collection's headings for each default finding. The manifest keeps no
// qualifiers, so a part of the body such as "Lung" stands for more than the finding does.
var meshHeadings = map[string][]string{
	"airspace disease":    {"Airspace Disease", "Consolidation", "Infiltrate", "Pneumonia"},
	"aortic disease":      {"Aorta", "Aorta, Thoracic", "Atherosclerosis", "Aortic Aneurysm"},
	"atelectasis":         {"Pulmonary Atelectasis"},
	"cardiomegaly":        {"Cardiomegaly", "Cardiac Shadow"},
	"device":              {"Catheters, Indwelling", "Surgical Instruments", "Implanted Medical Device", "Medical Device", "Stents", "Tube, Inserted"},
	"diaphragm contour":   {"Diaphragm", "Diaphragmatic Eventration"},
	"edema":               {"Pulmonary Edema", "Pulmonary Congestion"},
	"effusion":            {"Pleural Effusion"},
	"fracture":            {"Fractures, Bone"},
	"granuloma":           {"Calcified Granuloma", "Granuloma", "Granulomatous Disease"},
	"hiatal hernia":       {"Hernia, Hiatal"},
	"nodule":              {"Nodule", "Mass"},
	"opacity":             {"Opacity"},
	"pneumothorax":        {"Pneumothorax"},
	"scarring":            {"Cicatrix", "Pulmonary Fibrosis"},
	"scoliosis":           {"Scoliosis"},
	"spinal degeneration": {"Spine", "Thoracic Vertebrae", "Lumbar Vertebrae", "Spondylosis", "Osteophyte"},
	"emphysema":           {"Emphysema", "Pulmonary Emphysema", "Pulmonary Disease, Chronic Obstructive", "Lung, Hyperlucent"},
	"low lung volumes":    {"Lung"},
}

// With -v, this prints the table in docs/report-scores.md.
func TestDefaultTermsAgreeWithMeSH(t *testing.T) {
	reports, headings := collection(t, "val", "test")
	names := slices.Sorted(maps.Keys(meshHeadings))
	if !slices.Equal(names, DefaultTerms().findings) {
		t.Fatalf("headings are given for %q, but the findings are %q", names, DefaultTerms().findings)
	}
	const micro = "micro"
	read, coded, both := map[string]float64{}, map[string]float64{}, map[string]float64{}
	count := func(counts map[string]float64, name string, holds bool) {
		if holds {
			counts[name]++
			counts[micro]++
		}
	}
	for i, report := range reports {
		found := DefaultTerms().Findings(report)
		for name, wanted := range meshHeadings {
			isRead := slices.Contains(found, name)
			isCoded := slices.ContainsFunc(headings[i], func(heading string) bool { return slices.Contains(wanted, heading) })
			count(read, name, isRead)
			count(coded, name, isCoded)
			count(both, name, isRead && isCoded)
		}
	}
	f1 := func(name string) float64 { return share(2*both[name], read[name]+coded[name]) }
	for _, name := range append(names, micro) {
		t.Logf("| %s | %.0f | %.0f | %.2f | %.2f | %.2f |",
			name, coded[name], read[name], share(both[name], read[name]), share(both[name], coded[name]), f1(name))
	}
	if f1(micro) < 0.8 {
		t.Errorf("micro F1 on %d reports is %.3f, want at least 0.8", len(reports), f1(micro))
	}
}

func TestConstantReportIsAStrongControl(t *testing.T) {
	for _, split := range []string{"train", "val", "test"} {
		references, _ := collection(t, split)
		c := must(DefaultTerms().Tally(make([]string, len(references)), references, 1)).Comparison()
		t.Logf("%s, %d reports: %+.3v", split, c.Count, c.Constant)
		// What a plain normal report scores on the test split.
		if c.Constant.BLEU4 < 0.157 || c.Constant.RougeL < 0.351 || c.Constant.FindingF1 != 0 {
			t.Errorf("the constant report scores %+v on %s", c.Constant, split)
		}
	}
}

func BenchmarkReward(b *testing.B) {
	reports, _ := collection(b, "val")
	for i := 0; b.Loop(); i++ {
		DefaultTerms().Reward(reports[i%len(reports)], reports[(i+1)%len(reports)], DefaultWeights())
	}
}
