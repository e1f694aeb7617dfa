package query

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"consilium/aggregate"
	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

// matrix is a sum with this confusion matrix of three classes, row by row.
func matrix(counts ...int64) *score.Evaluation {
	e := &score.Evaluation{Tally: metrics.Tally{Counts: make([]int64, metrics.TallyLen(3))}, Sites: []string{"a", "b", "c"}}
	copy(e.Tally.Counts, counts)
	return e
}

var (
	soundMatrix = matrix(90, 5, 5, 5, 90, 5, 5, 5, 90)
	oneAnswer   = matrix(100, 0, 0, 100, 0, 0, 100, 0, 0)
)

// finishedHistory has four sound rounds at three sites, of which the last is best.
func finishedHistory() *History {
	names := []string{"a", "b", "c"}
	h := &History{founding: &charter.Charter{Settings: tasks.Defaults(), Classes: []string{"x", "y", "z"}}, rounds: make([]round, 1)}
	h.head.Stage, h.head.BestRound = aggregate.Done, 4
	for range 4 {
		h.rounds = append(h.rounds, round{members: []aggregate.Member{{Name: "a"}, {Name: "b"}, {Name: "c"}}, roster: names, validation: soundMatrix})
	}
	h.rounds[4].test = soundMatrix
	return h
}

func TestRunsThatOnlyLookFineAreWarnedOf(t *testing.T) {
	tested := func(e *score.Evaluation) func(*History) { return func(h *History) { h.rounds[4].test = e } }
	for name, c := range map[string]struct {
		change  func(*History)
		want    []string
		refused bool
	}{
		"sound":          {change: func(*History) {}},
		"a rare disease": {change: tested(matrix(850, 50, 50, 2, 22, 1, 1, 2, 22))},
		"chance":         {tested(matrix(36, 32, 32, 33, 35, 32, 33, 33, 34)), []string{"no better than chance"}, true},
		"few images":     {tested(matrix(1, 0, 0, 0, 1, 0, 0, 1, 0)), []string{"chance", `never names the class "z"`}, true},
		"few, all right": {tested(matrix(2, 0, 0, 0, 1)), []string{`class "z"`, "too few to tell"}, false},
		"one answer":     {tested(oneAnswer), []string{"commonest class", `never names the class "y" or "z"`}, true},
		"one class held": {tested(matrix(100)), []string{"accuracy is 1.000 against 1.000", `No site holds a test image of the class "y" or "z"`}, true},
		"a class unheld": {tested(matrix(100, 0, 0, 0, 100)), []string{`No site holds a test image of the class "z"`}, false},
		"a class unsaid": {tested(matrix(100, 0, 0, 0, 100, 0, 0, 20, 0)), []string{`never names the class "z"`}, false},
		"a collapse": {func(h *History) {
			h.head.BestRound, h.rounds[2].test, h.rounds[4].test = 2, soundMatrix, oneAnswer
		}, []string{"last round, 4, has a test macro-F1 of 0.167, against 0.900 in round 2"}, false},
		"no test scores": {tested(nil), []string{"no test scores"}, false},
		"no scores":      {func(h *History) { h.rounds[4].test, h.rounds[4].validation = nil, nil }, []string{"unscored", "no test scores"}, true},
		"noised counts": {func(h *History) {
			h.rounds[4].test, h.rounds[4].validation = nil, matrix(99, -2, 1, 2, 101, 2, -1, 50, 1)
		},
			[]string{`hardly ever names the class "z"`, "no test scores"}, false},
		"an alert": {func(h *History) { h.rounds[4].alerts = []admin.Alert{{Score: "faithfulness"}} }, []string{"raised an alert"}, true},
		"no threshold": {func(h *History) {
			h.founding.Classes, h.founding.Privacy.Epsilon, h.rounds[4].test = []string{"x", "y"}, 2, nil
			h.rounds[4].validation = &score.Evaluation{Tally: metrics.Tally{Counts: append([]int64{90, 10, 10, 90}, make([]int64, metrics.TallyLen(2)-4)...)}}
		}, []string{"no threshold", "no test scores"}, true},
		"lost in the noise": {func(h *History) {
			h.founding.Privacy.Epsilon, h.rounds[4].test = 1, matrix(50, 25, 25, 25, 50, 25, 25, 25, 50)
			h.rounds[4].test.Tally.Variance = 20 * 20
		}, []string{"through the privacy noise"}, true},
		"a site left out": {func(h *History) {
			two := []string{"a", "b"}
			h.rounds[2].roster, h.rounds[3].roster, h.rounds[4].roster, h.rounds[4].test = two, two, two, &score.Evaluation{Tally: soundMatrix.Tally, Sites: two}
		}, []string{"c trained in 1 of its 4 rounds", "cover a, b, and leave out c"}, false},
		"sitting out by lot": {change: func(h *History) {
			two := []string{"a", "b"}
			h.founding.Exchange.Participation, h.rounds[2].roster, h.rounds[3].roster, h.rounds[4].roster = 0.6, two, two, two
		}},
	} {
		h := finishedHistory()
		c.change(h)
		got := h.warnings(h.founding)
		if !slices.EqualFunc(got, c.want, strings.Contains) || (h.faults(h.chosen(), h.founding) != nil) != c.refused {
			t.Errorf("%s: the warnings are %q, and the faults %q", name, got, h.faults(h.chosen(), h.founding))
		}
	}
}

func TestAModelThatIgnoresTheImageSeldomPasses(t *testing.T) {
	random, passed := rand.New(rand.NewPCG(1, 1)), 0
	const trials = 1000
	for range trials {
		e := matrix()
		for range 30 + random.IntN(300) {
			e.Tally.Counts[3*min(2, random.IntN(5))+min(2, random.IntN(4))]++
		}
		if !(&heldOut{Metrics: e.Tally.Metrics([]string{"x", "y", "z"})}).guesses() {
			passed++
		}
	}
	if passed > trials/25 {
		t.Errorf("%d of %d passed", passed, trials)
	}
}

func TestAnUndoneRoundsAlertIsNotItsSuccessors(t *testing.T) {
	h := finishedHistory()
	h.alert(&aggregate.Attested{Round: 3, Alerts: []aggregate.Alert{{Round: 4, Action: aggregate.Rollback}}})
	h.reach(4, aggregate.Hash{1}, aggregate.Entry{}, nil)
	h.alert(&aggregate.Attested{Round: 4, Alerts: []aggregate.Alert{{Round: 3, Action: aggregate.Warn}}})
	if len(h.rounds[4].alerts) != 0 || len(h.rounds[3].alerts) != 1 {
		t.Errorf("round 3 has the alerts %v, and round 4 %v", h.rounds[3].alerts, h.rounds[4].alerts)
	}
}
