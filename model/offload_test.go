package model

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"consilium/model/device"
)

// A fakeDevice answers with the right sizes and wrong values. model/external has the tests with PyTorch.
type fakeDevice struct {
	model   *Model
	fails   string // the request at which it dies, once
	garbles string // the request to which it gives NaN
	asked   []string
	batches []int
	moments []byte
}

func (d *fakeDevice) Connect(context.Context) (device.Link, error) { return d, nil }
func (d *fakeDevice) Precision() string                            { return "bfloat16" }
func (d *fakeDevice) Refuse(why error) error                       { return fmt.Errorf("%w: %w", device.ErrFailed, why) }
func (d *fakeDevice) Accept(int)                                   {}

func (d *fakeDevice) Ask(_ context.Context, ask string, _ any, payload []byte, answer any) ([]byte, error) {
	if d.asked = append(d.asked, ask); ask == d.fails {
		d.fails = ""
		return nil, device.ErrFailed
	}
	value, loss := float32(7), `{"loss": 0.5}`
	if ask == d.garbles {
		value, loss = float32(math.NaN()), `{"loss": null}`
	}
	switch images := len(payload) / 4 / d.model.imageLen(); ask {
	case "encode":
		d.batches = append(d.batches, images)
		features := slices.Repeat([]float32{7}, images*d.model.width())
		features[d.model.width()%len(features)] = value // of the second image, if there is one
		return binary.Append(nil, binary.LittleEndian, features)
	case "begin":
		d.moments = payload
	case "step":
		return nil, json.Unmarshal([]byte(loss), answer)
	case "weights":
		return binary.Append(nil, binary.LittleEndian, slices.Repeat([]float32{value}, len(d.model.state)))
	case "moments":
		if ask != d.garbles {
			return d.moments, nil
		}
	}
	return nil, nil
}

func offloading(images int, d fakeDevice) (*Trainer, *fakeDevice) {
	d.model = must(New(Spec{Name: "cnn_small", Size: 28, Channels: 1, Classes: []string{"a", "b"}}, 1))
	trainer := NewTrainer(d.model, noise(d.model.spec, images), Training{Epochs: 1, Batch: 2, Rounds: 2, LR: 1e-3, Augment: Augmentation{Turn: 5}})
	trainer.Device = &d
	return trainer, &d
}

func TestTheNodeDoesARoundAgainWhereverItsDeviceFails(t *testing.T) {
	alone, _ := offloading(6, fakeDevice{})
	alone.Device = nil
	want := mustTrain(t, alone, 1)
	for _, d := range []fakeDevice{{fails: "build"}, {fails: "begin"}, {fails: "step"}, {fails: "moments"}, {garbles: "step"}, {garbles: "weights"}, {garbles: "moments"}} {
		trainer, _ := offloading(6, d)
		if loss := mustTrain(t, trainer, 1); loss != want || !slices.Equal(trainer.model.state, alone.model.state) {
			t.Errorf("after %+v, the round is not the node's own", d)
		}
	}
	trainer, _ := offloading(6, fakeDevice{})
	if loss := mustTrain(t, trainer, 1); loss != 0.5 || trainer.model.state[0] != 7 {
		t.Errorf("a device that works gave the loss %g and the weight %g", loss, trainer.model.state[0])
	}
}

func TestADeadlineCutsADevicesRound(t *testing.T) {
	trainer, d := offloading(6, fakeDevice{})
	trainer.Pace.Deadline = time.Now()
	if loss := mustTrain(t, trainer, 1); loss != 0.5 || !slices.Equal(d.asked, []string{"build", "begin", "step", "weights", "moments"}) {
		t.Errorf("the loss is %g, after %q", loss, d.asked)
	}
}

func TestUnderPrivacyADeviceOnlyEncodesAndInBatchesOfOneSize(t *testing.T) {
	trainer, d := offloading(6, fakeDevice{})
	trainer.settings.Privacy = &testPlan
	if mustTrain(t, trainer, 1); d.asked != nil {
		t.Errorf("it was asked to %q", d.asked)
	}
	if cases := must(trainer.Cases(t.Context(), nil)); len(cases.Features) != 6 || !slices.Equal(d.batches, []int{deviceImages}) {
		t.Errorf("%d images were encoded in batches of %d", len(cases.Features), d.batches)
	}
}

func TestUnderPrivacyAnImageThatOverflowsChangesNoOthersFeatures(t *testing.T) {
	for _, private := range []bool{false, true} {
		trainer, _ := offloading(3, fakeDevice{garbles: "encode"})
		if private {
			trainer.settings.Privacy = &testPlan
		}
		own := must(trainer.model.Cases(t.Context(), trainer.set, nil)).Features
		for i, features := range must(trainer.Cases(t.Context(), nil)).Features {
			want := own[i]
			if private && i != 1 {
				want = slices.Repeat([]float32{7}, len(want))
			}
			if !slices.Equal(features, want) {
				t.Errorf("with privacy %v, image %d has features from %g on, and not from %g", private, i, features[0], want[0])
			}
		}
	}
}

func TestADevicesFeaturesAreCachedApartFromTheNodes(t *testing.T) {
	trainer, d := offloading(deviceImages+2, fakeDevice{fails: "encode"})
	m, last := trainer.model, trainer.set.Subset([]int{deviceImages})
	m.Cache = t.TempDir()
	features := must(trainer.Cases(t.Context(), nil)).Features
	if features[0][0] == 7 || features[deviceImages][0] != 7 {
		t.Fatal("the node should encode the part on which the device died, and the device the rest")
	}
	if must(m.Cases(t.Context(), last, nil)).Features[0][0] == 7 {
		t.Error("the node took the device's features for its own")
	}
	check(t, m.PruneFeatures(t.Context(), m.Cache, last))
	if trainer.set, d.batches = trainer.set.Subset([]int{deviceImages, deviceImages + 1}), nil; must(trainer.Cases(t.Context(), nil)).Features[0][0] != 7 || !slices.Equal(d.batches, []int{1}) {
		t.Errorf("after one of two images was pruned, the device encoded %d", d.batches)
	}
}
