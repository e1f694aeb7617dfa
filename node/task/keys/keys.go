// Package keys declares the charter keys that tasks share. A task's own keys are in its package.
package keys

import (
	"fmt"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/aggregate/codec"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/xai"
)

// The owners of the shared keys. A task lists those whose keys apply to it. A key with no owner applies to every task.
const (
	Images    = "images"    // how the node reads images
	Optimiser = "optimiser" // the training steps that the node takes itself
	Network   = "network"   // a backbone that trains, and the augmentation that it sees
	Privacy   = "privacy"
	Decision  = "decision"
	Labels    = "labels" // how many an image may have
)

// The keys that code names.
const (
	Normalise            = "preprocess.normalise"
	TransformerNormalise = "preprocess.transformer_normalise"
	DecisionRule         = "decision.rule"
)

// All lists every key, given the choices of model.name and the tasks' own keys.
func All(models []string, own []charter.Setting) []charter.Setting {
	return slices.Concat(fixed(models), own, private, movable)
}

func fixed(models []string) []charter.Setting {
	usual := model.Catalogue()[0] // whose sizes span the others'
	// The other sites have the weights without their config, so the charter carries what it said.
	transformer := charter.Checked(TransformerNormalise, "", model.Normalisations, func(text string) bool { return model.CheckNormalise(text) == nil },
		"what the pretrained transformer of hvr18 or hsd121 was trained with. The default comes from its weights")
	transformer.Needs = func(s *charter.Settings) error {
		if !(model.Spec{Name: s.Model.Name}).IsPair() || s.Model.Init == "" {
			return fmt.Errorf("%s has an effect only on hvr18 and hsd121 with pretrained weights; leave it out", TransformerNormalise)
		}
		return nil
	}
	return []charter.Setting{
		charter.Choice("study.kind", "", []string{charter.Census, charter.Evaluate}, "what the study does: train a model, take a census of the sites' images, or evaluate the model in model.init").
			Taking("one of: train, census, evaluate").Or(charter.Train),
		charter.Whole("rounds", 50, 1, charter.MaxRounds, "how many rounds train the model. A frozen pretrained encoder has none, or under privacy so many steps of its head"),
		charter.Whole("seed", 0, 0, 1<<63-1, "seeds the initial weights, the splits and the training. A study that starts from an exported model keeps that model's splits"),
		heldOut("data.validation", "validation"), heldOut("data.test", "the test"),
		charter.Choice("task", "", []string{charter.Multilabel}, "whether an image has one class, or any of several findings; the simulator goes by the labels").
			Taking("one of: classify, multilabel").Or(charter.Classify).Of(Labels),
		charter.Choice("model.name", usual.Name, models, "the architecture, or external for the model of each site's own trainer"),
		charter.Whole("model.size", 64, int64(usual.MinSize), int64(usual.MaxSize), "the side in pixels that images are resized to").Of(Images),
		charter.Choice("model.channels", 3, []int{1, 3}, "what images are converted to").Taking("1 (grey) or 3 (colour)").Of(Images),
		charter.Choice("model.patch", model.DefaultPatch, []int{4, 8, 16, 32}, "the side in pixels of a ViT's patches").Taking("4, 8, 16 or 32").Of(Network),
		charter.Choice("model.head", "linear", []string{"linear", "mlp"}, "a backbone's classifier: one layer, or three").Of(Network),
		charter.Choice("model.norm", "batch", model.Norms, "BatchNorm, BatchNorm with fixed statistics, or GroupNorm in its place").Of(Network),
		charter.Whole("model.freeze", 0, 0, model.Stages, "how many stages, from the first, do not train; 4 leaves only the head").Of(Network),
		charter.Checked("model.init", "", "a safetensors file, or for a hybrid or vit_gpt2 several with commas between", nil,
			"pretrained weights to start from, which the charter names by hash"),
		charter.Checked("preprocess.window", data.DefaultWindow, data.Windows, func(text string) bool { return text != "" && data.Options{Window: text}.Check() == nil },
			"how deep values become grey levels; auto shows all CT alike, and file follows each file's header").Of(Images),
		charter.Number("preprocess.clahe", 0, 0, data.MaxCLAHE, "the clip limit of local contrast equalisation; 0 is off, and 2 is usual").Of(Images),
		charter.Checked(Normalise, model.DefaultNormalise, model.Normalisations, func(text string) bool { return text != "" && model.CheckNormalise(text) == nil },
			"the network sees (pixel − MEAN) / STD").Of(Images),
		transformer.Of(Network),
		charter.Choice("exchange.codec", codec.Ballots, []codec.Kind{codec.Ballots, codec.LowRank, codec.Random},
			fmt.Sprintf("how an update is cut down; lowrank keeps most for its bytes, and random is a control. With either, exchange.density is %g unless set", leanDensity)),
		charter.Checked(DecisionRule, "", head.Rules, func(text string) bool { _, err := head.ParseRule(text); return text != "" && err == nil },
			"how the final model names a class, chosen on validation images. An external model has no rule and no calibration unless this is set").Or(head.Balanced).Of(Decision),
	}
}

func heldOut(key, purpose string) charter.Setting {
	return charter.Number(key, 0, data.MinShare, data.MaxShare, "the share of a site's patients that is held out for "+purpose+", unless its data names that split").
		Or(fmt.Sprint(data.DefaultShare)).Of(Images)
}

// The defaults of these keys hold once privacy.epsilon is set.
var private = []charter.Setting{
	charter.Number("privacy.epsilon", 0, 1e-9, privacy.MaxEpsilon, "the most that a site spends of differential privacy; setting it turns privacy on").
		Taking("a number above 0 and at most 100, such as 2").Or(charter.None).Of(Privacy),
	charter.Number("privacy.delta", 1e-5, 1e-30, 1-1e-9, "the chance that the bound of ε fails; with privacy, 1e-5 unless set").
		Taking("a number between 0 and 1, such as 1e-5").Or(charter.None).Of(Privacy),
	charter.Number("privacy.clip", 1, 1e-4, 1e4, "the largest norm of one patient's gradient; with privacy, 1 unless set").Or(charter.None).Of(Privacy),
	charter.Number("privacy.scores", 0.2, 0.01, 0.9, "the share of the budget for validation, test and explanation scores; with privacy, 0.2 unless set").Or(charter.None).Of(Privacy),
	charter.Choice("privacy.unit", "", []string{privacy.Patient, privacy.Image},
		"what ε protects: a patient with all their images, or one image; charter new writes patient, and the simulator goes by the data").Or(charter.None).Of(Privacy),
}

var actions = []string{aggregate.Warn, aggregate.Pause, aggregate.Rollback}

var movable = Movable(
	charter.Whole("train.epochs", 1, 1, 1000, "passes over a site's images in a round"),
	charter.Whole("train.batch", 32, 1, 4096, "images in a step"),
	charter.Number("train.lr", 2e-3, 1e-8, 10, "the learning rate in the first round. The default suits the optimiser, the model and its pretrained weights"),
	charter.Choice("train.optimiser", "adamw", model.Optimisers, "how a gradient moves the weights").Of(Optimiser),
	charter.Choice("train.schedule", "cosine", model.Schedules, "how the learning rate falls; plateau halves it after 3 rounds with no better validation macro-F1"),
	charter.Choice("train.loss", "cross-entropy", []string{"cross-entropy", "focal"}, "focal, with γ = 2, makes easy images count for less").Of(Optimiser),
	charter.Number("train.label_smoothing", 0, 0, 0.5, "the share of a label that is spread over all classes").Of(Optimiser),
	charter.Whole("train.patience", 0, 0, charter.MaxRounds, "rounds with no better validation macro-F1 that end the run early; 0 is never"),
	charter.Number("train.weight_decay", 1e-4, 0, 1, "the weight decay").Of(Optimiser),
	// Left and right can matter in anatomy.
	charter.Choice("augment.flip", "none", []string{"none", "horizontal", "vertical", "both"}, "which ways training images are mirrored at random").Of(Network),
	charter.Number("augment.turn", 5, 0, 180, "the most that a training image is turned, in degrees").Of(Network),
	charter.Number("augment.shift", 0.035, 0, 0.5, "the most that it is shifted, as a share of its side").Of(Network),
	charter.Number("augment.brightness", 0.04, 0, 0.5, "the most that it is brightened or darkened, as a share of the full range").Of(Network),
	charter.Number("augment.contrast", 0.075, 0, 0.9, "the most that its contrast changes, as a share").Of(Network),
	charter.Number("exchange.density", 0.25, 1e-4, 1, "the share of the large tensors sent in a round; 1 is uncompressed"),
	charter.Number("exchange.participation", 1, 1e-3, 1, "the share of the sites that train in a round"),
	charter.Whole("exchange.min_sites", 3, 3, charter.MaxMembers, "the fewest sites whose sum may be revealed"),
	charter.Wait("exchange.round_timeout", 2*time.Hour, "how long a round waits for a slow site"),
	charter.Wait("exchange.dropout_after", time.Minute, "how long a round waits for a silent site"),
	charter.Summing,
	charter.Choice("strategy.name", "fedavg", []string{"fedavg", "fedprox", "fedavgm", "scaffold"}, "how unlike sites are kept together"),
	charter.Number("strategy.mu", 0.01, 1e-6, 100, "fedprox's pull towards the weights that a round begins with").Of(Optimiser),
	charter.Number("strategy.momentum", 0.5, 0.01, 0.99, "fedavgm's momentum on the mean update"),
	charter.Whole("explain.probe", 4, 1, 1024, "validation images whose heat maps each site scores in a round"),
	charter.Choice("explain.method", xai.GradCAM, xai.Methods, "how those heat maps are made"),
	charter.Choice("trust.on_accuracy", aggregate.Rollback, actions, "what the gate does when validation macro-F1 falls by more than its noise"),
	charter.Choice("trust.on_faithfulness", aggregate.Warn, actions, "what it does when faithfulness does"),
	charter.Number("trust.faithfulness_floor", -1, -1, 1, "the least faithfulness of the best checkpoint; -1 asks for none"),
)

// Movable lets a motion change these keys.
func Movable(keys ...charter.Setting) []charter.Setting {
	for i := range keys {
		keys[i].Movable = true
	}
	return keys
}
