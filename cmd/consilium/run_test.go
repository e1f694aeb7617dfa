package main

import (
	"log"
	"log/slog"
	"strings"
	"testing"

	"consilium/model/metrics"
	"consilium/node"
	"consilium/node/admin"
)

func TestAStepIsLoggedInWordsOrWithAttributes(t *testing.T) {
	step := node.Step{
		Round: 3, Rounds: 9, Alerts: []admin.Alert{{Round: 2, Score: "dice", From: 0.75, To: 0.5, Action: "warn", Text: "It fell."}},
		Scored: &admin.Round{Round: 2, Roster: []string{"a", "b"}, TrainLoss: 0.25, Validation: &metrics.Metrics{Means: map[string]float64{"dice": 0.5}}},
	}
	var words, objects strings.Builder
	logStep(slog.New(sentences{log.New(&words, "", 0)}).With("site", "a"), step)
	if want := "round 2/9  sites 2  loss 0.250  validation dice 0.500\nAlert: It fell.\n"; words.String() != want {
		t.Errorf("got %q", &words)
	}
	logStep(slog.New(slog.NewJSONHandler(&objects, nil)), step)
	for _, want := range []string{
		`"event":"round","round":2,"rounds":9,"roster":["a","b"],"train_loss":0.25,"validation":{"dice":0.5},"faithfulness":null}`,
		`"level":"WARN","msg":"It fell.","event":"alert","round":2,"score":"dice","from":0.75,"to":0.5,"action":"warn"}`,
	} {
		if !strings.Contains(objects.String(), want) {
			t.Errorf("%s lacks %s", &objects, want)
		}
	}
}
