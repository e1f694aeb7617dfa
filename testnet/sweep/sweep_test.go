package sweep

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/task/tasks"
	"consilium/testnet"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return files
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func sweepOf(out string, change func(*testnet.Options), vary ...string) Options {
	return Options{Vary: vary, Seeds: 3, Out: out, Resolve: func(choices []Choice) (testnet.Options, error) {
		o := testnet.Options{Sites: 3, Split: "iid", Settings: testnet.Defaults()}
		for _, choice := range choices {
			if _, err := tasks.Set(&o.Settings, choice.String()); err != nil {
				return o, err
			}
		}
		if change != nil {
			change(&o)
		}
		return o, nil
	}}
}

// arithmetic stands in for the simulator: its accuracy is the density plus a hundredth of the seed.
func arithmetic(_ context.Context, o testnet.Options) (*testnet.Result, error) {
	density, seed := o.Settings.Exchange.Density, o.Settings.Seed
	test := metrics.Metrics{Accuracy: density + float64(seed)/100, AUC: 0.9, Count: 10, Classes: make([]metrics.ClassMetrics, 2)}
	if seed == 0 {
		test.AUC, test.MajorityAccuracy = 0, 1
	}
	return &testnet.Result{
		Format: runFormat, Setup: testnet.Setup{Seed: seed}, Test: metrics.Result{Metrics: test}, UpdateBytes: int(1e6 * density),
		Sites:   []testnet.Site{{BytesSent: 100}, {BytesSent: 300}},
		History: []admin.Round{{}, {Faithfulness: &density, Validation: &test}},
		Compare: map[string]metrics.Metrics{"alone": test},
	}, nil
}

const densities = "exchange.density=0.1,0.5"

func TestMeansAndIntervals(t *testing.T) {
	out := t.TempDir()
	s := must(run(t.Context(), sweepOf(out, nil, densities, "rounds=1,2"), arithmetic))
	if got := s.Points[1].Values; len(s.Points) != 4 || !maps.Equal(got, map[string]string{"exchange.density": "0.1", "rounds": "2"}) {
		t.Fatalf("%d points, and the second is %v", len(s.Points), got)
	}
	// From a table: Student's t is 4.303 at two degrees of freedom.
	e, margin := s.Points[2].Scores[federation][accuracy], 4.303*0.01/math.Sqrt(3)
	if e.N != 3 || math.Abs(e.Mean-0.51)+math.Abs(*e.Deviation-0.01)+math.Abs(e.Interval[0]-0.51+margin)+math.Abs(e.Interval[1]-0.51-margin) > 1e-5 {
		t.Errorf("got %+v, %v", e, *e.Interval)
	}
	if one := estimate([]float64{0.5}); one != (Estimate{N: 1, Mean: 0.5}) {
		t.Errorf("one seed gives %+v", one)
	}
	files := contents(t, out)
	for name, lines := range map[string][]string{
		summaryTable: {
			"exchange.density,rounds,model,metric,n,mean,sd,low,high\n", "\n0.5,1,alone,accuracy,3,0.51,0.01,0.4851", "\n0.5,1,federation,validation.accuracy,3,0.51,",
			"\n0.1,1,federation,auc,2,0.9,0,0.9,0.9\n", "\n0.1,2,federation,bytes_sent,3,200,", "\n0.5,2,federation,faithfulness,3,0.5,",
		},
		runsTable:            {"exchange.density,rounds,seed,model,metric,value\n", "\n0.5,2,2,federation,accuracy,0.52\n"},
		"plots/accuracy.svg": {">exchange.density=0.5, rounds=2<", ">alone<"},
		"plots/accuracy-against-update_bytes.svg": {">100 kB<", ">1 MB<"},
		"plots/accuracy-against-faithfulness.svg": {">4: exchange.density=0.5, rounds=2<"},
	} {
		for _, line := range lines {
			if !strings.Contains(files[name], line) {
				t.Errorf("%s lacks %q:\n%s", name, line, files[name])
			}
		}
	}
}

func TestDraftsStandBesideTheirControls(t *testing.T) {
	out := t.TempDir()
	summary := must(run(t.Context(), sweepOf(out, nil, "rounds=1"), func(ctx context.Context, o testnet.Options) (*testnet.Result, error) {
		r, err := arithmetic(ctx, o)
		r.Test.Reports = &metrics.Drafts{Count: 9, Model: metrics.TextScores{RougeL: 0.5}, Constant: metrics.TextScores{RougeL: 0.25}, Shuffled: metrics.TextScores{RougeL: 0.125}}
		r.Test.Means, r.History[1].Validation.Reports = map[string]float64{accuracy: 7}, r.Test.Reports
		return r, err
	}))
	files := contents(t, out)
	for _, row := range []string{
		"federation,reports.rouge_l,3,0.5,", "constant,reports.rouge_l,3,0.25,", "shuffled,validation.reports.rouge_l,3,0.125,", "federation,means.accuracy,3,7,",
	} {
		if !strings.Contains(files[summaryTable], row) {
			t.Errorf("the summary lacks %q", row)
		}
	}
	if got := strings.Join(summary.Leading()[:3], " "); got != "reports.finding_f1 reports.rouge_l accuracy" {
		t.Errorf("the leading metrics are %s", got)
	}
	if !strings.Contains(files["plots/reports.rouge_l.svg"], ">shuffled<") {
		t.Error("the plot lacks a control")
	}
}

func TestAnInterruptedSweepEndsAsAnUnbrokenOne(t *testing.T) {
	whole := t.TempDir()
	want := must(run(t.Context(), sweepOf(whole, nil, densities), arithmetic))
	for _, finished := range []int{0, 1, 5} {
		out, calls := t.TempDir(), 0
		ctx, interrupt := context.WithCancel(t.Context())
		counted := func(ctx context.Context, o testnet.Options) (*testnet.Result, error) {
			if calls++; calls == finished+1 {
				interrupt()
				return nil, ctx.Err()
			}
			return arithmetic(ctx, o)
		}
		if _, err := run(ctx, sweepOf(out, nil, densities), counted); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		got := must(run(t.Context(), sweepOf(out, nil, "exchange.density=0.1, 0.5"), counted))
		files, unbroken := contents(t, out), contents(t, whole)
		delete(files, planFile)
		delete(unbroken, planFile)
		if calls != 6+1 || !reflect.DeepEqual(got, want) || !maps.Equal(files, unbroken) {
			t.Errorf("after %d runs: %d calls, and the files %v", finished, calls, sortedKeys(files))
		}
	}
}

func TestAFailedRunIsTriedAgainAndSeedsCanBeAdded(t *testing.T) {
	o := sweepOf(t.TempDir(), nil, densities)
	s, err := run(t.Context(), o, func(ctx context.Context, o testnet.Options) (*testnet.Result, error) {
		if o.Settings.Exchange.Density == 0.1 {
			return nil, errors.New("no room")
		}
		return arithmetic(ctx, o)
	})
	refused(t, err, "3 of 6 runs failed")
	refused(t, err, "exchange.density=0.1, seed 2: no room")
	if len(s.Points[0].Seeds) != 0 || len(s.Points[1].Seeds) != 3 {
		t.Errorf("got %+v", s)
	}
	var tried []string
	o.Seeds = 4
	must(run(t.Context(), o, func(ctx context.Context, o testnet.Options) (*testnet.Result, error) {
		tried = append(tried, fmt.Sprint(o.Settings.Exchange.Density, o.Settings.Seed))
		return arithmetic(ctx, o)
	}))
	if want := []string{"0.1 0", "0.1 1", "0.1 2", "0.1 3", "0.5 3"}; !slices.Equal(tried, want) {
		t.Errorf("tried %q, want %q", tried, want)
	}
}

func TestAnotherSweepsFolderIsRefusedAndLeftAlone(t *testing.T) {
	out := t.TempDir()
	must(run(t.Context(), sweepOf(out, nil, densities), arithmetic))
	write(t, filepath.Join(out, "notes.txt"), "mine")
	before := contents(t, out)
	for want, o := range map[string]Options{
		"it varies " + densities:                  sweepOf(out, nil, "rounds=1,2,3"),
		`its exchange.density was "0.1", not "1"`: sweepOf(out, nil, "exchange.density=1,0.5"),
		"its seed was":                            sweepOf(out, func(o *testnet.Options) { o.Settings.Seed = 1 }, densities),
		"its --sites was":                         sweepOf(out, func(o *testnet.Options) { o.Sites = 4 }, densities),
		"its --compare was":                       sweepOf(out, func(o *testnet.Options) { o.Compare = []string{"dense"} }, densities),
		"its data was":                            sweepOf(out, func(o *testnet.Options) { o.Data = t.TempDir() }, densities),
	} {
		_, err := run(t.Context(), o, nil)
		refused(t, err, want)
	}
	if !maps.Equal(contents(t, out), before) {
		t.Error("the folder changed")
	}
	o := sweepOf(out, nil, "rounds=1")
	o.Force, o.Seeds = true, 1
	must(run(t.Context(), o, arithmetic))
	if after := contents(t, out); after["notes.txt"] != "mine" || len(contents(t, filepath.Join(out, runsDir))) != 1 {
		t.Errorf("--force leaves %v", sortedKeys(after))
	}
}

// A field that the plan forgets would let two different sweeps mix their runs.
func TestThePlanCoversEveryOption(t *testing.T) {
	described := must(newPlan(nil, must(sweepOf("", nil, "rounds=1").resolve()), "")).Points[0]
	known := []string{"arrangement", "settings", "out", "force", "watcher", "cache"}
	for key := range described {
		known = append(known, strings.ReplaceAll(key, "-", ""))
	}
	var o testnet.Options
	for _, field := range slices.Concat(reflect.VisibleFields(reflect.TypeOf(o)), reflect.VisibleFields(reflect.TypeOf(o.Arrangement))) {
		if field.IsExported() && !slices.Contains(known, strings.ToLower(field.Name)) {
			t.Errorf("newPlan does not describe %s", field.Name)
		}
	}
}

func TestDataAndWeightsMayMoveButNotChange(t *testing.T) {
	root, out := t.TempDir(), t.TempDir()
	sitting := func(place, image, weights string, simulate simulator) error {
		write(t, filepath.Join(root, place, "scans/a/1.png"), image)
		write(t, filepath.Join(root, place, "scans", "."+place), "")
		write(t, filepath.Join(root, place, "weights"), weights)
		_, err := run(t.Context(), sweepOf(out, func(o *testnet.Options) {
			o.Data, o.Settings.Model.Name, o.Settings.Model.Init = filepath.Join(root, place, "scans"), "resnet18", filepath.Join(root, place, "weights")
		}, densities), simulate)
		return err
	}
	if err := errors.Join(sitting("here", "image", "1", arithmetic), sitting("there", "image", "1", nil)); err != nil {
		t.Fatal(err)
	}
	refused(t, sitting("here", "another image", "1", nil), "its data was not the same")
	refused(t, sitting("here", "image", "2", nil), "its model.init was")
}

func TestFoldersThatCannotBeUsed(t *testing.T) {
	for _, c := range []struct {
		swept            bool
		file, text, want string
	}{
		{false, "runs/mine.txt", "mine", "already holds runs"},
		{false, planFile, `{"mine": 1}`, "already holds sweep.json"},
		{false, planFile, `{"format": 2, "points": 5}`, "newer Consilium"},
		{true, "runs/point-1-seed-0.json", `{"format": 1, "si`, "delete it to do the run again"},
		{true, "runs/point-1-seed-0.json", `{"format": 2}`, "newer Consilium"},
	} {
		o := sweepOf(t.TempDir(), nil, densities)
		if o.Force = !c.swept; c.swept {
			must(run(t.Context(), o, arithmetic))
		}
		write(t, filepath.Join(o.Out, c.file), c.text)
		before := contents(t, o.Out)
		_, err := run(t.Context(), o, nil)
		refused(t, err, c.want)
		if !maps.Equal(contents(t, o.Out), before) {
			t.Errorf("%s: the folder changed", c.want)
		}
	}
}

func TestASecondSweepCannotEnterARunningOne(t *testing.T) {
	o := sweepOf(t.TempDir(), nil, densities)
	o.Seeds = 1
	must(run(t.Context(), o, func(ctx context.Context, simulation testnet.Options) (*testnet.Result, error) {
		_, err := run(ctx, o, nil)
		refused(t, err, "another sweep is running")
		return arithmetic(ctx, simulation)
	}))
}

func TestBadGridsAreRefusedBeforeAnyRun(t *testing.T) {
	many := strings.Repeat("1,", 40) + "1"
	for want, vary := range map[string][]string{
		"nothing is varied":       nil,
		`cannot vary "rounds"`:    {"rounds"},
		`cannot vary "=1"`:        {"=1"},
		"double quotes":           {`rounds="1`},
		"use --seeds":             {"seed=1,2"},
		"varied twice":            {"rounds=1", "rounds=2"},
		"over 1000 points":        {"rounds=" + many, "train.batch=" + many},
		`rounds cannot be ""`:     {"rounds=1,"},
		"the nearest is train.lr": {"lr=1"},
		"the same simulation":     {"train.lr=0.1,1e-1"},
	} {
		out := filepath.Join(t.TempDir(), "out")
		_, err := run(t.Context(), sweepOf(out, nil, vary...), nil)
		refused(t, err, want)
		if _, err := os.Stat(out); err == nil {
			t.Errorf("%q made the folder", vary)
		}
	}
}

// A value such as a file's name stays text in the tables and the plots.
func FuzzVary(f *testing.F) {
	f.Add(`model.init="a,b", =1+1,<b>&"`+"\x01", 0.5)
	f.Add("model.init==1+1,<b>&\x01,-1", 0.0)
	f.Fuzz(func(t *testing.T, text string, value float64) {
		grid, err := Options{Vary: []string{text}, Seeds: 1}.grid()
		if err != nil || !(math.Abs(value) < 1e15) {
			return
		}
		var points []*point
		for _, choices := range grid {
			figures := scores{federation: {accuracy: value, updateBytes: value, faithfulness: -value}}
			points = append(points, &point{choices: choices, scores: map[int64]scores{0: figures, 1: {federation: {accuracy: 1}}}})
		}
		s := summarise(points)
		for _, table := range [][]byte{summaryCSV(s), runsCSV(s, points)} {
			for _, row := range must(csv.NewReader(bytes.NewReader(table)).ReadAll()) {
				if strings.IndexAny(row[0], "=@") == 0 {
					t.Errorf("%q is a formula", row[0])
				}
			}
		}
		for name, svg := range plots(s) {
			decoder := xml.NewDecoder(bytes.NewReader(svg))
			for err = nil; err == nil; {
				_, err = decoder.Token()
			}
			if !errors.Is(err, io.EOF) || bytes.Contains(svg, []byte(`="NaN"`)) {
				t.Errorf("%s: %v\n%s", name, err, svg)
			}
		}
	})
}
