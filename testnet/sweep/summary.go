package sweep

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"consilium/model/metrics"
	"consilium/testnet"
)

const (
	federation = "federation"

	accuracy, macroF1, auc = "accuracy", "macro_f1", "auc"
	faithfulness           = "faithfulness"
	updateBytes            = "update_bytes"
	// meanPrefix keeps an external trainer's names apart from the others.
	meanPrefix = "means."
)

// scores are one run's figures, by model and then by metric. What is undefined is absent.
type scores map[string]map[string]float64

func scoresOf(r *testnet.Result) scores {
	test := r.Test.Metrics
	own := testScores(test)
	all := scores{federation: own}
	for name, m := range r.Compare {
		all[name] = testScores(m)
	}
	all.addControls("", test)
	all.addContrasts(r)
	own[updateBytes], own["dense_bytes"], own["seconds"] = float64(r.UpdateBytes), float64(r.DenseBytes), r.Seconds
	for _, site := range r.Sites {
		own["bytes_sent"] += float64(site.BytesSent) / float64(len(r.Sites))
		own["bytes_received"] += float64(site.BytesReceived) / float64(len(r.Sites))
		if site.Epsilon != nil {
			own["epsilon"] = max(own["epsilon"], *site.Epsilon)
		}
	}
	if len(r.History) == 0 {
		return all
	}
	last := r.History[len(r.History)-1]
	for name, value := range map[string]*float64{
		faithfulness: last.Faithfulness, "deletion_auc": last.DeletionAUC, "increase_in_confidence": last.IncreaseInConfidence,
	} {
		if value != nil {
			own[name] = *value
		}
	}
	if v := last.Validation; v != nil && v.Legible() {
		all.add(federation, "validation.", mainScores(*v))
		all.addControls("validation.", *v)
	}
	return all
}

func (s scores) add(model, prefix string, figures map[string]float64) {
	if s[model] == nil {
		s[model] = map[string]float64{}
	}
	for name, value := range figures {
		s[model][prefix+name] = value
	}
}

func (s scores) addContrasts(r *testnet.Result) {
	for name, m := range r.HeatMaps {
		if m.Count > 0 {
			s.add(name, "test.", map[string]float64{faithfulness: m.Faithfulness, "deletion_auc": m.DeletionAUC, "increase_in_confidence": m.IncreaseInConfidence})
		}
	}
	var errors, corrected float64
	for _, c := range r.Corrections {
		errors, corrected = errors+float64(c.Errors), corrected+float64(c.Corrected)
	}
	if errors > 0 {
		s["alone"]["corrected"] = corrected / errors
	}
}

// addControls makes models of the controls, so that every table and plot has them beside the federation.
func (s scores) addControls(prefix string, m metrics.Metrics) {
	for _, t := range m.AllTables() {
		for _, control := range t.Controls {
			s.add(control.Key, prefix, byColumn(t, control.Values))
		}
	}
}

func byColumn(t metrics.Table, values []float64) map[string]float64 {
	named := map[string]float64{}
	for i, column := range t.Columns {
		named[t.Key+"."+column.Key] = values[i]
	}
	return named
}

// keep takes in a run's figures, and the ranks of those from tables.
func (j job) keep(r *testnet.Result) {
	j.scores[j.seed] = scoresOf(r)
	for _, t := range r.Test.AllTables() {
		for _, i := range t.Ranked() {
			j.ranks[t.Key+"."+t.Columns[i].Key] = t.Columns[i].Rank
		}
	}
}

// mainScores are those that mean something for validation too, even under privacy noise.
func mainScores(m metrics.Metrics) map[string]float64 {
	found := map[string]float64{}
	if m.Classifies() {
		found[accuracy], found[macroF1] = m.Accuracy, m.MacroF1
	}
	for _, t := range m.AllTables() {
		maps.Copy(found, byColumn(t, t.Values))
	}
	for name, mean := range m.Means {
		found[meanPrefix+name] = mean
	}
	return found
}

func testScores(m metrics.Metrics) map[string]float64 {
	found := mainScores(m)
	if m.Classifies() {
		found["precision"], found["recall"], found["weighted_f1"] = m.Precision, m.Recall, m.WeightedF1
		found["loss"], found["majority_accuracy"] = m.Loss, m.MajorityAccuracy
		if m.HasAUC() {
			found[auc] = m.AUC
		}
	}
	return found
}

// Summary is the outcome of a sweep.
type Summary struct {
	Vary   []string `json:"vary"` // the keys
	Points []Point  `json:"points"`

	ranks map[string]int // by metric
}

// A Point sums up the runs with one value of each varied key.
type Point struct {
	Values map[string]string `json:"values"`
	Seeds  []int64           `json:"seeds"` // of the runs that finished
	// Scores go by model, which is "federation", a comparison or a control, and then by metric.
	Scores map[string]map[string]Estimate `json:"scores"`

	label string
}

// An Estimate is a mean over the N seeds in which a metric is defined.
type Estimate struct {
	N    int     `json:"n"`
	Mean float64 `json:"mean"`
	// Deviation is the sample's, and Interval is Student's 95% interval of the mean. One seed gives neither.
	Deviation *float64    `json:"sd"`
	Interval  *[2]float64 `json:"interval"`
}

func estimate(values []float64) Estimate {
	e := Estimate{N: len(values), Mean: stat.Mean(values, nil)}
	if n := float64(e.N); n > 1 {
		deviation := stat.StdDev(values, nil)
		margin := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(0.975) * deviation / math.Sqrt(n)
		e.Deviation, e.Interval = &deviation, &[2]float64{e.Mean - margin, e.Mean + margin}
	}
	return e
}

func summarise(points []*point) *Summary {
	s := &Summary{ranks: map[string]int{}}
	for _, choice := range points[0].choices {
		s.Vary = append(s.Vary, choice.Key)
	}
	for _, p := range points {
		maps.Copy(s.ranks, p.ranks)
		summed := Point{map[string]string{}, append([]int64{}, sortedKeys(p.scores)...), map[string]map[string]Estimate{}, p.label()}
		for _, choice := range p.choices {
			summed.Values[choice.Key] = choice.Value
		}
		samples := map[[2]string][]float64{}
		p.each(func(_ int64, model, metric string, value float64) {
			samples[[2]string{model, metric}] = append(samples[[2]string{model, metric}], value)
			summed.Scores[model] = map[string]Estimate{}
		})
		for key, values := range samples {
			summed.Scores[key[0]][key[1]] = estimate(values)
		}
		s.Points = append(s.Points, summed)
	}
	return s
}

// each visits a point's figures in a fixed order.
func (p *point) each(visit func(seed int64, model, metric string, value float64)) {
	for _, seed := range sortedKeys(p.scores) {
		for _, model := range sortedKeys(p.scores[seed]) {
			for _, metric := range sortedKeys(p.scores[seed][model]) {
				visit(seed, model, metric, p.scores[seed][model][metric])
			}
		}
	}
}

// Values lists a point's in the order of the varied keys.
func (s *Summary) Values(p Point) (values []string) {
	for _, key := range s.Vary {
		values = append(values, p.Values[key])
	}
	return values
}

// Models lists the federation, and then what it was compared with.
func (s *Summary) Models() []string {
	others := map[string]bool{}
	for _, p := range s.Points {
		for model := range p.Scores {
			others[model] = true
		}
	}
	delete(others, federation)
	return append([]string{federation}, sortedKeys(others)...)
}

func (s *Summary) metrics() []string {
	all := map[string]bool{}
	for _, p := range s.Points {
		for metric := range p.Scores[federation] {
			all[metric] = true
		}
	}
	return sortedKeys(all)
}

// Leading lists the few metrics that a terminal has room for, the chief one first.
func (s *Summary) Leading() []string {
	all := s.metrics()
	means := slices.DeleteFunc(slices.Clone(all), func(metric string) bool { return !strings.HasPrefix(metric, meanPrefix) })
	ranked := sortedKeys(s.ranks)
	slices.SortStableFunc(ranked, func(a, b string) int { return s.ranks[a] - s.ranks[b] })
	leading := slices.Concat(ranked, []string{accuracy, macroF1, auc}, means, []string{faithfulness, updateBytes})
	return slices.DeleteFunc(leading, func(metric string) bool { return !slices.Contains(all, metric) })
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
