package model

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"gorgonia.org/tensor"

	"consilium/model/data"
)

func TestEvaluateAgreesWithPredictingOneByOne(t *testing.T) {
	spec := Spec{Name: "cnn", Size: 32, Channels: 1, Classes: metricClasses}
	m, err := New(spec, 1)
	if err != nil {
		t.Fatal(err)
	}
	set := noise(spec, 37) // a full batch and a part of one
	var outcomes []outcome
	for i := range set.Len() {
		pixels := make([]float32, 32*32)
		if err := set.Image(i, pixels); err != nil {
			t.Fatal(err)
		}
		probabilities, err := m.Predict(tensor.New(tensor.WithShape(1, 32, 32, 1), tensor.WithBacking(pixels)))
		if err != nil {
			t.Fatal(err)
		}
		outcomes = append(outcomes, newOutcome(set.Label(i), probabilities.Float32s()))
	}
	want, _ := measure(outcomes, metricClasses)
	got, tally, err := m.Evaluate(t.Context(), set)
	if err != nil || !reflect.DeepEqual(got.Confusion, want.Confusion) || len(tally.Counts) != TallyLen(3) {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
	expectScores(t, map[string][2]float64{"loss": {got.Loss, want.Loss}, "AUC": {got.AUC, want.AUC}})

	if got, tally, err := m.Evaluate(t.Context(), set.Subset(nil)); err != nil || got.Count != 0 || len(tally.Counts) != TallyLen(3) {
		t.Errorf("an empty set gave %+v, %v", got, err)
	}
	if _, _, err := m.Evaluate(t.Context(), data.NewSet(data.Options{Classes: []string{"c", "b", "a"}, Size: 32, Channels: 1})); err == nil {
		t.Error("classes in another order were accepted")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := m.Evaluate(ctx, set); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gave %v", err)
	}
}
