package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"consilium/model/census"
	"consilium/model/external"
	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/node/charter"
)

// A stage is a site whose state a test sets. Whoever holds its lock freezes it.
type stage struct {
	Site
	sync.Mutex
	state dashboard
	// An upload's class is its content. That of "slow" is answered once slow is closed.
	slow, slowBegun, slowEnded chan struct{}
	uploads                    int
}

// training is the third round at north, one of four members.
func training() *stage {
	s := &stage{slow: make(chan struct{}), slowBegun: make(chan struct{}, 1), slowEnded: make(chan struct{}, 1)}
	d := &s.state
	d.Report = tested("benign", "malignant")
	for round := 1; round <= 3; round++ {
		v := d.Status.Test.Metrics
		v.MacroF1, v.Loss = 0.5+float64(round)/10, 9/float64(round)
		d.History = append(d.History, Round{Round: round, TrainLoss: 0.5, Validation: &v})
	}
	d.Status = Status{Name: "north", Study: "nodules", Kind: charter.Train, Running: true, Phase: "collecting", Round: 3, Rounds: 9, ChosenRound: 2, TrainCount: 5}
	d.Members, d.Settings = []string{"north", "east", "south", "west"}, map[string]string{"exchange.min_sites": "3"}
	d.BestRound, d.Trains, d.Explains = 2, true, true
	for _, name := range d.Members[1:] {
		d.Peers = append(d.Peers, Peer{Name: name, ID: name, Connected: true, TrainCount: 5})
	}
	d.Agenda = []Study{{Name: "nodules", Kind: charter.Train, State: Running}}
	return s
}

func finish(d *dashboard) {
	d.Status.Done, d.Status.Phase, d.Status.Test = true, "done", tested(d.Classes...).Status.Test
}

func (s *stage) set(change func(*dashboard)) {
	s.Lock()
	defer s.Unlock()
	change(&s.state)
}

func (s *stage) now() (d dashboard) {
	s.set(func(state *dashboard) { d = *state })
	return d
}

func (s *stage) Status(context.Context) (Status, error)       { return s.now().Status, nil }
func (s *stage) Peers(context.Context) ([]Peer, error)        { return s.now().Peers, nil }
func (s *stage) History(context.Context) ([]Round, error)     { return s.now().History, nil }
func (s *stage) Motions(context.Context) ([]Motion, error)    { return s.now().Motions, nil }
func (s *stage) Studies(context.Context) ([]Study, error)     { return s.now().Agenda, nil }
func (s *stage) ModelCard(context.Context) (ModelCard, error) { return s.now().ModelCard, nil }
func (s *stage) Evidence(context.Context) ([]Probed, error)   { return s.now().Evidence, nil }

func (*stage) Export(_ context.Context, round string, force bool, w io.Writer) error {
	_, err := fmt.Fprintf(w, "the %s model, forced: %t", round, force)
	return err
}

func (s *stage) Explain(_ context.Context, file io.Reader) (HeatMap, error) {
	class, err := io.ReadAll(file)
	if s.set(func(*dashboard) { s.uploads++ }); len(class) == 0 {
		return HeatMap{}, errors.New("that file gives no image")
	}
	if string(class) == "slow" {
		s.slowBegun <- struct{}{}
		<-s.slow
		s.slowEnded <- struct{}{}
	}
	return HeatMap{Class: string(class), Probability: 0.25}, err
}

func private(unit string) func(*dashboard) {
	return func(d *dashboard) {
		d.Status.Spending = Spending{new(1.0), &Budget{Epsilon: 2, Unit: unit}}
		d.History[0].Validation.Noise, d.History[2].Validation.Noise = 100, 3
	}
}

func findings(d *dashboard) {
	detections := metrics.Detections{Findings: d.Classes, Thresholds: []float64{0.5, 0.5}}
	for i := range 20 {
		detections.Marks = append(detections.Marks, []int8{int8(i % 2), int8(i / 10)})
		detections.Probabilities = append(detections.Probabilities, []float64{0.2 + float64(i%2)/2, float64(i) / 20})
		detections.Units = append(detections.Units, []int{i})
	}
	finish(d)
	d.Status.Test, d.Trains, d.ROC = new(detections.Result()), false, nil
	d.Settings["task"], d.Detectors = charter.Multilabel, []head.Detector{{Threshold: 0.5}, {Threshold: 0.1}}
}

func counted(d *dashboard) {
	count := census.Count{Images: new(int64(1200)), Patients: new(int64(300))}
	totals := census.Totals{Images: 1200, Patients: 300, Classes: map[string]census.Count{"nodule": count, "rare": {}}}
	d.Status.Kind, d.Status.Done, d.Status.Census = charter.Census, true, &census.Report{Sites: d.Members, Totals: totals, Here: &totals}
	d.Trains, d.Explains = false, false
}

func TestTheDashboardSuitsEachStudy(t *testing.T) {
	for name, c := range map[string]struct {
		change      func(*dashboard)
		has, hasNot []string
	}{
		"training": {func(*dashboard) {}, []string{"1 more can be lost", "so far round 2", "Round 3: macro-F1 0.800", "<th>2, best</th>", "<td>9.000</td>"}, []string{"Test result", "Download"}},
		"finished": {finish, []string{"On 240 test images", "Download the report", "Download the model", "Calibration: how", "Validation of round 3"}, nil},
		"failed":   {func(d *dashboard) { finish(d); d.FailedChecks = []string{"It guesses."} }, []string{"Download the report", "failed its checks"}, []string{"Download the model"}},
		"census":   {counted, []string{"<th>nodule</th><td>1,200</td>", "under 10", "images here", "Download the report"}, []string{"alidation", "model", "rounds"}},
		"evaluation": {
			func(d *dashboard) {
				finish(d)
				d.Status.Kind, d.Status.OwnTest, d.Trains = charter.Evaluate, d.Status.Test, false
			},
			[]string{"that it has not seen", "At this site alone"}, []string{"alidation", "Download the model", "failed"},
		},
		"findings": {findings, []string{"average precision", "On 20 test images", "<th>calibration error</th>"}, []string{"true \\ called"}},
		"cases":    {func(d *dashboard) { finish(d); d.Settings["data.unit"] = "case" }, []string{"On 240 test cases"}, nil},
		"trainer": {
			func(d *dashboard) {
				d.Status.Test = &metrics.Result{Metrics: metrics.Metrics{Count: 7, Means: map[string]float64{"error": 0.00042}}}
				d.History, d.ROC = []Round{{Round: 1, Validation: &d.Status.Test.Metrics}}, nil
			},
			[]string{"On 7 test cases", "Round 1: error 0.00042"}, []string{"accuracy"},
		},
		"private by image":   {private("image"), []string{"for each image", "240 images, noised", "Each image counts once", "1 of the 3 rounds are hidden"}, []string{"patient", "Round 1: macro"}},
		"private by patient": {private("patient"), []string{"for each patient", "240 patients, noised", "count of patients"}, []string{"240 images"}},
		"one is overdue":     {func(d *dashboard) { d.Peers[0].Overdue = true }, []string{"3 of 4 members are heard. No more can be lost", "not heard"}, nil},
		"one has no data":    {func(d *dashboard) { d.Peers[0].TrainCount = 0 }, []string{"No more can be lost, as a sum needs 3 sites with data"}, nil},
		"no quorum":          {func(d *dashboard) { d.Peers = d.Peers[:1] }, []string{"That is too few, as a decision needs 3"}, nil},
		"earlier":            {func(d *dashboard) { d.Status.Running = false }, []string{"an earlier study"}, []string{"connected", "can be lost"}},
	} {
		site := training()
		site.set(c.change)
		var page strings.Builder
		if err := pages().ExecuteTemplate(&page, "live", site.now()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		for _, want := range c.has {
			if !strings.Contains(page.String(), want) {
				t.Errorf("%s: the page lacks %q", name, want)
			}
		}
		for _, never := range append(c.hasNot, "NaN", "ZgotmplZ") {
			if strings.Contains(page.String(), never) {
				t.Errorf("%s: the page has %q", name, never)
			}
		}
	}
}

func TestWhatAViewerMayTakeAway(t *testing.T) {
	site := training()
	d := serve(t, site, filepath.Join(t.TempDir(), "admin.json"))
	get := func(path string) (int, string) {
		return request(t, d, http.MethodGet, "/dashboard/"+path, nil, "Authorization", "Bearer "+viewersToken(t, d))
	}
	if status, text := get("model"); status != http.StatusUnprocessableEntity {
		t.Errorf("an unfinished run gives %q", text)
	}
	site.set(finish)
	if _, text := get("model?force=true&round=1"); text != "the best model, forced: false" {
		t.Errorf("a finished run gives %q", text)
	}
	site.set(func(d *dashboard) {
		d.FailedChecks, d.Status.Notices, d.Evidence = []string{"It guesses."}, []string{"Lovelace"}, []Probed{{Name: "Lovelace.png"}}
		d.Status.Trainer = &external.Health{Problem: "Lovelace"}
	})
	if status, text := get("model"); status != http.StatusUnprocessableEntity {
		t.Errorf("a model that failed its checks gives %q", text)
	}
	if _, text := get("report"); !strings.HasPrefix(text, ReportStart) || strings.Contains(text, "Lovelace") || strings.Contains(text, "data:image") {
		t.Errorf("the report is %s", text)
	}
}

func TestAFindingUnderItsThresholdIsNotNamed(t *testing.T) {
	site := training()
	site.set(findings)
	d := serve(t, site, filepath.Join(t.TempDir(), "admin.json"))
	for finding, want := range map[string]string{"benign": "It does not name that finding", "malignant": "It names that finding"} {
		if _, text := request(t, d, http.MethodPost, "/dashboard/explain", strings.NewReader(finding), "Authorization", "Bearer "+d.Token); !strings.Contains(text, want) {
			t.Errorf("%s gives %s", finding, text)
		}
	}
}

func TestNamesStayOneWordInACommand(t *testing.T) {
	for name, want := range map[string]string{"St Mary; east": `'St Mary; east'`, "$(x)": `\$\(x\)`, "-north": "-- -north", "north": "north"} {
		if got := Command("members", "remove", name); got != "consilium members remove "+want {
			t.Errorf("%q gives %s", name, got)
		}
	}
}
