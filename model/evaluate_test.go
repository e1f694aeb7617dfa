package model

import (
	"context"
	"errors"
	"math"
	"reflect"
	"testing"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/metrics"
)

func TestEvaluateAgreesWithPredictingOneByOne(t *testing.T) {
	spec := Spec{Name: "cnn", Size: 32, Channels: 1, Classes: []string{"a", "b", "c"}}
	m, err := New(spec, 1)
	if err != nil {
		t.Fatal(err)
	}
	set := noise(spec, 37) // a full batch and a part of one
	var outcomes []metrics.Outcome
	for i := range set.Len() {
		pixels := make([]float32, 32*32)
		if err := set.Image(i, pixels); err != nil {
			t.Fatal(err)
		}
		probabilities, err := m.Predict(tensor.New(tensor.WithShape(1, 32, 32, 1), tensor.WithBacking(pixels)))
		if err != nil {
			t.Fatal(err)
		}
		outcomes = append(outcomes, metrics.NewOutcome(set.Label(i), probabilities.Float32s()))
	}
	want, _ := metrics.Measure(outcomes, spec.Classes)
	got, tally, err := m.Evaluate(t.Context(), set)
	if err != nil || !reflect.DeepEqual(got.Confusion, want.Confusion) || len(tally.Counts) != metrics.TallyLen(3) {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
	if !(math.Abs(got.Loss-want.Loss) < 1e-6 && math.Abs(got.AUC-want.AUC) < 1e-6) {
		t.Errorf("the loss is %v and the AUC %v; want %v and %v", got.Loss, got.AUC, want.Loss, want.AUC)
	}

	if got, tally, err := m.Evaluate(t.Context(), set.Subset(nil)); err != nil || got.Count != 0 || len(tally.Counts) != metrics.TallyLen(3) {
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
